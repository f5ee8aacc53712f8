/* tap.h - what NCCL's profiler interface looks like, as far as the tap uses it.
 *
 * NCCL installs no header for it. Releases 2.24 to 2.26 take version 2, and later ones version 4.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { EVENT_GROUP = 1, EVENT_COLLECTIVE = 2, EVENT_TRANSFER = 4 };

struct collective {
    uint64_t number; /* among those of its kind */
    const char *function;
    const void *input, *output;
    size_t count;
    int root;
    const char *type;
};

struct transfer {
    const char *function;
    const void *buffer;
    const char *type;
    size_t count;
    int peer;
};

union call {
    struct collective collective;
    struct transfer transfer;
};

struct event_v2 {
    uint8_t type;
    void *parent;
    int rank;
    const char *comm_name;
    uint64_t hash;
    union call call;
};

struct event_v4 {
    uint8_t type;
    void *parent;
    int rank;
    union call call;
};

struct profiler_v2 {
    const char *name;
    int (*init)(void **context, int *events);
    int (*start)(void *context, void **handle, const struct event_v2 *event);
    int (*stop)(void *handle);
    int (*record)(void *handle, int state, void *details);
    int (*finalize)(void *context);
};

struct profiler_v4 {
    const char *name;
    int (*init)(void **context, int *events, const char *name, uint64_t hash, int nodes, int size,
                int rank, void *logger);
    int (*start)(void *context, void **handle, const struct event_v4 *event);
    int (*stop)(void *handle);
    int (*record)(void *handle, int state, void *details);
    int (*finalize)(void *context);
};

extern const struct profiler_v2 tap_v2;
extern const struct profiler_v4 tap_v4;

/* Without it, or if it fails, nothing is recorded. */
void tap_make_page(void);
