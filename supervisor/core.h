/* core.h - every decision about a running step, as a pure function.
 *
 * The state and one event give the next state and some actions. It reads no clock, and does no I/O,
 * so a test can play it any order of events. */
#pragma once

#include "common/step/messages.h"
#include "supervisor/progress.h"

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
    EVENT_CHECK_FAILED,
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

/* Each but the last comes once at most, and they are carried out in this order. */
enum action {
    ACTION_ASK = 1 << 0,             /* every node for its status */
    ACTION_NAME_FAILURE = 1 << 1,    /* `first` is final */
    ACTION_SUM_UP = 1 << 2,          /* all tasks have ended, or their grace has */
    ACTION_ANNOUNCE_END = 1 << 3,    /* say that the step is ended, for `reason` */
    ACTION_TERMINATE = 1 << 4,       /* have the agents send their tasks SIGTERM */
    ACTION_KILL = 1 << 5,            /* and SIGKILL */
    ACTION_SLURM_TERMINATE = 1 << 6, /* SIGTERM through Slurm, where agents cannot serve */
    ACTION_SLURM_CANCEL = 1 << 7,
    ACTION_LEAVE = 1 << 8,    /* srun is waiting for a node that is dead: go on without it */
    ACTION_QUESTION = 1 << 9, /* send every node the question of `progress` */
};

struct core_settings {
    const char *host; /* the supervisor's, for messages */
    double grace, kill_wait;
    bool ends_step; /* after a failure and its grace */
    bool restarts;  /* the step may start again */
    bool recovers;  /* so it may after a failed check, on a spare */
    struct fence fence;
    double slurm_wait;    /* from a failure until Slurm itself ends the step; -1 if it does not */
    bool ends_for_gpu;    /* one that is lost, even in the last attempt */
    bool refuses;         /* a launcher that is sure to hang; otherwise it only warns */
    double longest_grace; /* while ranks still work */
    double hang;          /* --ddp-hang, or 0 */
    const char *job;
};

struct core_node {
    enum node_state state;
    struct node_status status;
    struct node_sight sight; /* the latest */
    struct clock_offset offset;
    double moving_since;
    double last_heard;  /* if it is silent */
    double interrupted; /* since when its tasks are being ended from outside; or 0 */
    bool stalled;       /* it was lost since its agent hangs */
    double due;         /* of the finding about its loss; 0 if there is to be none */
};

struct first_failure {
    long rank; /* -1 if there is none */
    const char *node;
    int status; /* as from wait() */
    double time;
    bool of_ddp_run;
    bool signalled; /* it came after a signal to the whole step */
};

struct core {
    struct core_settings settings;
    struct step_facts step; /* from the first status; until then there are no nodes */
    struct core_node *nodes;
    double started, noticed; /* the first status came, and the first failure */
    double terminate_time, kill_time, leave_time;
    unsigned done; /* actions */
    bool told_of_idle_gpus, has_new_launchers;

    /* What it has found. */
    struct first_failure first;
    long failed;
    bool cancelled; /* a signal from outside has ended the tasks, so none failed first */
    bool refused;   /* a launcher */
    bool expired;   /* the grace */
    double grace;   /* as long as it has been */
    struct progress progress;
    enum end_reason reason;
    char without[64]; /* for REASON_ASKED */
    struct findings findings;
    struct strlist dead; /* the nodes for which it ends the step: silent, or with a lost GPU */
    bool unanimous;
};

struct core core_create(struct core_settings settings);
void core_destroy(struct core *core);

/* Whether a status can be of this step. */
bool core_accepts(const struct core *core, const struct node_status *status);

/* Whether a node has yet to leave. Those that were never heard count only with `unheard_too`. */
bool core_awaits_nodes(const struct core *core, bool unheard_too);

/* Returns the actions that are due. */
unsigned core_advance(struct core *core, const struct event *event);

/* What is known for a restart, once srun has ended with `status`. It sets all but the verdict and
 * the cause, and borrows from the core all but `silent`, and the array in `hardware`. */
void core_give_evidence(const struct core *core, int status, double now,
                        struct step_evidence *evidence);
