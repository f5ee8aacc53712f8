/* coordinator.h - what rank 0's agent does for the whole step. */
#pragma once

#include "agent/task/task.h"

/* Takes over `own_agent`, a socket connected to this node's agent. Returns when every node has
 * the verdict. A process calls it once. */
void coordinator_run(const struct task *task, int own_agent);
