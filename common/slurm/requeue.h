/* requeue.h - --ddp-on-fail=requeue: run the batch job again without the nodes that were blamed. */
#pragma once

#include "common/slurm/records.h"

enum { REQUEUE_MAX_RESTARTS = 2 };

/* A pure function. Returns NULL and sets `exclusions` to the job's new list, a new string; or
 * returns why the job must not be requeued. */
const char *requeue_decide(const struct job_record *job, const struct strlist *blamed,
                           char **exclusions);

/* Requeues the job if that is allowed and it could start again. Prints what it does, or why not. */
bool requeue_job(const char *job, const struct strlist *blamed, const char *cause);

/* What Slurm does for a job without --no-kill: requeues it if it allows that, or else ends it. */
void requeue_without_batch_host(const char *number, const struct job_record *job);

/* In a job that has been restarted: says why, once. If the reason is lost, only its `first_step`
 * speaks, and names the nodes that are left out. */
void requeue_tell_reason(const char *job, bool first_step);
