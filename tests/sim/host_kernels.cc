/* host_kernels.cc - just enough of CUDA C for kernels.cu, whose threads then run one by one. */
#include "tests/sim/host_kernels.h"

#define __global__
#define __device__
#define __launch_bounds__(threads)
#define __builtin_assume(condition)

struct alignas(16) uint4 {
    uint32_t x, y, z, w;
};

static thread_local struct {
    unsigned x;
} gridDim, blockDim, blockIdx, threadIdx;

static uint4 make_uint4(uint32_t x, uint32_t y, uint32_t z, uint32_t w)
{
    return {x, y, z, w};
}

static void atomicAdd(unsigned long long *counter, unsigned long long value)
{
    __atomic_fetch_add(counter, value, __ATOMIC_RELAXED);
}

static void atomicMin(unsigned long long *counter, unsigned long long value)
{
    unsigned long long seen = __atomic_load_n(counter, __ATOMIC_RELAXED);

    while (value < seen && !__atomic_compare_exchange_n(counter, &seen, value, true,
                                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
}

#include "kernels/kernels.cu" // NOLINT(bugprone-suspicious-include)

template <typename Args, void kernel(Args)>
__attribute__((flatten)) static void run(grid shape, const Args &args)
{
    gridDim.x = shape.blocks;
    blockDim.x = shape.threads;
    for (blockIdx.x = 0; blockIdx.x < shape.blocks; blockIdx.x++)
        for (threadIdx.x = 0; threadIdx.x < shape.threads; threadIdx.x++)
            kernel(args);
}

void host_fill(grid shape, const fill_args *args)
{
    run<fill_args, ddp_fill>(shape, *args);
}

void host_verify(grid shape, const verify_args *args)
{
    run<verify_args, ddp_verify>(shape, *args);
}

void host_peer_allreduce(grid shape, const peer_allreduce_args *args)
{
    run<peer_allreduce_args, ddp_peer_allreduce>(shape, *args);
}
