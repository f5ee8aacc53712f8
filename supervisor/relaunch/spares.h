/* spares.h - give spares the places of bad nodes, for the whole job. */
#pragma once

#include "supervisor/relaunch/job.h"

/* NULL if there are enough live spares for those nodes. Otherwise why not, as a new string. */
char *spares_lack(const struct srun *srun, const struct job *job, const struct strlist *nodes);

/* Drops the nodes, each with `mark` of pool.h or "", and says so with the cause. If spares are
 * lacking by now, none is taken, and it returns why, as a new string. It loads the job again. */
char *spares_take(struct srun *srun, struct job *job, const struct strlist *nodes, const char *mark,
                  const char *cause);

/* Says that no spare can serve, and which nodes the next job should leave out. */
void spares_tell_lack(const struct job *job, const struct strlist *nodes, const char *why);

/* Requeues the job without those nodes and the ones that it has found bad before, if Slurm allows.
 */
bool spares_requeue_without(const struct srun *srun, const struct job *job,
                            const struct strlist *nodes, const char *cause);
