/* gpu_set.h - serve a request on all of the probe's GPUs at once, and answer on time come what may.
 */
#ifndef DDP_PROBE_CUDA_GPU_SET_H
#define DDP_PROBE_CUDA_GPU_SET_H

#include "probe/protocol.h"
#include "probe/cuda/device.h"

struct gpu_set {
    struct device devices[PROBE_MAX_GPUS];
    size_t count;
    bool spent; /* a thread is still stuck in some call: no further work is safe */
};

/* Runs on a thread of its own, with the GPU's context current if it has one. `own` is the GPU's
 * entry in the request's "each", or NULL. Returns false after device_fail() or device_skip(). */
typedef bool gpu_work_fn(struct gpu_set *set, struct device *device, const json_t *request,
                         const json_t *own);

/* Returns the reply that gpu/protocol.h describes, by `deadline` on clock_awake(). */
json_t *gpu_set_run(struct gpu_set *set, gpu_work_fn *work, json_t *request, double deadline);

#endif
