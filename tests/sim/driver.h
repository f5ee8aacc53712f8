/* driver.h - what the parts of the libcuda stand-in share, and what it lends to that of NCCL. */
#pragma once

#include "tests/sim/faults.h"
#include "tests/sim/node.h"

#include <cuda.h>

/* Returns from the calling function unless `call` succeeds. */
#define TRY(call)                  \
    do {                           \
        CUresult tried = (call);   \
        if (tried != CUDA_SUCCESS) \
            return tried;          \
    } while (0)

/* A device and its primary context; there are no other contexts. */
struct CUctx_st {
    int gpu;
    bool mig;
    _Atomic int retained;
    _Atomic uint32_t peers;  /* bit N: access to the memory of GPU N is enabled */
    _Atomic CUresult broken; /* a fault on the device, which every later call returns */
    int exclusive_claim;     /* a socket, in exclusive mode */
};

/* Runs on a stream's thread, and returns the seconds that events are to count for it. */
typedef double work_fn(CUcontext context, void *data);

/* The calling thread's context, if the driver is initialised and the context is fit for use. */
CUresult context_current(CUcontext *context);

/* The context of a visible GPU, or NULL. */
CUcontext context_of_gpu(int gpu);

bool context_can_reach(CUcontext from, CUcontext to);

/* Where the host finds memory that a kernel in `context` addresses, and on which `gpu` (may be
 * NULL) that is. If the kernel would fault, breaks the context and returns NULL. */
void *memory_reach(CUcontext context, CUdeviceptr address, size_t bytes, int *gpu);
void memory_release_all(CUcontext context);

/* Queues work; `data` is freed after it has run, or at once on an error. */
CUresult stream_submit(CUcontext context, CUstream stream, work_fn *run, void *data);
void stream_wait_for_context(CUcontext context);

/* Exported as ddp_sim_driver. */
struct driver_services {
    /* Like the CUDA runtime, falls back on device 0 if the thread has no context. */
    CUresult (*runtime_context)(CUcontext *context);
    __typeof__(memory_reach) *reach;
    __typeof__(stream_submit) *submit;
};
