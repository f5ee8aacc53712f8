/* gpu_set.h - serve a request on all of the probe's GPUs at once, and answer on time come what may.
 */
#pragma once

#include "gpu/cuda/device.h"

struct gpu_set {
    struct device devices[PROBE_MAX_GPUS];
    size_t count;
    struct probe_request request; /* a copy, for a thread that is left behind */
    bool spent; /* a thread is still stuck in some call: no further work is safe */
};

/* Runs on a thread of its own, with the GPU's context current if it has one. `part` is NULL
 * unless the request is in parts. Returns false after device_fail() or device_skip(). */
typedef bool gpu_work_fn(struct gpu_set *set, struct device *device,
                         const struct probe_request *request, const struct probe_part *part);

/* Puts the results into `reply`, by `deadline` on clock_awake(). */
void gpu_set_run(struct gpu_set *set, gpu_work_fn *work, const struct probe_request *request,
                 double deadline, struct probe_reply *reply);
