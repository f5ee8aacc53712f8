/* requeue.h - --ddp-on-fail=requeue: run the batch job again without the nodes that were blamed. */
#pragma once

#include "agent/task/task.h"

enum { REQUEUE_MAX_RESTARTS = 2 };

/* A pure function of `scontrol show job`. Returns NULL and sets `exclusions` to the job's new list,
 * a new string; or returns why the job must not be requeued. */
const char *requeue_decide(const char *job_record, const struct strlist *blamed, char **exclusions);

/* Requeues the job if that is allowed and it could start again, and prints what it does or why not.
 */
void requeue_job(const struct task *task, const struct strlist *blamed, const char *cause);
