/* nested.h - keep what an outer step or job was given from the steps and jobs that it starts.
 *
 * These change the environment of srun, sbatch or salloc, before it is read. */
#pragma once

/* What the plugin gave an outer step's task is wrong for every task of a new one, --ddp or not, and
 * srun would take its SLURM_NTASKS_PER_NODE for a request. */
void nested_forget_outer_step(void);

/* That, and inside a step the outer job's flags. A batch script passes them on, since it may be
 * submitting its own next round. */
void nested_forget_outer_job(void);

/* Every variable whose name starts so. */
void nested_forget_prefix(const char *prefix);
