/* judge.h - decide from what was seen of a step which nodes, links or ranks hold it up. Pure. */
#pragma once

#include "tools/doctor/job/group.h"
#include "tools/doctor/job/visit.h"

/* Starts zeroed, and points into the visit. */
struct judgement {
    struct findings findings;
    struct strlist notes;
    struct rank_group all;
    bool stacks; /* every rank has one, so they can be compared */
};

/* Takes over the visit's findings. */
void judge_step(const struct target *target, struct visit *visit, struct judgement *judgement);

void judgement_clear(struct judgement *judgement);
