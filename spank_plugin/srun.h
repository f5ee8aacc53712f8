/* srun.h - the plugin's part in srun, in the order of the calls. */
#pragma once

#include <slurm/spank.h>

/* Sets the variables through which srun switches PMIx on, shares GPUs and ends a broken step. */
void srun_prepare(void);

/* Settles the options, and exits with status 78 if the step cannot work. */
void srun_confirm(void);

/* Makes the step's key, and puts it and the decisions into the step's environment. */
void srun_hand_over(spank_t spank);
