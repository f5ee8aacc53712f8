/* inner.h - how ddp-run, as a task of a watched step, tells the node's watcher of a rank's failure.
 *
 * ddp-run itself ends only when its other ranks have, so the order in which the step's tasks end
 * says nothing of which rank failed first. */
#ifndef DDP_WATCH_INNER_H
#define DDP_WATCH_INNER_H

#include "common/request.h"

struct inner_failure {
    int rank;
    int status; /* as from wait() */
};

/* A datagram socket with an abstract name, or -1. */
int inner_listen(const struct request_slurm *step);

/* These never wait. Only what this user has sent is received. */
void inner_tell(const struct request_slurm *step, struct inner_failure failure);
bool inner_receive(int fd, struct inner_failure *failure);

#endif
