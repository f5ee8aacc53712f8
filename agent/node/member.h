/* member.h - what every task's helper does. */
#pragma once

#include "agent/task/task.h"
#include "common/net/net.h"

/* Where the node's members find their leader. */
struct net_address member_leader_address(const struct task *task);

/* Serves the leader until the verdict, and returns the exit status once the probe is gone. */
int member_run(const struct task *task);
