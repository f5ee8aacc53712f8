/* waste.h - GPUs that the step holds and does not use. Pure functions. */
#pragma once

#include "agent/watch/halts.h"
#include "gpu/sample.h"

enum waste_kind {
    WASTE_NONE,
    WASTE_UNKNOWN,  /* NVML does not tell of the processes on each GPU */
    WASTE_IDLE,     /* some GPUs have no process; perhaps all */
    WASTE_ONE_TASK, /* the node's only task uses one of its GPUs */
    WASTE_ONE_GPU,  /* all of its tasks do, and the same */
};

struct waste {
    enum waste_kind kind;
    size_t used;
    const struct gpu_sample *sample;
};

struct waste waste_measure(const struct gpu_sample *sample, const struct task_view *views,
                           size_t task_count);

/* Adds one finding, or none. */
void waste_describe(const struct waste *waste, const struct node *node, struct findings *out);
