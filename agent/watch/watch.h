/* watch.h - what the agent does while the program runs. */
#pragma once

#include "agent/watch/node.h"

/* Looks at the node and tells the supervisor, until the node's tasks have ended. It decides
 * nothing, and nothing waits for it. */
void watch_run(const struct node *node);
