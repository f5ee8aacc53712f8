/* before_script.h - faults that the task's script may yet mend. */
#pragma once

#include "checks/gpu/run.h"

/* The level's findings start at `first`. If a setting can explain all its errors, and they are on
 * every node alike, they become warnings and the level counts as not checked. */
void before_script_excuse(struct gpu_run *run, size_t first);
