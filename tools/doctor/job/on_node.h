/* on_node.h - the task that ddp-doctor job runs on each node of the step. It only reads. */
#pragma once

#include <stdbool.h>

/* It prints lines of the form "AGENT_MARK NODE PIECE": one with no piece at once, later the pieces
 * of a seen_node as JSON, and last one whose piece is AGENT_END. The pieces start with AGENT_PIECE,
 * and are short, as srun mixes the longer lines of different tasks. */
#define AGENT_MARK "ddp-doctor-job"
enum { AGENT_PIECE = '+', AGENT_END = '.' };

/* `step` is JOB.STEP. What has not answered after `seconds` is left out. NCCL's status service is
 * asked only with `ras`: it runs inside the user's program, and a question can crash that. */
int on_node_run(const char *step, double seconds, bool ras);
