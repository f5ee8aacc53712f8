/* memo.h - a node's note of the checks that its job has passed, for the job's later steps. */
#pragma once

#include "agent/protocol/messages.h"
#include "agent/task/task.h"
#include "gpu/listing.h"

enum { MEMO_LIFE_SECONDS = 600 };

struct memo {
    struct passed_check check;
    struct gpu_listing list; /* which spares a later step the start of the driver */
    bool listed;
    long fingerprint; /* memo_store() sets these two */
    double time;
};

extern const struct wire_type memo_type;

/* Loads what was stored less than MEMO_LIFE_SECONDS before `now` by a step with the same nodes,
 * GPUs and NCCL settings. Leaves `memo` zeroed otherwise, as always with --ddp-check=full, and in
 * a step that is attached from outside the job. */
void memo_load(const struct task *task, double now, struct memo *memo);

void memo_store(const struct task *task, const struct memo *memo, double now);

/* Drops all of the job's notes on this node. */
void memo_forget(const struct task *task);
