/* timed.h - time the link between two nodes, one direction after the other. */
#ifndef DDP_HOSTNET_TIMED_H
#define DDP_HOSTNET_TIMED_H

#include "preflight/hostnet/job.h"

/* Both nodes call this. Each answers with the rate at which it received. */
void timed_run(struct job *job);

#endif
