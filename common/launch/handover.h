/* handover.h - what srun tells slurmstepd, through the step's environment.
 *
 * The names start with SLURM_, so they pass --export=NONE. slurmstepd removes them before any task
 * exists. A user can forge them, so they steer only what is done as that user. */
#pragma once

#define HANDOVER_PREFIX "SLURM_DDP__"
#define HANDOVER_KEY HANDOVER_PREFIX "KEY"
#define HANDOVER_SUPERVISOR HANDOVER_PREFIX "SUPERVISOR" /* its port */
#define HANDOVER_TOKEN HANDOVER_PREFIX "TOKEN"           /* for its alarm */
#define HANDOVER_FACTS HANDOVER_PREFIX "FACTS"           /* enum step_fact, in decimal */
#define HANDOVER_ADDED HANDOVER_PREFIX "ADDED"     /* the variables that the plugin set in srun */
#define HANDOVER_KEPT HANDOVER_PREFIX "KEPT"       /* the user's own PMIx settings */
#define HANDOVER_OPTION HANDOVER_PREFIX "OPTION%d" /* by enum option_id */

/* The one variable that a PMIx server adds under another name than its own. */
#define PMIX_FABRIC_KEY "OMPI_MCA_orte_precondition_transports"

/* Where Slurm's PMIx plugin makes a folder for the step. */
#define PMIX_FOLDER_VARIABLE "SLURM_PMIX_TMPDIR"

enum step_fact {
    FACT_PMIX = 1 << 0,
    FACT_PMIX_IS_OURS = 1 << 1, /* so the program must not see it */
    FACT_GPUS_OPENED = 1 << 2,  /* every task may open all of the step's GPUs */
    FACT_FREE_GPUS = 1 << 3,
    FACT_FIXED_CPUS = 1 << 4,
    FACT_KILL_ON_BAD_EXIT = 1 << 5,
    FACT_KILL_IS_OURS = 1 << 6, /* the plugin has set --kill-on-bad-exit */
    FACT_INHERITED = 1 << 7, /* a job of several tasks asked for --ddp=on, and this srun did not */
    FACT_BY_DEFAULT = 1 << 8,
    FACT_INSIDE_JOB = 1 << 9, /* so other steps may follow */
    FACT_ATTACHED = 1 << 10,  /* srun did not run in the job's script or shell */
    FACT_DEBUGGED = 1 << 11,
    FACT_SUPERVISOR_ENDS = 1 << 12, /* the step, after a failure and its grace */
};
