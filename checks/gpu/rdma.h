/* rdma.h - decide which RDMA ports deserve a word. Pure functions.
 *
 * Healthy nodes have ports that were never cabled, and slow ones for storage next to the fast ones.
 * So a port is only ever measured against its like. */
#pragma once

#include "checks/gpu/trouble.h"

struct rdma_node {
    size_t slot; /* one of the node's */
    const struct rdma_port *ports;
    size_t count;
};

size_t rdma_count(const struct rdma_node *node, enum port_state state);

void rdma_judge(const struct rdma_node *nodes, size_t count, struct troubles *out);
