/* messages.h - what a watcher is told when it starts, and what watchers say to each other.
 *
 * Each watcher keeps one connection, to the head: the first of the contacts that is still there.
 * It sends its news whenever that changes, and the head answers with its ruling. Both hold the
 * whole state, so a new head needs nothing from the old one. */
#pragma once

#include "common/findings/findings.h"
#include "common/launch/request.h"

/* The watcher's descriptors beyond stderr. The listener is /dev/null unless it is a contact; in a
 * batch step it is the inbox. */
enum { WATCH_REQUEST_FD = 3, WATCH_ORDERS_FD, WATCH_EXITS_FD, WATCH_LISTENER_FD, WATCH_FDS };

enum {
    WATCH_CONTACTS = 8,
    WATCH_SILENT_SECONDS = 30,
    WATCH_STOPPED_SECONDS = 30,
    WATCH_STUCK_SECONDS = 120,
    WATCH_WASTE_SECONDS = 120,
    WATCH_LOOK_SECONDS = 5, /* between looks at the tasks, and between heartbeats */
};

struct contact {
    int node, port;
    const char *name, *address;
};

/* From the check's head, for all nodes. */
struct watch_plan {
    bool wanted;
    bool ranks; /* each task is a rank */
    struct contact *contacts;
    size_t contact_count;
    struct findings guess; /* of idle GPUs, if they cannot be measured; or of a forgotten srun */
    bool sound_gpus;       /* the check has found nothing against them */
};

struct watched_task {
    long rank;
    int pid;
};

struct watch_orders {
    struct watch_plan plan;
    struct watched_task *tasks; /* by local id */
    size_t task_count;
    struct strlist gpus; /* PCI addresses */
};

struct failure {
    long rank;       /* -1 if there is none */
    int status;      /* as from wait() */
    double age;      /* in seconds, since the nodes' clocks may differ */
    bool of_ddp_run; /* a task has started this rank, and has named it */
};

struct news {
    int node;
    const char *name;
    int running, ended; /* tasks */
    struct failure first;
    int failed, alike; /* the latter with the status of the first */
    bool named;        /* this head or an earlier one has dealt with the first failure */
    bool asked;        /* it has had a ruling that `asks` */
    bool held, passed; /* its parent withholds the failure from srun, or has passed it on */
    bool looking;      /* at its GPUs, after a task has ended; events may follow */
    bool leaving;

    /* These count only against a contrast, and are repeated while they last. */
    struct findings halts; /* that some rank is `moving` */
    struct findings waste; /* that some node `uses_gpus` */
    bool moving, uses_gpus;

    struct findings events; /* each is sent once */
    bool lost_gpu;
};

struct ruling {
    bool heard; /* the head knows of this node's failure */
    bool asks;  /* for news from every node, to see which still run */
    bool named;
    bool over; /* all tasks have ended, or their grace has */
    bool leaving;
};

extern const struct wire_type watch_plan_type, watch_orders_type, news_type, ruling_type;

/* What a shell would give for that status of wait(). */
int failure_exit_status(int status);

/* Whether it was ended by a signal with which a user or Slurm asks a program to stop. */
bool failure_is_interrupt(int status);

/* A new string, such as "exited with status 1". */
NEVER_NULL char *failure_describe(int status);
