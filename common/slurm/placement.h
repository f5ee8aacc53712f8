/* placement.h - could a job like this one start, if it left some nodes out? */
#pragma once

#include "agent/task/task.h"

/* A pure function of `scontrol show job`: appends the flags of sbatch that ask for the same. */
void placement_flags(const char *job_record, struct strlist *flags);

/* A new string that says why the job could not start with that --exclude list, or NULL. */
char *placement_objection(const struct task *task, const char *job_record, const char *exclusions);
