/* spares.h - give spares the places of bad nodes, for the whole job. */
#pragma once

#include "supervisor/relaunch/job.h"

/* Returns NULL once each of the `blamed` has an heir in the job's pool, and says so with the cause.
 * Otherwise no spare is taken, and it returns why, as a new string. It loads the job again. */
char *spares_take(struct srun *srun, struct job *job, const struct strlist *blamed,
                  const char *cause);
