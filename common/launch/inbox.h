/* inbox.h - the socket on which a node's agent hears of its tasks.
 *
 * The tasks' parent, slurmstepd or ddp-keeper, opens it before it forks them, and later tells of
 * each one's end. The agent's end of the socket waits in the socket itself, so exactly one task
 * gets it, and that one starts the agent. If the agent dies, sending fails and nothing else
 * happens.
 *
 * No call here waits or allocates, so root may make them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum inbox_kind {
    INBOX_TASK_HERE,  /* with the task's link; from the node's first task, with its stderr too */
    INBOX_TASK_ENDED, /* from the parent */
};

struct inbox_note {
    int32_t kind, local_id;
    int32_t status; /* as from wait() */
};

/* For the parent. Returns -1 on failure. The socket closes on exec. */
int inbox_open(void);

void inbox_tell_end(int inbox, int local_id, int status);

/* Whether the agent has called inbox_mark_passed(). */
bool inbox_has_passed(int inbox);

/* Whether it has called inbox_mark_blamed(). */
bool inbox_is_blamed(int inbox);

/* For a task. Returns the agent's end if this task is to start it, and otherwise -1. */
int inbox_claim(int inbox);

/* For the agent, once the program may start. If it is stopped later, the parent's exit continues
 * it, so that it does not outlive the step. */
void inbox_mark_passed(int agents_end);

/* For the agent, never before the call above: a finding speaks against this node. */
void inbox_mark_blamed(int agents_end);
