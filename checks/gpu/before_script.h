/* before_script.h - faults that the task's script may yet mend. */
#ifndef DDP_CHECKS_GPU_BEFORE_SCRIPT_H
#define DDP_CHECKS_GPU_BEFORE_SCRIPT_H

#include "checks/gpu/run.h"

/* The level's findings start at `first`. If a setting can explain all its errors, and they are on
 * every node alike, they become warnings and the level counts as not checked. */
void before_script_excuse(struct gpu_run *run, size_t first);

#endif
