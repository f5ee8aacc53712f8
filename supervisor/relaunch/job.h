/* job.h - what slurmctld says of the job. */
#pragma once

#include "supervisor/relaunch/pool.h"
#include "supervisor/relaunch/srun.h"

/* Starts zeroed. */
struct job {
    char *batch_host; /* "" unless it is a batch job */
    bool runs;        /* and is not being preempted */
    bool batch;
    bool node_failed; /* and that has ended it */
    bool has_gpus;
    bool waited;          /* for slurmctld */
    struct strlist nodes; /* without those that Slurm has given up */
    struct pool pool;     /* empty if the job has no spares */
};

/* Replaces what `job` held. Where a restart or a spare depends on it, it waits for a slurmctld that
 * is away. */
void job_load(struct job *job, const struct srun *srun);
void job_clear(struct job *job);

/* Appends the nodes of each step that srun has started and Slurm still counts. False if it does not
 * say. */
bool job_busy_nodes(const struct srun *srun, struct strlist *nodes);

/* Whether Slurm still counts a step that has ended. One that had a node which then died keeps its
 * CPUs and GPUs on all its nodes, perhaps for as long as the job runs. */
bool job_has_stale_step(const struct srun *srun, const struct job *job);
