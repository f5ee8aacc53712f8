/* front.h - put the starter in front of the task's program. */
#pragma once

#include "common/launch/launch.h"

#include <slurm/spank.h>

/* Files of the agent's folder, each -1 if it is missing. */
struct front {
    int starter; /* also if this task cannot have one */
    int tap;
};

struct front front_open(const struct launch *launch);

/* Leaves the launch, whose agent is waiting, to that starter. False if nothing was changed, and
 * the hook must finish the launch itself. */
bool front_insert(spank_t spank, struct front front, const struct launch *launch);
