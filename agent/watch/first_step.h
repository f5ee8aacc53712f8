/* first_step.h - the agent of a batch script that seems to have forgotten srun. */
#pragma once

#include "agent/watch/node.h"

/* Gives the plan's warning, unless the script starts a step in its first half minute. */
void first_step_await(const struct node *node);
