/* recover.h - what the relauncher does when a step has failed. */
#pragma once

#include "supervisor/relaunch/srun.h"

/* Returns srun's exit status, unless it starts the step again. */
int recover(struct srun *srun);
