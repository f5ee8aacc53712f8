/* postmortem.h - check nodes afresh: those of a step that has ended, or of a job that begins. */
#pragma once

#include "supervisor/relaunch/job.h"

/* Starts zeroed. */
struct examination {
    struct step_verdict verdict; /* not `given` if the nodes could not be checked */
    char *trouble;               /* and why */
    bool dead;                   /* those that it blames are */
    bool given_up;               /* by Slurm */
    bool alone;                  /* no other node answers, so it may be this host that is cut off */
    bool cancelled;              /* the step that checks was */
};

/* Looks for dead nodes among `nodes`. If there are none, runs a step there that only checks.
 * `evidence` is of the step that has ended, or zeroed. */
struct examination postmortem_examine(const struct srun *srun, struct job *job,
                                      const struct strlist *nodes,
                                      const struct step_evidence *evidence);

/* Only the first of those. */
struct examination postmortem_seek_dead(const struct srun *srun, const struct job *job,
                                        const struct strlist *nodes,
                                        const struct step_evidence *evidence);

/* Checks the host network of those nodes and a third, which tells which end of a link is at fault.
 */
struct examination postmortem_compare(const struct srun *srun, const struct strlist *nodes,
                                      const char *third);

void examination_clear(struct examination *examination);
