/* roster.h - what the head knows of the step's nodes. */
#pragma once

#include "agent/protocol/messages.h"
#include "agent/task/task.h"

struct roster_node {
    const char *name;
    bool joined, counted, inventoried; /* whether each of the next three has come */
    struct hello hello;
    struct presence presence;
    struct inventory inventory;
    char address[NET_TEXT_SIZE]; /* its own, on the master's network */
    char via[NET_TEXT_SIZE];     /* the head's, by which it came */
    bool lost;
    struct lost_member loss; /* its rank is -1 if the leader itself was lost */
};

struct roster {
    const struct task *task;
    struct findings *findings;
    struct roster_node *nodes;
    size_t count;
    int *node_of_rank; /* -1 until the rank's leader has come */
    size_t complete;   /* nodes with all their tasks present */
    size_t losses;
    bool broken;    /* a loss, a timeout or a misfit has been reported */
    bool must_kill; /* some task may never hear the verdict */
    bool mixed;     /* some node has another version, so nothing but the roll call is safe */
};

void roster_init(struct roster *roster, const struct task *task, struct findings *findings);

void roster_clear(struct roster *roster);

/* Takes over a leader's hello, and returns its node; or -1, with a finding, if it does not fit. */
int roster_admit(struct roster *roster, struct message *hello);

/* Takes over what a node tells of itself, and leaves any other message alone. */
void roster_record(struct roster *roster, size_t node, struct message *message);

bool roster_is_complete(const struct roster_node *node);
