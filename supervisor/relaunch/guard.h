/* guard.h - requeue a job whose batch host is lost.
 *
 * Under --no-kill, Slurm lets such a job hold its other nodes until its time limit, with nothing
 * running. So a small step on two of them waits for that. */
#pragma once

#include "supervisor/relaunch/job.h"

#define GUARD_ARGUMENT "--guard"

/* On the batch host. The step ends with the job. */
void guard_start(const struct srun *srun, const struct job *job);

/* In that step. */
_Noreturn void guard_run(void);
