/* driver.h - run, time, skip or reuse the levels of levels.def. */
#ifndef DDP_CHECKS_DRIVER_H
#define DDP_CHECKS_DRIVER_H

#include "checks/check.h"

/* As the report names it. */
const char *checks_level_name(enum check_level level);

/* Runs the levels after the roll call, up to the first that fails. */
void checks_run(struct check *check, struct check_result results[LEVEL_COUNT]);

/* A bit for each level after the roll call that ran. */
unsigned checks_levels_run(const struct check_result results[LEVEL_COUNT]);

/* In place of checks_run(), takes over those `levels` from an earlier `step`. */
void checks_reuse(unsigned levels, const char *step, struct check_result results[LEVEL_COUNT]);

#endif
