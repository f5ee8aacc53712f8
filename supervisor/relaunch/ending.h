/* ending.h - what follows the end of a step. Pure functions. */
#pragma once

#include "common/base/options.h"

enum launch_result {
    LAUNCH_UNHEARD, /* no verdict came, so the program did not start */
    LAUNCH_STOPPED, /* by the check */
    LAUNCH_UNCHECKED,
    LAUNCH_PASSED,
};

struct ending {
    /* What srun and the evidence tell. */
    int status; /* Slurm's */
    enum launch_result launch;
    int first_failure;        /* its status, if the agent saw one */
    bool ended_for_fault;     /* by the agent */
    bool only_slurm_knows;    /* no agent, and Slurm ends the other tasks when one fails */
    long seconds, time_limit; /* of the step; the limit is 0 if it has none of its own */
    /* The options. */
    bool asked, has_spares;
    long restarts;
    enum postmortem_mode postmortem;
    /* What slurmctld tells. */
    bool job_runs; /* and is not being preempted */
    bool batch, node_lost;
};

enum sequel {
    SEQUEL_NONE,
    SEQUEL_REPLACE,      /* those whom the verdict blames */
    SEQUEL_SEEK_DEAD,    /* nodes, and replace them */
    SEQUEL_REPEAT_CHECK, /* since its verdict was lost, and replace those whom it blames */
    SEQUEL_POSTMORTEM,
};

enum sequel ending_decide(const struct ending *ending);

/* In seconds, from any form of --time; 0 for NULL or none. */
long ending_time_limit(const char *text);
