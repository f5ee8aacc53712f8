/* recovery.h - the variables by which the plugin, the relauncher and the agent work together.
 *
 * srun and ddp-relaunch exec each other in turn, so the environment is all that they share. */
#pragma once

/* In a job with spares, for its script, shell and tasks: "JOB WORKING SPARES STORE". The host
 * lists are as when the job began. STORE leads through /proc to a file in memory, which the script
 * or salloc holds. */
#define JOB_STORE_NAME "ddp-job-%ld"
#define JOB_NODES_VARIABLE "SLURM_DDP_JOB_NODES"
/* The job's bad nodes as they were when a step began, for an srun that its tasks start. */
#define BAD_NODES_VARIABLE "SLURM_DDP_BAD_NODES"

/* For the tasks of the check that comes before such a job's script. */
#define BEFORE_SCRIPT_VARIABLE "SLURM_DDP_BEFORE_SCRIPT"

/* For a step's tasks. */
#define RESTART_COUNT_VARIABLE "DDP_RESTART_COUNT"
#define EARLIER_STEP_VARIABLE "DDP_EARLIER_STEP" /* the step that this one starts again */

/* The rest reaches no task. */
#define RELAUNCH_PREFIX "SLURM_DDP__RELAUNCH_"

/* From srun. The step's options and key come under their names of handover.h. */
#define RELAUNCH_SRUN RELAUNCH_PREFIX "SRUN"     /* its path */
#define RELAUNCH_STATUS RELAUNCH_PREFIX "STATUS" /* absent if it has yet to start the step */
#define RELAUNCH_JOB RELAUNCH_PREFIX "JOB"
#define RELAUNCH_STEP RELAUNCH_PREFIX "STEP"
#define RELAUNCH_EVIDENCE \
    RELAUNCH_PREFIX "EVIDENCE" /* a descriptor; absent if Slurm made no step */
#define RELAUNCH_INPUT_LOST RELAUNCH_PREFIX "INPUT_LOST" /* stdin cannot be read again */

/* From srun to the next: a descriptor with what has been read of stdin. */
#define RELAUNCH_INPUT RELAUNCH_PREFIX "INPUT"

/* To srun, which hands them back. */
#define RELAUNCH_HISTORY RELAUNCH_PREFIX "HISTORY" /* see supervisor/decision.h */
#define RELAUNCH_FINAL RELAUNCH_PREFIX "FINAL"     /* no restart is left */
#define RELAUNCH_NODES RELAUNCH_PREFIX "NODES"     /* that the step may use; "" if the user says */
#define RELAUNCH_STARTS RELAUNCH_PREFIX "STARTS"   /* of the program, so far */
#define RELAUNCH_EARLIER RELAUNCH_PREFIX "EARLIER"
#define RELAUNCH_LAST RELAUNCH_PREFIX "LAST" /* no spare can help, so --ddp-on-fail applies */
#define RELAUNCH_TURN RELAUNCH_PREFIX "TURN" /* a descriptor to unlock once the step exists */

/* As the only argument: check the job's nodes, and print those that its script is to see. */
#define RELAUNCH_BEFORE_SCRIPT "--before-script"

/* To srun for a step that only checks: a descriptor, to which its supervisor writes the verdict. */
#define RELAUNCH_CHECK RELAUNCH_PREFIX "CHECK"
