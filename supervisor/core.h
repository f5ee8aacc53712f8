/* core.h - every decision about a running step, as a pure function.
 *
 * The state and one event give the next state and some actions. It reads no clock, and does no I/O,
 * so a test can play it any order of events. */
#pragma once

#include "common/step/messages.h"

enum node_state {
    NODE_UNHEARD,
    NODE_HEARD,
    NODE_LEFT,      /* its tasks have ended, and its agent with them */
    NODE_UNWATCHED, /* its agent has ended or hangs, and its tasks may be running */
    NODE_SILENT,    /* not even its kernel answers */
};

/* Only EVENT_TIME and EVENT_STEP_ENDED bring actions, so that the others cost the same however many
 * nodes there are. */
enum event_kind {
    EVENT_TIME,
    EVENT_ALARM, /* a task has failed before its node passed the check */
    EVENT_NODE_STATUS,
    EVENT_NODE_LOST,
    EVENT_STEP_ENDED,
};

struct event {
    enum event_kind kind;
    double time;
    struct node_status *status; /* which the core takes over */
    int node;                   /* that is lost */
    enum node_state loss;
    double quiet; /* for how long nothing has come from it */
};

/* Each comes once at most, and they are carried out in this order. */
enum action {
    ACTION_ASK = 1 << 0,          /* every node for its status */
    ACTION_NAME_FAILURE = 1 << 1, /* `first` is final */
    ACTION_SUM_UP = 1 << 2,       /* all tasks have ended, or their grace has */
    ACTION_END_FOR_DEAD = 1 << 3, /* say that the step is ended because of `dead` */
    ACTION_TERMINATE = 1 << 4,    /* SIGTERM for all tasks */
    ACTION_KILL = 1 << 5,         /* cancel the step */
};

struct core_settings {
    const char *host; /* the supervisor's, for messages */
    double grace, kill_wait;
    bool ends_step; /* after a failure and its grace */
    bool restarts;
    bool refuses; /* a launcher that is sure to hang; otherwise it only warns */
};

struct core_node {
    enum node_state state;
    struct node_status status;
    double moving_since;
    bool stalled; /* it was lost since its agent hangs */
    double due;   /* of the finding about its loss; 0 if there is to be none */
};

struct first_failure {
    long rank; /* -1 if there is none */
    const char *node;
    int status; /* as from wait() */
    double time;
    bool of_ddp_run;
};

struct core {
    struct core_settings settings;
    struct step_facts step; /* from the first status; until then there are no nodes */
    struct core_node *nodes;
    double started, noticed; /* the first status came, and the first failure */
    double terminate_time, kill_time;
    unsigned done; /* actions */
    bool told_of_idle_gpus, has_new_launchers;

    /* What it has found. */
    struct first_failure first;
    long failed;
    bool cancelled; /* a signal from outside has ended the tasks, so none failed first */
    bool refused;   /* a launcher */
    bool expired;   /* the grace */
    struct findings findings;
    struct strlist dead; /* nodes that are silent, or have lost a GPU */
};

struct core core_create(struct core_settings settings);
void core_destroy(struct core *core);

/* Whether a status can be of this step. */
bool core_accepts(const struct core *core, const struct node_status *status);

/* Whether a node has yet to leave. Those that were never heard count only with `unheard_too`. */
bool core_awaits_nodes(const struct core *core, bool unheard_too);

/* Returns the actions that are due. */
unsigned core_advance(struct core *core, const struct event *event);
