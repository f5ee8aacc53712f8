/* front.h - put the starter in front of the task's program. */
#pragma once

#include "common/launch/launch.h"

#include <slurm/spank.h>

/* Opens the starter in the agent's folder. -1 if it is missing, or this task cannot have one. */
int front_open_starter(const struct launch *launch);

/* Leaves the launch, whose agent is waiting, to that starter. False if nothing was changed, and
 * the hook must finish the launch itself. */
bool front_insert(spank_t spank, int starter, const struct launch *launch);
