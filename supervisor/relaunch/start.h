/* start.h - start a step of a job that has spares, on the nodes that work. */
#pragma once

#include "supervisor/relaunch/job.h"

/* For an srun that has only just begun. */
_Noreturn void start_first(struct srun *srun);

/* For one whose step has ended: the same nodes, with spares in place of the bad ones. */
_Noreturn void start_again(struct srun *srun, const struct job *job);

/* For one to which Slurm refused the step. Returns its status, unless that was for a lost node that
 * a spare can replace, or since slurmctld was away. */
int start_refused(struct srun *srun);

/* NULL, or why the command line ties the step to that node, and the cure. */
const char *start_needs_node(const struct srun *srun, const char *node);
