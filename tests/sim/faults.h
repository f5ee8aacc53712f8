/* faults.h - the faults that DDP_SIM_FAULTS asks for on this host; tests/README.md lists them. */
#pragma once

#include <stdbool.h>

enum fault {
    FAULT_FLIP_KERNEL,
    FAULT_FLIP_PEER,
    FAULT_FLIP_PCIE,
    FAULT_FLIP_NCCL,
    FAULT_FLIP_NCCL_PAIR,
    FAULT_HANG_INIT,
    FAULT_HANG_KERNEL,
    FAULT_HANG_NCCL_INIT,
    FAULT_HANG_COLLECTIVE,
    FAULT_HANG_ABORT,
    FAULT_CRASH_INIT,
    FAULT_CRASH_KERNEL,
    FAULT_CRASH_NCCL_INIT,
    FAULT_CRASH_COLLECTIVE,
    FAULT_CRASH_ABORT,
    FAULT_DEEP_STACK,
    FAULT_HOST_MEMORY,
    FAULT_SLOW_INIT,
    FAULT_SLOW_NCCL_INIT,
    FAULT_NOT_READY,
    FAULT_NO_DEVICE,
    FAULT_NO_OPEN,
    FAULT_NO_IMAGE,
    FAULT_NO_PEER,
    FAULT_SLOW_LINK,
    FAULT_NCCL_ERROR,
    FAULT_NCCL_INIT_ERROR,
    FAULT_EXCLUSIVE,
    FAULT_MIG,
    FAULT_MPS,
    FAULT_LOW_MEMORY,
    FAULT_BUSY,
    FAULT_NO_NVML,
    FAULT_LOST,
    FAULT_ECC,
    FAULT_REMAP_FAILED,
    FAULT_REMAP_PENDING,
    FAULT_SLOWDOWN,
    FAULT_NVLINKS_DOWN,
    FAULT_NARROW_PCIE,
    FAULT_FABRIC,
    FAULT_FABRIC_HEALTH,
    FAULT_THERMAL,
    FAULT_POWER_CAP,
    FAULT_RECOVERY,
    FAULT_DRIVER,
    FAULT_NCCL_VERSION,
    FAULT_NETWORK,
    FAULT_HALF_RAIL,
    /* Profiles of healthy machines. */
    FAULT_NVL72,
    FAULT_GH200,
    FAULT_BLACKWELL,
    FAULT_BRIDGED,
    FAULT_PEER_GROUPS,
    FAULT_RAILS,
    FAULT_COUNT,
};

enum { ANY_GPU = -1 };

/* Reads the variable, and aborts if it is malformed. The other calls do so too. */
void faults_load(void);

/* `gpu` is a physical index, or ANY_GPU. The last entry that matches gives the value. */
bool fault_on(enum fault kind, int gpu);
const char *fault_text(enum fault kind, int gpu, const char *healthy);
double fault_number(enum fault kind, int gpu, double healthy);

/* Does not return if either fault is on, or if "deep_stack" is more than the thread has. */
void fault_hang_or_crash(enum fault hang, enum fault crash, int gpu);
