/* tasks.h - which of the node's tasks have ended, how, and in which order. */
#pragma once

#include "agent/watch/node.h"
#include "common/launch/watcher_inbox.h"
#include "common/net/hub.h"

struct task_end {
    int pidfd;  /* -1 once it has ended, or if the kernel has none */
    bool ended; /* its parent may not have seen that yet */
    int status; /* as from wait(); 0 until it is known */
    double time;
};

struct tasks {
    const struct node *node;
    struct hub *hub;
    struct task_end *ends; /* by local id */
    size_t ended;
    int inner_fd; /* the watcher's inbox */
    struct inner_failure inner;
    double inner_time;
    double changed; /* when the last ended, or was noted */
    bool held;      /* the parent withholds a failure from srun */
    bool passed;    /* or has not withheld one */
    bool done;      /* the parent has noted the last task, or is gone */
};

/* The hub's events for them have that tag. */
void tasks_open(struct tasks *tasks, const struct node *node, struct hub *hub, int tag);

/* Takes in what has happened. True if there is news. */
bool tasks_update(struct tasks *tasks, double now);

void tasks_describe(const struct tasks *tasks, double now, struct news *news);
