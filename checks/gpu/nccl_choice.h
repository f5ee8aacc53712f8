/* nccl_choice.h - which NCCL the probes check: the first in their search that can run. */
#pragma once

#include "checks/gpu/run.h"

/* Keeps what the last replies say of each probe's NCCL. */
void nccl_choice_keep(struct gpu_run *run);

/* Whether all probes have loaded an NCCL, and these can work together. If not, skips the level.
 * Adds to `passed`, if that is still empty, why a first choice did not load. */
bool nccl_choice_is_usable(struct gpu_run *run, struct troubles *passed);

/* After a request that some GPU's NCCL was unfit for: adds that to `passed`, and replaces the
 * probes with ones that load the next in their search. If there is none, skips the level. */
bool nccl_choice_advance(struct gpu_run *run, struct troubles *passed);

/* Once the level is over: turns `passed` into warnings, and empties it. */
void nccl_choice_report(struct gpu_run *run, struct troubles *passed);
