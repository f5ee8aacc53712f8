/* judge.h - decide from what was seen of a step which nodes, links or ranks hold it up. Pure. */
#pragma once

#include "supervisor/detectors/scene.h"
#include "tools/doctor/job/visit.h"

/* Starts zeroed, and points into the visit. */
struct judgement {
    struct findings findings;
    struct strlist notes;
    struct scene scene;
    struct node_sight ended; /* the tasks that no node has */
};

/* Only the extremes are held against each other. */
enum use { USE_UNKNOWN, USE_IDLE, USE_SOME, USE_BUSY };
enum use rank_use(const struct seen_rank *rank, bool gpu);

/* A new string, such as "95-100%"; "-" if it is unknown. */
NEVER_NULL char *group_use(const struct rank_group *group, bool gpu);

/* Takes over the visit's findings. */
void judge_step(const struct target *target, struct visit *visit, struct judgement *judgement);

void judgement_clear(struct judgement *judgement);
