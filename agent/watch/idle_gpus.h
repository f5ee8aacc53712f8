/* idle_gpus.h - GPUs that the step holds and does not use. Pure functions. */
#pragma once

#include "agent/watch/stalls.h"
#include "gpu/sample.h"

enum idle_kind {
    IDLE_NONE,
    IDLE_UNKNOWN,  /* NVML does not tell of the processes on each GPU */
    IDLE_SOME,     /* some GPUs have no process; perhaps all */
    IDLE_ONE_TASK, /* the node's only task uses one of its GPUs */
    IDLE_ONE_GPU,  /* all of its tasks do, and the same */
};

struct idle_gpus {
    enum idle_kind kind;
    size_t used;
    const struct gpu_sample *sample;
};

struct idle_gpus idle_gpus_measure(const struct gpu_sample *sample, const struct task_view *views,
                                   size_t task_count);

/* Adds one finding, or none. */
void idle_gpus_describe(const struct idle_gpus *idle_gpus, const struct node *node,
                        struct findings *out);
