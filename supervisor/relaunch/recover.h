/* recover.h - what the relauncher does when a step has failed. */
#ifndef DDP_TOOLS_RELAUNCH_RECOVER_H
#define DDP_TOOLS_RELAUNCH_RECOVER_H

#include "supervisor/relaunch/srun.h"

/* Returns srun's exit status, unless it starts the step again. */
int recover(struct srun *srun);

#endif
