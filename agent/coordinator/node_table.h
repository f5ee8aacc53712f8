/* node_table.h - what the coordinator knows of the step's nodes. */
#pragma once

#include "agent/protocol/messages.h"
#include "agent/task/task.h"

struct node_table_node {
    const char *name;
    bool joined, counted, inventoried; /* whether each of the next three has come */
    struct hello hello;
    struct presence presence;
    struct inventory inventory;
    char address[NET_TEXT_SIZE]; /* its own, on the master's network */
    char via[NET_TEXT_SIZE];     /* the coordinator's, by which it came */
    bool lost;
    struct lost_task loss; /* its rank is -1 if the agent itself was lost */
};

struct node_table {
    const struct task *task;
    struct findings *findings;
    struct node_table_node *nodes;
    size_t count;
    int *node_of_rank; /* -1 until the rank's agent has come */
    size_t complete;   /* nodes with all their tasks present */
    size_t losses;
    bool broken;    /* a loss, a timeout or a misfit has been reported */
    bool must_kill; /* some task may never hear the verdict */
    bool mixed;     /* some node has another version, so nothing but the roll call is safe */
};

void node_table_init(struct node_table *node_table, const struct task *task,
                     struct findings *findings);

void node_table_clear(struct node_table *node_table);

/* Takes over an agent's hello, and returns its node; or -1, with a finding, if it does not fit. */
int node_table_admit(struct node_table *node_table, struct message *hello);

/* Takes over what a node tells of itself, and leaves any other message alone. */
void node_table_record(struct node_table *node_table, size_t node, struct message *message);

bool node_table_is_complete(const struct node_table_node *node);
