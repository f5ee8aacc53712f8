/* allreduce.h - a verified all-reduce over TCP, among any number of nodes. */
#pragma once

#include "checks/host/execution.h"

enum { ALLREDUCE_MAX_STEPS = 16 };

/* Stores the places that the node at `place` connects to, one for each step, and then those that
 * connect to it. Returns the number of steps. */
size_t allreduce_peers(int place, int node_count, int peers[2 * ALLREDUCE_MAX_STEPS]);

/* The size of a chunk is a multiple of this. */
size_t allreduce_grain_bytes(int node_count);

/* Every node calls this. Returns false, having done nothing, if the order does not fit the node. */
bool allreduce_run(struct execution *execution);
