/* crew.h - serve a request on all of the probe's GPUs at once, and answer on time come what may. */
#ifndef DDP_PROBE_CREW_H
#define DDP_PROBE_CREW_H

#include "preflight/gpu/protocol.h"
#include "preflight/probe/device.h"

struct crew {
    struct device devices[PROBE_MAX_GPUS];
    size_t count;
    bool spent; /* a thread is still stuck in some call: no further work is safe */
};

/* Runs on a thread of its own, with the GPU's context current if it has one. `own` is the GPU's
 * entry in the request's "each", or NULL. Returns false after device_fail() or device_skip(). */
typedef bool crew_work_fn(struct crew *crew, struct device *device, const json_t *request,
                          const json_t *own);

/* Returns the reply that gpu/protocol.h describes, by `deadline` on clock_awake(). */
json_t *crew_run(struct crew *crew, crew_work_fn *work, json_t *request, double deadline);

#endif
