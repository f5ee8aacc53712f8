/* setup.h - this node's interfaces, and the CPUs that Slurm has bound its tasks to. */
#pragma once

#include "agent/node/events.h"
#include "agent/protocol/node_setup.h"

/* Once all the node's tasks have come. The caller clears it with wire_clear(). */
struct node_setup setup_describe(const struct leader *leader);
