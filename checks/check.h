/* check.h - what a level of the check is given, and what it leaves behind. */
#ifndef DDP_CHECKS_CHECK_H
#define DDP_CHECKS_CHECK_H

#include "findings/report.h"

enum check_level {
    LEVEL_ROLL_CALL, /* the head's own; the others run once it has passed */
#define LEVEL(id, ...) LEVEL_##id,
#include "checks/levels.def"
#undef LEVEL
    LEVEL_COUNT
};

enum check_need { NEEDS_NOTHING, NEEDS_NETWORK, NEEDS_GPUS, NEEDS_COUNT };

struct check {
    /* Why the step cannot serve the levels with that need; NULL if it can. */
    const char *lacking[NEEDS_COUNT];
    const struct host_level *network; /* see host/level.h */
    const struct gpu_levels *gpus;    /* see gpu/levels.h */
    struct findings *findings;
    struct report_software *software; /* the GPU levels fill it in, with new strings */

    /* For the level at hand. */
    struct check_result *result;
    struct gpu_run *gpu_run; /* what the GPU levels share */
    bool helper_lost;        /* which has been reported already */
};

/* A level appends findings, and may set its result's rates, or a reason if it left something out.
 * Its time and its status follow from that. */
#define LEVEL(id, name, need, function) void function(struct check *check);
#include "checks/levels.def"
#undef LEVEL

#endif
