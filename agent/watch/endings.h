/* endings.h - which of the node's tasks have ended, how, and in which order. */
#pragma once

#include "agent/watch/node.h"
#include "common/launch/mailbox.h"

struct task_end {
    int pidfd;   /* -1 once it has ended, or if the kernel has none */
    double time; /* 0 while it runs */
    bool known;  /* its status is */
    int status;  /* as from wait() */
};

struct endings {
    const struct node *node;
    struct hub *hub;
    struct task_end *ends;   /* by local id */
    struct agent_note inner; /* the first NOTE_FAILURE */
    double inner_time;
    bool parent_gone;
};

/* The hub's events for them have that tag. */
void endings_open(struct endings *endings, const struct node *node, struct hub *hub, int tag);

void endings_note_inner(struct endings *endings, const struct agent_note *note, double now);

/* Takes in what has happened. */
void endings_update(struct endings *endings, double now);

void endings_describe(const struct endings *endings, double now, struct node_status *status);
