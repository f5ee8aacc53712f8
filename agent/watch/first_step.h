/* first_step.h - the watcher of a batch script that seems to have forgotten srun. */
#ifndef DDP_WATCH_FIRST_STEP_H
#define DDP_WATCH_FIRST_STEP_H

#include "agent/watch/node.h"

/* Gives the plan's warning, unless the script starts a step in its first half minute. */
void first_step_await(const struct node *node);

#endif
