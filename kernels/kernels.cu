/* kernels.cu - fill, verify and peer all-reduce; kernels.h has their contracts.
 *
 * All three are bound by memory: 16-byte accesses in grid-stride loops, with several loads issued
 * before the first is used. Threads never cooperate (no shared memory, barrier or warp operation),
 * so running them one after another on a CPU gives the same result. */
#include "kernels/kernels.h"

/* Tells the compiler that the address is in global memory, which spares it generic accesses.
 * Not __cvta_global_to_generic(): with it, nvcc 13.0 never finishes compiling this file. */
template <typename T> static __device__ T *global_at(uint64_t address)
{
    T *pointer = reinterpret_cast<T *>(address);

    __builtin_assume(__isGlobal(pointer));
    return pointer;
}

static __device__ uint64_t thread_index()
{
    return (uint64_t)blockIdx.x * blockDim.x + threadIdx.x;
}

static __device__ uint64_t thread_count()
{
    return (uint64_t)gridDim.x * blockDim.x;
}

static __device__ uint4 expected_at(pattern data, uint64_t vector)
{
    return make_uint4(pattern_lane(data, vector, 0), pattern_lane(data, vector, 1),
                      pattern_lane(data, vector, 2), pattern_lane(data, vector, 3));
}

extern "C" __global__ void __launch_bounds__(KERNEL_THREADS) ddp_fill(const fill_args args)
{
    uint4 *buffer = global_at<uint4>(args.buffer);

    for (uint64_t i = thread_index(); i < args.vectors; i += thread_count())
        buffer[i] = expected_at(args.pattern, i);
}

/* A thread's vectors come in rising order, so its first mismatch is its lowest. */
static __device__ void compare(uint4 found, pattern data, uint64_t vector, verify_result *tally)
{
    uint4 expected = expected_at(data, vector);
    uint32_t x = found.x ^ expected.x;
    uint32_t y = found.y ^ expected.y;
    uint32_t z = found.z ^ expected.z;
    uint32_t w = found.w ^ expected.w;

    if ((x | y | z | w) == 0)
        return;
    if (tally->mismatches == 0)
        tally->first_bad = vector * PATTERN_VECTOR_WORDS + (x ? 0 : y ? 1 : z ? 2 : 3);
    tally->mismatches += (x != 0) + (y != 0) + (z != 0) + (w != 0);
}

extern "C" __global__ void __launch_bounds__(KERNEL_THREADS) ddp_verify(const verify_args args)
{
    const uint4 *buffer = global_at<const uint4>(args.buffer);
    const uint64_t stride = thread_count();
    verify_result tally = {0, VERIFY_NONE};
    uint64_t i = thread_index();

    for (; i + stride < args.vectors; i += 2 * stride) {
        uint4 first = buffer[i];
        uint4 second = buffer[i + stride];

        compare(first, args.pattern, i, &tally);
        compare(second, args.pattern, i + stride, &tally);
    }
    if (i < args.vectors)
        compare(buffer[i], args.pattern, i, &tally);

    if (tally.mismatches != 0) {
        /* The atomics take this type, which on Linux is not uint64_t's. */
        typedef unsigned long long counter;
        verify_result *result = global_at<verify_result>(args.result);

        atomicAdd(reinterpret_cast<counter *>(&result->mismatches), (counter)tally.mismatches);
        atomicMin(reinterpret_cast<counter *>(&result->first_bad), (counter)tally.first_bad);
    }
}

static __device__ uint4 add(uint4 a, uint4 b)
{
    return make_uint4(a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w);
}

/* Each GPU starts with itself and goes round, so that they do not all turn to one peer at once. */
static __device__ uint32_t peer_at(const peer_allreduce_args &args, uint32_t step)
{
    uint32_t peer = args.self + step;

    return peer < args.count ? peer : peer - args.count;
}

static __device__ uint4 input_at(const peer_allreduce_args &args, uint32_t step, uint64_t vector)
{
    return global_at<const uint4>(args.inputs[peer_at(args, step)])[vector];
}

extern "C" __global__ void __launch_bounds__(KERNEL_THREADS)
    ddp_peer_allreduce(const peer_allreduce_args args)
{
    const uint64_t start = kernel_slice_start(args.vectors, args.self, args.count);
    const uint64_t end = kernel_slice_start(args.vectors, args.self + 1, args.count);

    for (uint64_t i = start + thread_index(); i < end; i += thread_count()) {
        uint4 sum = make_uint4(0, 0, 0, 0);
        uint32_t step = 0;

        for (; step + 1 < args.count; step += 2)
            sum = add(sum, add(input_at(args, step, i), input_at(args, step + 1, i)));
        if (step < args.count)
            sum = add(sum, input_at(args, step, i));
        for (step = 0; step < args.count; step++)
            global_at<uint4>(args.outputs[peer_at(args, step)])[i] = sum;
    }
}
