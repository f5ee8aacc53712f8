/* rdma.h - decide which RDMA ports deserve a word. Pure functions.
 *
 * Healthy nodes have ports that were never cabled, and slow ones for storage next to the fast ones.
 * So a port is only ever measured against its like. */
#ifndef DDP_CHECKS_GPU_RDMA_H
#define DDP_CHECKS_GPU_RDMA_H

#include "checks/gpu/trouble.h"
#include "probe/host_facts.h"

struct rdma_port {
    const char *name;  /* DEVICE:PORT */
    const char *model; /* of its adapter, with the link layer */
    enum port_state state;
    int gbps; /* Gb/s; 0 if unknown */
};

struct rdma_node {
    size_t slot; /* one of the node's */
    struct rdma_port *ports;
    size_t count;
};

size_t rdma_count(const struct rdma_node *node, enum port_state state);

void rdma_judge(const struct rdma_node *nodes, size_t count, struct troubles *out);

#endif
