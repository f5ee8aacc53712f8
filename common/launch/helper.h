/* helper.h - get a helper for this task: a process of its own, or a fork of the first task's. */
#pragma once

#include "common/launch/launch.h"

#include <sys/socket.h>
#include <sys/un.h>

/* Sets `launch->link`. It must run on the host. The helper then waits for its request, and ends
 * when the link is shut down. */
void helper_start(struct launch *launch);

/* The *door*: where the first task's helper waits for the node's other tasks. `claim` is the step's
 * first claim, which no other step on the machine has. Returns the length, or 0 without a claim. */
socklen_t helper_door(int claim, struct sockaddr_un *address);
