/* sample.h - what ddp-nvml tells of GPUs that a program is using.
 *
 * Its arguments are the GPUs' PCI addresses; with none, it takes all that it may see. Its stdin is
 * a packet socket, on which it answers each packet with one sample, as JSON. */
#pragma once

#include "common/wire/wire.h"
#include "gpu/facts.h"

enum {
    SAMPLE_MAX_GPUS = 64,
    SAMPLE_MAX_PIDS = 64,
    SAMPLE_MAX_XIDS = 8,
    SAMPLE_MAX_BYTES = 1 << 16
};

struct sampled_gpu {
    const char *pci, *uuid; /* "" if it was lost before they could be asked for */
    bool lost;
    enum recovery recovery;
    int ecc_errors;  /* uncorrected, since the driver was loaded */
    int use;         /* the percentage of the last moment in which a kernel ran; -1 if unknown */
    bool spins;      /* one ran all the time, and left the memory alone */
    bool pids_known; /* not under MIG, for one */
    int *pids;       /* its compute processes, anybody's; under MPS, the server */
    size_t pid_count;
    int *xids; /* since the last sample, each once. NVML misses some that the kernel's log has */
    size_t xid_count;
};

struct gpu_sample {
    const char *error; /* why there are no GPUs in it, or "" */
    struct sampled_gpu *gpus;
    size_t count;
};

extern const struct wire_type gpu_sample_type;
