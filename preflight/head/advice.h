/* advice.h - the mistakes in a launch that hang in silence or waste GPUs. */
#ifndef DDP_PREFLIGHT_HEAD_ADVICE_H
#define DDP_PREFLIGHT_HEAD_ADVICE_H

#include "common/shape.h"
#include "findings/findings.h"

struct advice_node {
    const char *name;
    long tasks, gpus;
    long cpus; /* 0 if that is not known */
};

struct advice_input {
    struct shape_input launch;
    const struct advice_node *nodes;
    size_t node_count;
    long job_nodes, job_tasks; /* for a batch step */
    bool by_ddp_run;           /* its -n sets the layout */
    bool lenient;              /* a refusal becomes a warning */
};

/* A pure function: appends one finding for each mistake, with the flag that cures it. */
void advice_give(const struct advice_input *input, struct findings *out);

#endif
