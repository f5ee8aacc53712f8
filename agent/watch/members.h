/* members.h - the processes of the node's tasks, and which rank each belongs to. */
#pragma once

#include "agent/watch/stalls.h"
#include "agent/watch/taps.h"
#include "common/base/worker.h"

/* What a process was told of its place. */
struct identity {
    pid_t pid;
    long rank, world_size; /* -1 if it has none */
    bool elastic;          /* a worker of torchrun's */
    bool python;
    bool known;
};

struct member {
    struct proc proc;
    size_t task; /* its local id */
    long worker; /* its rank, if a launcher has started it or its ancestor; otherwise -1 */
    struct identity identity;
    struct worker *reading; /* of that */
    struct tap tap;         /* only until a rank takes it over */
    ino_t tap_file;

    /* As at the last measurement. */
    struct proc before;
    struct proc_work work;
};

/* Starts zeroed. */
struct members {
    struct member *items; /* task by task, and a parent before its children */
    size_t count;
};

/* Makes them those of the views. It waits a few milliseconds at most. */
void members_update(struct members *members, const struct task_view *views, size_t task_count);

void members_clear(struct members *members);
