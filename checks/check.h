/* check.h - what a level of the check is given, and what it leaves behind. */
#pragma once

#include "common/findings/report.h"

#include <stdlib.h>

enum check_level {
    LEVEL_ROLL_CALL, /* the head's own; the others run after it */
#define LEVEL(id, ...) LEVEL_##id,
#include "checks/levels.def"
#undef LEVEL
    LEVEL_COUNT
};

enum check_need { NEEDS_NOTHING, NEEDS_NETWORK, NEEDS_GPUS, NEEDS_COUNT };

/* A node or a GPU that the levels with this need should have covered, and cannot. */
struct gap {
    enum check_need need;
    enum finding_id warning; /* which has the cure */
    const char *node, *gpu;  /* `gpu` is NULL for the whole node */
    const char *reason;
};

/* What the levels left out. Starts zeroed. The masks have a bit for each level. */
struct coverage {
    struct gap *gaps;
    size_t gap_count;
    unsigned needless; /* the step has nothing for it to test */
    unsigned held_up;  /* skipped somewhere, for a reason that is not the level's own */
};

/* Copies `gap.reason`, and borrows the names. */
static inline void coverage_add_gap(struct coverage *coverage, struct gap gap)
{
    gap.reason = must_strdup(gap.reason);
    coverage->gaps = must_grow(coverage->gaps, coverage->gap_count, sizeof(*coverage->gaps));
    coverage->gaps[coverage->gap_count++] = gap;
}

static inline void coverage_clear(struct coverage *coverage)
{
    for (size_t i = 0; i < coverage->gap_count; i++)
        free((void *)coverage->gaps[i].reason);
    free(coverage->gaps);
    *coverage = (struct coverage){0};
}

struct check {
    /* Why the step cannot serve the levels with that need; NULL if it can. */
    const char *lacking[NEEDS_COUNT];
    const struct host_level *network; /* see host/level.h */
    const struct gpu_levels *gpus;    /* see gpu/levels.h */
    /* The node that gives the orders. If it is set, the check goes on without a bad node. */
    const char *head;
    struct findings *findings;
    struct report_software *software; /* the GPU levels fill it in, with new strings */
    struct coverage coverage;
    bool before_script;
    /* of the whole job, which has yet to say which NCCL it uses */ /* the caller clears it */

    /* For the level at hand. */
    struct check_result *result;
    struct gpu_run *gpu_run; /* what the GPU levels share */
    bool helper_lost;        /* which has been reported already */
};

/* A level appends findings, and may set its result's rates, or a reason if it left something out.
 * Its time and its status follow from that. A reason makes the step "partly checked", unless the
 * level also marks itself as needless. */
#define LEVEL(id, name, need, function) void function(struct check *check);
#include "checks/levels.def"
#undef LEVEL
