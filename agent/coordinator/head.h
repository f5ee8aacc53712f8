/* head.h - what rank 0's helper does for the whole step. */
#pragma once

#include "agent/task/task.h"

/* Takes over `own_leader`, a socket connected to this node's leader. Returns when every node has
 * the verdict. A process calls it once. */
void head_run(const struct task *task, int own_leader);
