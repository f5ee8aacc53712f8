/* verdict.h - how a check turned out, and what follows from it. */
#pragma once

#include "agent/task/task.h"
#include "checks/check.h"

/* Lives until the process ends, since a worker that is stuck on the report may still read it. */
struct verdict {
    struct check_result checks[LEVEL_COUNT];
    struct report report; /* its findings and details; verdict_report() adds the rest */
    bool complete;        /* every wanted level ran */
};

/* Blames the node for a task that has died, or with a `rank` of -1 for its agent. A task kills an
 * agent that has stopped, so the two look alike. */
void verdict_raise_loss(struct findings *findings, const char *node, long rank);

/* The task's exit status under its policy; 0 lets the program run. */
int verdict_status(const struct task *task, const struct verdict *verdict);

/* Decides which nodes are excluded. It comes once, before the calls below. */
void verdict_settle(const struct task *task, struct verdict *verdict);

/* Prints the findings, and passes them on to the node's log. */
void verdict_announce(const struct task *task, const struct verdict *verdict);

/* Completes the report, which borrows from the task. */
const struct report *verdict_report(const struct task *task, struct verdict *verdict);

/* Writes the report if the task wants one; a failure is only a warning. It can block for a
 * while. */
void verdict_save(const struct task *task, struct verdict *verdict);

/* Ends tasks that cannot hear the verdict. With PMIx, srun then exits with status 75. */
void verdict_end_step(const struct task *task);

/* Tells srun, requeues the job if the policy says so, and ends a step that a spare waits for. It
 * can block for a while. */
void verdict_follow_up(const struct task *task, const struct verdict *verdict);

/* For an agent that has lost rank 0, or never found it, and holds one finding that says so. Many
 * may be in that state, so each waits `delay` seconds and then its turn: whoever speaks first ends
 * the step, and with it the others. Turn 0 is the first. It blocks. */
void verdict_alone(const struct task *task, struct verdict *verdict, double delay, int turn);

/* The turn of the agent on that node. */
int verdict_turn(long node);
