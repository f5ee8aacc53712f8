/* agent.h - take the node through the check. */
#pragma once

#include "agent/node/tasks.h"
#include "agent/watch/node.h"

/* `task` is the node's first. On rank 0, `coordinator_channel` is connected to the coordinator;
 * elsewhere it is -1. Returns the tasks' exit status, and fills in `watched` if the agent is to
 * stay. */
int agent_check(const struct task *task, struct local_tasks *tasks, int coordinator_channel,
                struct node *watched);

/* In its place, if the first task has not come in time, and `other` has. */
int agent_give_up_first_task(struct local_tasks *tasks, const struct task *other);
