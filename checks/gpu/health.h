/* health.h - decide from facts about GPUs and nodes what deserves a word. Pure functions.
 *
 * Only a GPU that is lost or demands a reset must break a job, so all else is a warning. Where
 * healthy machines differ by design (NVLink bridges, PCIe slots), the measure is
 * the rest of the step. */
#ifndef DDP_CHECKS_GPU_HEALTH_H
#define DDP_CHECKS_GPU_HEALTH_H

#include "checks/gpu/trouble.h"
#include "probe/protocol.h"

struct node_facts {
    size_t slot;               /* one of the node's */
    const char *driver, *nccl; /* versions, or "" */
    int shm_mib, memlock_kib;  /* -1 if unlimited or unknown */
    bool uses_rdma;            /* it has a port up, and the step needs a network */
};

/* `gpus` is indexed by slot. */
void health_judge_gpus(const struct gpu_facts *gpus, size_t count, struct troubles *out);

void health_judge_nodes(const struct node_facts *nodes, size_t count, struct troubles *out);

#endif
