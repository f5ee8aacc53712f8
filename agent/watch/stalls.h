/* stalls.h - tasks with a process that is stopped, or stuck in the kernel. */
#pragma once

#include "agent/watch/node.h"
#include "common/base/proc.h"

struct task_view {
    long rank;
    struct proc_list processes; /* empty once it has ended */
    struct proc suspect;        /* the one that has not moved since `since` */
    double since;
};

/* Call it after each reading of `processes`. */
void stalls_follow(struct task_view *view, double now);

/* Adds a finding for the tasks that have been stopped for too long, and one for those that are
 * stuck. Returns whether any other is moving. */
bool stalls_describe(const struct task_view *views, const struct node *node, double now,
                     struct findings *out);
