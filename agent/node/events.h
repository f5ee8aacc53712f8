/* events.h - the agent's state, and the loop that keeps its connections going. */
#pragma once

#include "agent/node/check_cache.h"
#include "agent/node/master_test.h"
#include "agent/node/tasks.h"
#include "common/base/worker.h"

struct agent {
    const struct task *task;
    struct hub *hub;
    struct event_loop loop; /* runs agent_pump(), for waiting on a worker */
    struct dialer *dialer;  /* NULL on rank 0's node */
    int data_port;
    bool hostnet_is_busy; /* with an order whose worker was left behind */

    struct connection *coordinator; /* NULL until it is open, and after it is lost */
    char coordinator_name[256];
    struct message order; /* what the coordinator wants next, if that takes time */

    struct local_tasks *tasks;
    long reported; /* how many were present when the coordinator was last told */
    double next_report;

    struct check_cache
        check_cache; /* of an earlier step; its list may be replaced by this step's */
    struct inventory inventory;
    bool inventory_taken, inventory_sent;
    struct own_route route;
    bool planned, finished;
    struct findings coordinator_failure; /* why the coordinator was given up */
    bool expects_failure, coordinator_lost;
    enum connection_end coordinator_end;
    int status;
    struct watch_plan watch;
    char coordinator_address[NET_TEXT_SIZE]; /* "" on rank 0's node */
};

void agent_open(struct agent *agent, const struct task *task, struct local_tasks *tasks,
                int coordinator_channel);

/* Handles one event, or none by the deadline. False once the agent's work is over. */
bool agent_pump(struct agent *agent, double deadline);

/* Has a task's probe list its GPUs, unless it was asked before. */
void agent_ask_for_list(struct agent *agent, long local_id);

/* Gives each task the plan, with its own binding. */
void agent_pass_on_plan(struct agent *agent, struct plan plan);

/* Returns once the probes and PMIx are gone. */
void agent_close(struct agent *agent);
