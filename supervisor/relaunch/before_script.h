/* before_script.h - check all nodes of a job with spares, before its script or shell starts. */
#pragma once

#include "supervisor/relaunch/srun.h"

/* Puts spares in the places of bad nodes, and prints the host list that the script is to see.
 * Returns 0, or the status with which the job should end. */
int before_script_run(struct srun *srun);
