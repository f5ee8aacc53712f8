/* events.h - the leader's state, and the loop that keeps its connections going. */
#pragma once

#include "agent/node/master_test.h"
#include "agent/node/memo.h"
#include "agent/node/tasks.h"
#include "common/base/worker.h"

struct leader {
    const struct task *task;
    struct hub *hub;
    struct event_loop loop; /* runs leader_pump(), for waiting on a worker */
    struct dialer *dialer;  /* NULL on rank 0's node */
    int data_port;
    bool hostnet_is_busy; /* with an order whose worker was left behind */

    struct connection *head; /* NULL until it is open, and after it is lost */
    char head_name[256];
    struct message order; /* what the head wants next, if that takes time */

    struct local_tasks *tasks;
    long reported; /* how many were present when the head was last told */
    double next_report;

    struct memo memo; /* of an earlier step; its list may be replaced by this step's */
    struct inventory inventory;
    bool inventory_taken, inventory_sent;
    struct own_route route;
    bool planned, finished;
    struct findings head_failure; /* why the head was given up */
    bool expects_failure, head_lost;
    enum connection_end head_end;
    int status;
    struct watch_plan watch;
    char head_address[NET_TEXT_SIZE]; /* "" on rank 0's node */
};

void leader_open(struct leader *leader, const struct task *task, struct local_tasks *tasks,
                 int head_channel);

/* Handles one event, or none by the deadline. False once the leader's work is over. */
bool leader_pump(struct leader *leader, double deadline);

/* Has a task's probe list its GPUs, unless it was asked before. */
void leader_ask_for_list(struct leader *leader, long local_id);

/* Gives each task the plan, with its own binding. */
void leader_pass_on_plan(struct leader *leader, struct plan plan);

/* Returns once the probes and PMIx are gone. */
void leader_close(struct leader *leader);
