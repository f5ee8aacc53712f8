/* kernels.h - the embedded CUDA kernels, and how to launch them through the driver API.
 *
 * Each kernel takes its struct as its only parameter, runs on a one-dimensional grid of any size
 * with at most KERNEL_THREADS threads a block, and needs no shared memory. Buffers are device
 * addresses (CUdeviceptr), aligned to 16 bytes; lengths count 16-byte vectors. The data reduces
 * exactly as ncclUint32 with ncclSum. */
#pragma once

#include "kernels/pattern.h"

/* For cuModuleLoadData(). The fat binary needs a driver of the compiler's major release or later.
 * Any driver from CUDA 11.0 on can compile the PTX, for sm_70 and later. */
extern const unsigned char kernels_image[];
extern const char kernels_ptx[];

/* For cuModuleGetFunction(). */
#define KERNEL_FILL "ddp_fill"
#define KERNEL_VERIFY "ddp_verify"
#define KERNEL_PEER_ALLREDUCE "ddp_peer_allreduce"

enum { KERNEL_THREADS = 256, KERNEL_MAX_PEERS = 32 };

struct fill_args {
    uint64_t buffer;
    uint64_t vectors;
    struct pattern pattern;
};

/* Lives in device memory. Launches add to it, so one result can serve several. */
struct verify_result {
    uint64_t mismatches; /* words; set it to 0 beforehand */
    uint64_t first_bad;  /* the lowest word index; set it to VERIFY_NONE beforehand */
};
#define VERIFY_NONE UINT64_MAX

struct verify_args {
    uint64_t buffer;
    uint64_t vectors;
    struct pattern pattern;
    uint64_t result; /* a struct verify_result */
};

/* GPU `self` of `count` sums its slice of all inputs, and writes it to all outputs. No kernel waits
 * for another: the host sees to it that all inputs are ready before any launch, and that all
 * `count` launches have finished before an output is read. An output may be its own input. */
struct peer_allreduce_args {
    uint64_t inputs[KERNEL_MAX_PEERS];
    uint64_t outputs[KERNEL_MAX_PEERS];
    uint64_t vectors; /* of a whole buffer */
    uint32_t self;
    uint32_t count;
};

/* The first vector of the slice of GPU `self`; it ends where that of `self + 1` starts. Slices
 * start on 512-byte boundaries, so that a warp's access never straddles more lines than it must. */
PATTERN_FUNCTION uint64_t kernel_slice_start(uint64_t vectors, uint32_t self, uint32_t count)
{
    uint64_t length = ((vectors + count - 1) / count + 31) / 32 * 32;

    return length * self < vectors ? length * self : vectors;
}

/* A good number of blocks of KERNEL_THREADS for that many vectors (for the peer all-reduce, those
 * of one slice): two a thread, which keeps enough loads in flight and leaves no long last wave. */
static inline unsigned kernel_blocks(uint64_t vectors)
{
    const uint64_t per_block = 2 * (uint64_t)KERNEL_THREADS;
    const uint64_t most = 1U << 20;
    uint64_t blocks = (vectors + per_block - 1) / per_block;

    return (unsigned)(blocks < 1 ? 1 : blocks > most ? most : blocks);
}
