/* postmortem.h - check the nodes of a step that has ended. */
#pragma once

#include "common/step/messages.h"
#include "supervisor/relaunch/job.h"

/* A verdict against those of `nodes` that are dead, which is not `given` if none is. A node whose
 * slurmd merely does not answer is dead only if it is on the host list `silent`, which may be NULL.
 */
struct step_verdict postmortem_seek_dead(const struct srun *srun, const struct job *job,
                                         const struct strlist *nodes, const char *silent);

/* The verdict of a new step on `nodes` that only checks. It is not `given` if none came; `trouble`
 * is then a new string with what that srun said last. `partial`: the step's own check was not
 * complete. */
struct step_verdict postmortem_check(const struct srun *srun, const struct job *job,
                                     const struct strlist *nodes, bool partial, char **trouble);
