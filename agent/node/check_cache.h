/* check_cache.h - a node's note of the checks that its job has passed, for the job's later steps.
 */
#pragma once

#include "agent/protocol/messages.h"
#include "agent/task/task.h"
#include "gpu/listing.h"

enum { CHECK_CACHE_LIFE_SECONDS = 600 };

struct check_cache {
    struct passed_check check;
    struct gpu_listing list; /* which spares a later step the start of the driver */
    bool listed;
    long fingerprint; /* check_cache_store() sets these two */
    double time;
};

extern const struct wire_type check_cache_type;

/* Loads what was stored less than CHECK_CACHE_LIFE_SECONDS before `now` by a step with the same
 * nodes, GPUs and NCCL settings. Leaves `check cache` zeroed otherwise, as always with
 * --ddp-check=full, and in a step that is attached from outside the job. */
void check_cache_load(const struct task *task, double now, struct check_cache *check_cache);

void check_cache_store(const struct task *task, const struct check_cache *check_cache, double now);

/* Drops all of the job's notes on this node. */
void check_cache_forget(const struct task *task);
