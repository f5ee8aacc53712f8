/* advice_input.h - the step as the advice sees it. */
#pragma once

#include "agent/protocol/node_setup.h"
#include "common/findings/findings.h"
#include "common/launch/launch_mode.h"
#include "common/launch/program.h"
#include "common/step/launcher_rules.h"

struct advice_node {
    const char *name;
    long tasks, gpus;
    long cpus;           /* 0 if that is not known */
    const char *address; /* its own, by which it has reached rank 0; NULL if not known */
    struct node_setup setup;
};

struct advice_input {
    struct launch_mode_input launch;
    struct program program;
    char *const *env;
    const struct advice_node *nodes; /* rank 0's first */
    size_t node_count;
    long tasks;
    enum endpoint_state endpoint; /* of advice_launcher(), if that needs it */
    long job_nodes, job_tasks;
    bool inside_job;    /* so sbatch or salloc has decided what the step can have */
    bool checks_nccl;   /* the step would fail its check if NCCL could not start */
    bool by_ddp_run;    /* its -n sets the layout */
    bool heterogeneous; /* so other tasks may have another command than rank 0 */
    bool advised;       /* this is ddp-run in a step that has had its advice */
    bool watched;       /* so a launcher will be seen running */
    bool warn_only;     /* the user has not asked: a refusal becomes a warning */
};

/* The command that takes a flag for nodes, tasks, GPUs or CPUs. */
const char *advice_allocator(const struct advice_input *input);

/* The variable's value, unless it is empty or the program's script sets it anew; else NULL. */
const char *advice_variable(const struct advice_input *input, const char *name);

/* Completes a cure that ends in a flag for the number of tasks, and says who takes that flag. */
void advice_cure_tasks(const struct advice_input *input, struct finding *finding, long tasks);
