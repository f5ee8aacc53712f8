/* memo.h - a node's note of the checks that its job has passed, for the job's later steps. */
#ifndef DDP_PREFLIGHT_LEADER_MEMO_H
#define DDP_PREFLIGHT_LEADER_MEMO_H

#include "preflight/task/task.h"

#include <jansson.h>

enum { MEMO_LIFE_SECONDS = 600 };

/* What was stored less than MEMO_LIFE_SECONDS before `now` by a step with the same nodes, GPUs and
 * NCCL settings; or NULL, as always with --ddp-check=full. */
json_t *memo_load(const struct task *task, double now);

void memo_store(const struct task *task, const json_t *content, double now);

/* Drops all of the job's notes on this node. */
void memo_forget(const struct task *task);

#endif
