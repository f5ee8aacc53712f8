/* watch_plan.h - what the step's watchers need from the check. */
#ifndef DDP_PREFLIGHT_HEAD_WATCH_PLAN_H
#define DDP_PREFLIGHT_HEAD_WATCH_PLAN_H

#include "preflight/head/layout.h"

/* Moves the guess that GPUs will be idle from `findings` to `plan`, if the watcher will measure it.
 */
void watch_plan_defer_guess(struct watch_plan *plan, const struct roster *roster,
                            struct findings *findings);

/* Has the nodes start watchers, if the step is to have them. */
void watch_plan_complete(struct watch_plan *plan, const struct fleet *fleet,
                         const struct layout *layout);

#endif
