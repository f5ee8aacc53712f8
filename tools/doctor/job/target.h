/* target.h - the running step that the user means, as Slurm's controller knows it. */
#pragma once

#include "common/base/strlist.h"

/* The name of the steps that ddp-doctor job starts. */
#define OWN_STEP_NAME "ddp-doctor"

struct target {
    char job[24];           /* its plain number, also in an array */
    long leader, het_group; /* how srun calls it; the latter is -1 unless it is a component */
    char step[24], name[64];
    long tasks;
    long gpus;            /* that the job has on every one of its nodes */
    struct strlist nodes; /* the step's */
    struct strlist down;  /* those of them that Slurm has lost */
    struct strlist steps; /* all that could have been meant, as JOB.STEP */
};

/* `wanted` is JOB[.STEP]; without a step, it takes the one with the most nodes and tasks. Returns
 * 0, or the status of a refusal that it has printed. The caller clears the target either way. */
int target_find(const char *wanted, double deadline, struct target *target);

void target_clear(struct target *target);
