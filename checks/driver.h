/* driver.h - run, time, skip or reuse the levels of levels.def. */
#pragma once

#include "checks/check.h"

/* As the report names it. */
const char *checks_level_name(enum check_level level);

enum check_need checks_level_need(enum check_level level);

/* Runs the levels after the roll call, without the nodes that an error or a gap names. A level that
 * finds no error, but did not run on every node, is "skipped". */
void checks_run(struct check *check, struct check_result results[LEVEL_COUNT]);

/* In place of checks_run(), takes over those `levels` from an earlier `step`. */
void checks_reuse(unsigned levels, const char *step, struct check_result results[LEVEL_COUNT]);
