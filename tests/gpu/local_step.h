/* local_step.h - run the GPU levels with every probe on this machine, and no Slurm. */
#pragma once

#include "checks/gpu/levels.h"
#include "gpu/listing.h"

struct local_step {
    const char *probe_path;
    size_t nodes;         /* pretended ones, named n1, n2...; each has the same GPUs */
    size_t gpus;          /* on each node */
    size_t gpus_per_task; /* divides `gpus` */
    bool one_gpu;         /* every slot is the first GPU */
    double timeout;
    double floor_gbps;

    /* All optional. `before_call` sees each request on its way, `after_call` each reply. */
    void (*edit_env)(const struct local_step *step, size_t node, size_t task, struct strlist *env);
    void (*before_call)(const struct local_step *step, const struct probe_call *call, pid_t probe);
    void (*after_call)(const struct local_step *step, const struct probe_call *call);
    void *context;

    /* Filled by local_step_run(). */
    struct check_result results[LEVEL_COUNT];
    struct findings findings;
    struct report_software software;
};

void local_step_run(struct local_step *step);

/* Frees what the run filled in. */
void local_step_clear(struct local_step *step);

/* Sends a request, unless that is NULL, and waits for a reply. The caller clears it. */
struct probe_reply local_call(struct probe_client *probe, const struct probe_request *request);

/* The reply of a new probe, in this process's environment, to OP_LIST. */
struct probe_reply local_list_gpus(const char *probe_path);

/* Whether those are the stand-ins' GPUs. */
bool local_gpus_are_simulated(const struct gpu_listing *listing);
