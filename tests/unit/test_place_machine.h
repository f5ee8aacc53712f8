/* test_place_machine.h - generated machines for the placement tests. */
#pragma once

#include "gpu_bind/model.h"

struct machine_shape {
    const char *cores;     /* of each NUMA node: "4 4 0" */
    int threads;           /* of each core; 0 means 1 */
    int nodes_per_package; /* 0 means 1 */
    /* Devices by their NUMA nodes, in PCI order. "1a" is behind switch a of node 1, and "0-1" is
     * local to two nodes. */
    const char *gpus;     /* at 0000:a0:00.0, 0000:a1:00.0... */
    const char *rdma;     /* ib0, ib1... */
    const char *ethernet; /* eth0, eth1... */
    const char *unusable; /* the nodes without memory to prefer, as a list: "0,2" */
};

/* CPUs are numbered as Linux does on x86: every core's first thread, then every core's second. */
struct machine *machine_generate(const struct machine_shape *launch_mode);

void generated_gpu_address(size_t gpu, char text[PCI_TEXT_SIZE]);
