/* observer.h - read the arguments and variables of the processes that the tasks really start. */
#pragma once

#include "agent/watch/stalls.h"
#include "common/base/worker.h"

/* Starts zeroed, but for the first. */
struct observer {
    const struct node *node;
    struct worker *worker;  /* a reading can wait for a process that is stuck */
    struct proc_list known; /* those that have been read, as they were then */
    struct proc *launchers; /* by local id: the process that `status` tells of */
    bool warned;
};

/* Takes in the last reading. With `views`, starts one of the processes that are new there. True if
 * that has changed the launchers or the events of `status`. */
bool observer_look(struct observer *observer, const struct task_view *views,
                   struct node_status *status);
