/* other_gpus.h - a task's place among AMD's or Intel's GPUs, which Slurm lists in other variables.
 */
#pragma once

#include "agent/task/task.h"

/* The variable that lists them for this task, or NULL. */
const char *other_gpus_variable(const struct task *task);

/* Whether the task has a list of its own, in which its LOCAL_RANK must be 0. Under
 * --ddp-bind=single it is given one, as a NAME=VALUE that is added to `set`. */
bool other_gpus_bind(const struct task *task, struct strlist *set);
