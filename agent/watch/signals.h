/* signals.h - the signals that Slurm sends the step, and those that the agent sends its tasks. */
#pragma once

#include "agent/watch/endings.h"
#include "common/base/proc.h"

/* From now on no signal ends the agent that can be caught: they are meant for the program. */
void signals_listen(const struct node *node);

/* Whether the tasks' parent has sent a signal that asks them to end. One that only warns, such as
 * SIGUSR1, counts for two minutes. */
bool signals_ask_to_end(double now);

/* Starts zeroed. */
struct termination {
    int sent;                   /* the last signal */
    struct proc_list processes; /* that have had one; some may have lost their parent since */
};

/* Sends SIGTERM or SIGKILL to all that the tasks have started. Each is sent once, in that order. */
void signals_end_tasks(struct termination *termination, const struct endings *endings, int number);
