/* inventory.h - find a node's GPUs and topology, and place its tasks. */
#pragma once

#include "agent/node/events.h"

/* Once all of the node's tasks are present. */
struct inventory inventory_take(struct agent *agent);
