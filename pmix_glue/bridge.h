/* bridge.h - publish and fetch text through PMIx, by way of a ddp-pmix child. Nothing blocks. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { BRIDGE_MAX_LINE = 16384, BRIDGE_HOLDER_FD = 3 };

struct bridge;

/* NULL if ddp-pmix is not installed. The thread that starts it must also stop it. */
struct bridge *bridge_start(void);

void bridge_put(struct bridge *bridge, const char *name, const char *text);
void bridge_get(struct bridge *bridge, const char *name, long rank);
void bridge_get_from_host(struct bridge *bridge, const char *name, const char *host);

/* A get that fails is repeated until this call. */
void bridge_cancel_gets(struct bridge *bridge);

/* Has Slurm kill every task of the step, and srun exit with `status`. */
void bridge_abort_step(struct bridge *bridge, int status);

/* When this is readable call bridge_receive(), which is false once the child is gone, and then
 * bridge_next() until it gives NULL. Each text is the answer to one of the gets. */
int bridge_fd(const struct bridge *bridge);
bool bridge_receive(struct bridge *bridge);
const char *bridge_next(struct bridge *bridge);

/* Lets the child finish in the background. */
void bridge_release(struct bridge *bridge);

/* Waits a second at most for that, kills it otherwise, and frees the bridge. Safe on NULL. */
void bridge_stop(struct bridge *bridge);

/* The reader of lines that both ends use. Starts zeroed. */
struct bridge_lines {
    char bytes[BRIDGE_MAX_LINE];
    size_t start, end;
};

/* Reads what a socket holds now. False at the end of the input, or if a line is too long. */
bool bridge_lines_fill(struct bridge_lines *lines, int fd);
const char *bridge_lines_next(struct bridge_lines *lines);
