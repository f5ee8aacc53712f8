/* messages.h - what a step's agents and its supervisor say to each other.
 *
 * Whoever gives the check's verdict sends it on a connection of its own. After a check that has
 * passed, each agent keeps one connection, and sends its node's status whenever that changes. A
 * status holds the whole state, so a connection that is made anew needs nothing from the old one.
 */
#pragma once

#include "common/findings/report.h"
#include "common/launch/request.h"
#include "common/net/hub.h"
#include "common/step/launcher_rules.h"
#include "common/step/sight.h"

enum {
    WATCH_SILENT_SECONDS = 30,
    WATCH_STOPPED_SECONDS = 30,
    WATCH_STUCK_SECONDS = 120,
    WATCH_IDLE_SECONDS = 120,
    WATCH_LOOK_SECONDS = 5, /* between looks at the tasks, and between heartbeats */
};

/* With restarts, a node that is cut off ends its own tasks, and the restart waits for that. Each
 * side counts from its own last contact, and the agent's may be a heartbeat later. In seconds. */
struct fence {
    double beat;
    double silence;            /* after which the supervisor tells of the node */
    double redial;             /* the agent's, since TCP's own retries soon come minutes apart */
    double own_term, own_kill; /* the agent signals its tasks */
    double end;                /* the supervisor ends the step */
    double kill_wait;          /* the others then have this long */
    double passed;             /* the node's tasks are gone */
};

struct fence fence_of(const struct options *options);

/* Between an agent's looks at its tasks, under that --ddp-hang. */
double watch_look_seconds(double hang);

struct step_verdict {
    bool given;
    int status;         /* with 0 the program starts */
    const char *blamed; /* host lists: the culprits, and all of the step's nodes */
    const char *nodes;
    bool checked, complete, gpus;
    struct findings findings; /* the first few errors */
};

/* The same on every node. */
struct step_facts {
    long node_count, task_count;
    bool ranks;            /* each task is a rank */
    bool judges_launchers; /* the check has not, since the task's own command is none */
    struct launch_facts launch;
    long blocked_port; /* of rank 0's node, as the check has found; or 0 */
};

/* The outermost that a task runs. */
struct seen_launcher {
    int task; /* its local id */
    struct launcher told;
    enum endpoint_state endpoint;
};

struct failure {
    long rank;       /* -1 if there is none */
    int status;      /* as from wait() */
    double age;      /* in seconds, since the nodes' clocks may differ */
    bool of_ddp_run; /* a task has started this rank, and has named it */
};

struct node_status {
    int node;
    const char *name;
    struct step_facts step;
    const char *report; /* its path, from rank 0's node; otherwise "" */
    bool wants_outcome; /* in any case, for a second report */
    long gpus, cpus;
    int running, ended; /* tasks */
    struct failure first;
    int failed, alike; /* the latter with the status of the first */
    bool answered;     /* it has heard the supervisor's question */
    bool leaving;
    bool signalled; /* by Slurm, which has sent that signal to the whole step */
    bool fenced;    /* it is ending its tasks, as it was cut off */

    /* These count only against a contrast, and are repeated while they last. */
    struct findings stalls;    /* that some rank is `moving` */
    struct findings idle_gpus; /* that some node `uses_gpus` */
    bool moving, uses_gpus;

    enum pulse pulse;
    struct node_sight sight; /* only in answer to a question, and when its tasks have ended */
    bool restart;            /* the user asks for one */
    char without[64];        /* that node, or "" */

    struct seen_launcher *launchers;
    size_t launcher_count;

    struct findings events; /* each is sent once */
    bool lost_gpu;
};

/* One of the two parts is set. */
struct agent_message {
    struct step_verdict verdict;
    struct node_status status;
};

/* For a sight of the node. */
struct question {
    long number; /* from 1 */
    bool ranks;  /* describe them even if they enqueue collectives */
    bool closer; /* start a closer look */
};

/* From the supervisor. */
struct step_status {
    struct question question;
    bool recovers, has_spare; /* it can start the step again at the user's wish */
    bool asks;                /* for a status from every node, to see which still run */
    bool fences;              /* it would start the step again without a node that is cut off */
    int signal;               /* for the node's tasks, or 0 */
    /* The report may lie where only rank 0's node can write. Before it leaves, that node's agent
     * waits for one of these two. */
    bool writes_outcome; /* the supervisor can, itself */
    bool has_outcome;    /* it cannot, and this is the outcome as far as it is known */
    struct report_outcome outcome;
};

/* Why the supervisor ends a step in which no task has failed. */
enum end_reason {
    REASON_NONE,
    REASON_DEAD, /* a node is silent, or has lost a GPU */
    REASON_HANG,
    REASON_ASKED, /* by ddp-doctor restart */
};

/* What the supervisor leaves for recovery. */
struct step_evidence {
    struct step_verdict verdict;
    bool watched;   /* some agent has told of running tasks */
    bool cancelled; /* by a signal from outside, or by Slurm for a node that it gave up */
    enum end_reason ended_by_us;
    int status;               /* of the first failure; 0 if no task has failed by itself */
    const char *node;         /* where that or a hang was; or the one that the user names */
    const char *cause;        /* that failure, or why we ended the step; or "" */
    double seconds;           /* from the program's start to that */
    bool unanimous;           /* all tasks have exited with that status by themselves */
    struct strlist silent;    /* nodes that did not answer at the end */
    double fence_seconds;     /* until their tasks are gone */
    struct findings hardware; /* first-hand evidence against nodes */
};

extern const struct wire_type step_verdict_type, step_facts_type, seen_launcher_type,
    node_status_type, agent_message_type, step_status_type, step_evidence_type;

/* For either end. Releases that differ have different keys, and so never connect. */
struct hub *step_hub_create(const struct request *request, double silence, size_t max_strangers);

/* What a shell would give for that status of wait(). */
int failure_exit_status(int status);

/* Whether it was ended by a signal with which a user or Slurm asks a program to stop. */
bool failure_is_interrupt(int status);

/* A new string, such as "exited with status 1". */
NEVER_NULL char *failure_describe(int status);
