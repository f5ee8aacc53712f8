/* tasks.h - the node's tasks while they wait for the verdict: their requests, and the replies. */
#pragma once

#include "agent/node/relay.h"
#include "agent/protocol/messages.h"
#include "agent/task/task.h"
#include "common/base/text.h"
#include "common/base/worker.h"

struct local_task {
    int link;          /* 0 until the task has come, and -1 once it is closed */
    struct text input; /* its request so far */
    struct task *task; /* NULL until that is whole; the task is then present */
    bool planned;
    bool lost, loss_reported; /* it has gone without its verdict */
    bool ended;               /* says its parent */

    struct relay *relay;
    bool asked_for_list, listed;
    struct gpu_listing list;
};

struct local_tasks {
    struct local_task items[REQUEST_MAX_LOCAL_TASKS]; /* by local id */
    long known;                                       /* one more than the highest id so far */
    long present;
    int fd; /* readable when tasks_serve() has something to do */
    bool parent_gone;
    bool blamed;            /* their node is, by the check */
    const char *standing;   /* "joined" or "failing", for those that come later; or NULL */
    struct event_loop loop; /* runs tasks_serve(), for waiting on a worker */
    double next_beat;
};

void tasks_open(struct local_tasks *tasks);

/* Takes in what has come, and sends the heartbeats that are due. It never waits. */
void tasks_serve(struct local_tasks *tasks);

/* Whether any of the node's `count` tasks has neither had its verdict nor ended. */
bool tasks_await_verdict(const struct local_tasks *tasks, long count);

/* Tells all tasks, also those that are still to come, a record of reply.h. */
void tasks_announce(struct local_tasks *tasks, const char *standing);

/* Turns the plan into that task's variables, CPUs and memory node. */
void tasks_send_plan(struct local_task *local, const struct plan *plan);

/* Lets each task that is present go. One that may run and has no plan gets the best guess. */
void tasks_release(struct local_tasks *tasks, int status);
