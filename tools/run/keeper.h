/* keeper.h - the ranks' parent. */
#pragma once

#include "tools/run/front.h"
#include "tools/run/meeting.h"
#include "tools/run/run.h"

/* Starts the ranks, and returns ddp-run's status once they and all their descendants are gone.
 * `meeting` may be NULL. */
int keeper_run(const struct run *run, const struct front *front, struct meeting *meeting);
