/* job.h - what slurmctld says of the job. */
#pragma once

#include "supervisor/relaunch/pool.h"
#include "supervisor/relaunch/srun.h"

/* Starts zeroed. */
struct job {
    char *batch_host; /* "" unless it is a batch job */
    bool runs;        /* and is not being preempted */
    bool batch;
    struct strlist nodes; /* without those that Slurm has given up */
    struct pool pool;     /* empty if the job has no spares */
};

/* Replaces what `job` held. */
void job_load(struct job *job, const struct srun *srun);
void job_clear(struct job *job);

/* Appends the nodes of each step that srun has started and Slurm still counts. */
void job_busy_nodes(const struct srun *srun, struct strlist *nodes);
