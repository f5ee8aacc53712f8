/* trouble.h - what is wrong with single GPUs and nodes, gathered into few findings. */
#ifndef DDP_CHECKS_GPU_TROUBLE_H
#define DDP_CHECKS_GPU_TROUBLE_H

#include "checks/gpu/levels.h"

#define NO_DRIVER_CURE                                                                             \
    "ask your administrator to check the NVIDIA driver there, and nvidia-fabricmanager on a node " \
    "with NVSwitch"

enum trouble_kind {
    TROUBLE_PROBE_CRASHED,
    TROUBLE_PROBE_SILENT,
    TROUBLE_PROBE_ABSENT,
    TROUBLE_PROBE_LIMITED,
    TROUBLE_KERNELS_UNLOADABLE,
    TROUBLE_NO_DRIVER,
    TROUBLE_GPU_LOST,
    TROUBLE_GPU_FAILED,
    TROUBLE_GPU_HUNG,
    TROUBLE_GPU_WRONG,
    TROUBLE_ECC,
    TROUBLE_REMAP_FAILED,
    TROUBLE_REMAP_PENDING,
    TROUBLE_SLOWDOWN,
    TROUBLE_NVLINKS_DOWN,
    TROUBLE_PCIE_NARROW,
    TROUBLE_FABRIC,
    TROUBLE_FABRIC_DEGRADED,
    TROUBLE_RESET_REQUIRED,
    TROUBLE_REBOOT_REQUIRED,
    TROUBLE_RECOVERY_PENDING,
    TROUBLE_MEMORY_HELD,
    TROUBLE_SHM_SMALL,
    TROUBLE_MEMLOCK_LOW,
    TROUBLE_RDMA_DOWN,
    TROUBLE_RDMA_SLOW,
    TROUBLE_RDMA_ERRORS,
    TROUBLE_SOCKETS,
    TROUBLE_DRIVERS_DIFFER,
    TROUBLE_NCCLS_DIFFER,
    TROUBLE_PEER_GPU,
    TROUBLE_PEER_PAIR,
    TROUBLE_PEER_NODE,
    TROUBLE_PEER_PCIE,
    TROUBLE_PEER_SLOW,
    TROUBLE_PEER_ACCESS,
    TROUBLE_NCCL_GPU,
    TROUBLE_NCCL_PAIR,
    TROUBLE_NCCL_NODE,
    TROUBLE_NCCL_UNEXPLAINED,
    TROUBLE_NCCL_UNUSABLE,
    TROUBLE_NCCL_PASSED_OVER,
    TROUBLE_NCCL_LONE_GPU,
    TROUBLE_SHM_NODE,
    TROUBLE_SHM_SHARED,
    TROUBLE_NVLS_NODE,
    TROUBLE_NVLS_SHARED,
    TROUBLE_NVLS_OFF,
    TROUBLE_NCCL_CONFINED,
    TROUBLE_KINDS
};

struct trouble {
    enum trouble_kind kind;
    size_t slot; /* for a kind that is about a node, any of that node's */
    char *detail;
};

/* Starts zeroed. */
struct troubles {
    struct trouble *items;
    size_t count;
};

bool trouble_is_fault(enum trouble_kind kind);

/* The detail follows "GPU ... on NODE: " or "NODE: " in the message. */
void troubles_add(struct troubles *list, enum trouble_kind kind, size_t slot, const char *format,
                  ...) PRINTF_LIKE(4, 5);

/* Makes one finding of all that have the same kind and detail, at most a few of any kind, and
 * empties the list. */
void troubles_report(struct troubles *list, const struct gpu_levels *levels, struct findings *out);

void troubles_clear(struct troubles *list);

#endif
