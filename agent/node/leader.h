/* leader.h - what the first task's helper does for its whole node. */
#pragma once

#include "agent/task/task.h"

/* Takes over `listener`, where the node's members come. On rank 0, `head_channel` is connected to
 * the head; elsewhere it is -1. Returns when the members have their verdict. */
void leader_run(const struct task *task, int listener, int head_channel);
