/* job.h - work that can block for ever, on a thread that can be left behind. */
#ifndef DDP_WIRE_JOB_H
#define DDP_WIRE_JOB_H

#include <jansson.h>
#include <stdbool.h>

struct job;

/* The job owns `input`. `context` must last as long as the process. */
typedef json_t *job_fn(void *context, const json_t *input);
struct job *job_start(job_fn *work, void *context, json_t *input);

/* Readable once the job is done. */
int job_fd(const struct job *job);
bool job_done(const struct job *job);

/* Gives up the job. Returns its result, or NULL if it is still running. */
json_t *job_finish(struct job *job);

#endif
