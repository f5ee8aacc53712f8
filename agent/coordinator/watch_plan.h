/* watch_plan.h - what the step's watchers need from the check. */
#pragma once

#include "agent/coordinator/layout.h"

/* Moves guesses from `findings` to `plan`, for the watcher to test: that GPUs will be idle, if it
 * can measure that, and that a batch script has forgotten srun. */
void watch_plan_defer_guess(struct watch_plan *plan, const struct roster *roster,
                            struct findings *findings);

/* Has the nodes start watchers, if the step is to have them. */
void watch_plan_complete(struct watch_plan *plan, const struct roster *roster,
                         const struct layout *layout);
