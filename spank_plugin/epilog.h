/* epilog.h - under drain=N, have a node that a job has blamed check itself when that job ends.
 *
 * All that root takes from the job is that one bit. Both calls run as root. */
#pragma once

#include <slurm/spank.h>

/* In slurmstepd. It leaves an empty file in /run, where only root can write. */
void epilog_note_blame(spank_t spank);

/* In the epilog, which keeps the next job away. It waits for the check, but not for long. */
void epilog_check_if_blamed(spank_t spank);
