/* store.h - the one place where a job keeps the nodes that it has dropped, as pool.h has them.
 *
 * It is a file in memory that the job's script or shell holds, so it ends with the job. An srun on
 * that host opens it through /proc. One on another host goes through a step on the batch host. */
#pragma once

#include "supervisor/relaunch/srun.h"

#include <sys/types.h>

struct store {
    int fd;     /* the file, or the stdin and stdout of that step */
    pid_t srun; /* of that step; 0 on the file's own host */
};

/* Appends the nodes, if this is the file's host. */
void store_read(const struct srun *srun, struct strlist *bad);

/* Locks the store, and appends its nodes. False if it cannot be reached. Unlock it either way. */
bool store_lock(struct store *store, const struct srun *srun, const char *batch_host,
                struct strlist *bad);

/* First replaces the list, unless `bad` is NULL. */
void store_unlock(const struct store *store, const struct strlist *bad);

/* Waits a moment for other sruns on this host that are choosing nodes. Returns a descriptor that
 * holds the turn and survives an exec, or -1. */
int store_take_turn(const struct srun *srun);

/* Waits until `count` of the `nodes` have no other step that came this way, and leaves just those
 * in the list. They stay reserved until srun ends. On another host than the file's it does nothing.
 */
void store_reserve_nodes(const struct srun *srun, const struct strlist *all, struct strlist *nodes,
                         size_t count);
