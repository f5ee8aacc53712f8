/* coverage.h - what a step wanted checked, against what ran. Pure functions. */
#pragma once

#include "checks/check.h"
#include "common/base/options.h"

struct coverage_node {
    const char *name;
    bool listening; /* it has a port for the host level */
    bool granted;   /* Slurm has given the step GPUs there */
    bool foreign;   /* its GPUs are another vendor's */
    size_t gpus;    /* that its probes can be asked to check */
};

struct coverage_step {
    enum check_mode mode;
    const struct coverage_node *nodes;
    size_t node_count;
    const char *sharing; /* how Slurm shares the GPUs with other steps; NULL if it does not */
    bool unspoken;       /* no warnings: the caller shows each level's status itself */
};

/* Zeroed, it is that of a step whose levels never began. */
struct checked_scope {
    bool complete;              /* every wanted level ran, on every node and GPU: "ok" */
    enum check_level shortfall; /* the first that did not, or else LEVEL_ROLL_CALL */
    bool doubts_hardware;       /* so no earlier check may be reused either */
    unsigned reusable;          /* a bit for each level that a later step may take over */
};

/* Before the levels: says why the step cannot serve a need, and notes what is not wanted and the
 * gaps that are known already. */
void coverage_open(const struct coverage_step *step, const char *lacking[NEEDS_COUNT],
                   struct coverage *coverage);

/* After them: admits that the program's libraries were not seen, if it starts a container through
 * that `runtime`, which may be NULL. */
void coverage_note_runtime(const char *runtime, struct check_result results[LEVEL_COUNT],
                           struct findings *findings);

/* Last: appends a warning for each gap that no finding explains yet. */
struct checked_scope coverage_settle(const struct coverage_step *step,
                                     const struct coverage *coverage,
                                     const struct check_result results[LEVEL_COUNT],
                                     struct findings *findings);
