/* node.h - what an agent knows of its node while the program runs. Fixed before it starts to look.
 */
#pragma once

#include "agent/protocol/messages.h"
#include "common/launch/request.h"

struct watched_task {
    long rank;
    pid_t pid;
};

struct node {
    struct request request; /* of the node's first task */
    struct watch_plan plan;
    struct watched_task *tasks; /* by local id */
    size_t task_count;
    struct strlist gpus; /* PCI addresses */
    long gpu_count;      /* also those whose address is not known */
    int notes;           /* see mailbox.h; open before any task is let go */
    const char *name;
    const char *noun; /* "rank", or "task" where a task may start ranks itself */
    double started;   /* on clock_awake() */
};
