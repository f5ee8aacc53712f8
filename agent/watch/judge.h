/* judge.h - what the head makes of all nodes' news. It reads no clock, and does no I/O. */
#pragma once

#include "agent/watch/messages.h"

enum node_state {
    NODE_UNHEARD,
    NODE_HEARD,
    NODE_LEFT,      /* its tasks have ended, and its watcher with them */
    NODE_UNWATCHED, /* its watcher has ended or hangs, and its tasks may be running */
    NODE_SILENT,    /* not even its kernel answers */
};

struct judged_node {
    enum node_state state;
    struct news news;
    double moving_since;
    double due; /* of the finding about its loss; 0 if there is to be none */
};

struct first_failure {
    long rank; /* -1 if there is none */
    const char *node;
    int status;
    double time;
    bool of_ddp_run;
};

struct judge {
    /* Set by the caller, before judge_open(). */
    const char *name; /* of this node */
    size_t node_count;
    long task_count;
    double grace;
    bool alone;      /* the other nodes cannot report here */
    bool calls_roll; /* the grace lasts until each node has heard of the failure, or is lost */

    struct judged_node *nodes;
    double opened, noticed; /* the latter of the first failure */
    bool wasted;

    /* What it has found. */
    struct first_failure first;
    long running, failed;
    bool looking;   /* some node has yet to tell what its GPUs show */
    bool asks;      /* whether the nodes that seem to run still do */
    bool named;     /* `first` is final */
    bool inherited; /* and an earlier head has told of it */
    bool cancelled; /* a signal from outside has ended the tasks, so none failed first */
    bool over, expired;
    struct findings findings;
    struct strlist dead; /* nodes that are silent, or have lost a GPU */
};

void judge_open(struct judge *judge, double now);
void judge_close(struct judge *judge);

/* Takes over the news. False if it can be of no node of the step. */
bool judge_hear(struct judge *judge, struct news *news, double now);

/* Nothing has come from that node for `quiet` seconds, and no more is expected. A negative
 * `quiet` makes no finding. `name` may be NULL if the node has been heard. */
void judge_lose(struct judge *judge, int node, const char *name, enum node_state state,
                double quiet, double now);

/* Brings what it has found up to date. With `hurry`, a failure that cannot be a cancellation
 * is named at once. */
void judge_decide(struct judge *judge, double now, bool hurry);
