/* slurm.h - where in Slurm ddp-run finds itself, and what its ranks are told of Slurm. */
#pragma once

#include "common/base/strlist.h"

enum slurm_place {
    SLURM_OUTSIDE,
    SLURM_SCRIPT,  /* a batch script or an interactive shell: once in the whole job */
    SLURM_STEP,    /* a task that the plugin has not checked */
    SLURM_CHECKED, /* a task of a step that the plugin has met and checked */
};

struct slurm {
    enum slurm_place place;
    const char *job, *step; /* "" where there is none */
    const char *node_name;  /* NULL if this is not a node of the job */
    long task, tasks, nodes, cpus;
    const char *gpu_ids; /* the GPUs granted on this node, or NULL */
    long gpu_count;

    /* From the plugin. The total is 0 in a step without GPUs. */
    long node_rank, gpu_offset, gpu_total;
};

struct world;

/* A pure function. The result points into `env`. */
struct slurm slurm_describe(char *const *env);

/* Asks scontrol. False also if there is no answer. */
bool slurm_lacks_gpu_gres(void);

/* A pure function: makes the SLURM_* variables in `env` describe that rank of `world`. */
void slurm_describe_rank(const struct slurm *slurm, const struct world *world, long local_id,
                         struct strlist *env);
