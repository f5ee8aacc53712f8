/* health.h - decide from facts about GPUs and nodes what deserves a word. Pure functions.
 *
 * A GPU that is lost, or needs a reset, a reboot or replacing, is a fault; all else warns. Where
 * healthy machines differ by design (NVLink bridges, PCIe slots), the measure is
 * the rest of the step. */
#pragma once

#include "checks/gpu/trouble.h"
#include "gpu/protocol.h"

struct node_facts {
    size_t slot;               /* one of the node's */
    const char *driver, *nccl; /* versions, or "" */
    int shm_mib, memlock_kib;  /* -1 if unlimited or unknown */
    bool uses_rdma;            /* it has a port up, and the step needs a network */
};

/* What speaks against one GPU by itself, whoever is using it. */
void health_judge_damage(const struct gpu_facts *gpu, size_t slot, struct troubles *out);

/* That and all else. `gpus` is indexed by slot. */
void health_judge_gpus(const struct gpu_facts *gpus, size_t count, struct troubles *out);

void health_judge_nodes(const struct node_facts *nodes, size_t count, struct troubles *out);
