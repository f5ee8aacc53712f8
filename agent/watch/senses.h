/* senses.h - what a watcher looks at from time to time: the tasks' processes, and the hardware. */
#pragma once

#include "agent/watch/endings.h"
#include "agent/watch/halts.h"
#include "agent/watch/hardware.h"
#include "agent/watch/observer.h"
#include "agent/watch/waste.h"

struct senses {
    const struct node *node;
    struct task_view *views; /* by local id */
    struct observer observer;
    struct hardware hardware;
    double next_look, next_listing;
    enum waste_kind waste;
    double waste_since;
    bool guessed;
    int endings;  /* after which it has looked at the hardware again */
    json_t *told; /* the standing part of the status, as it last was */
};

void senses_open(struct senses *senses, const struct node *node);

/* Does what is due. True if that has changed the status. */
bool senses_look(struct senses *senses, const struct endings *endings, double now,
                 struct node_status *status);

/* Whether it is still looking at the GPUs, after a task has ended. */
bool senses_are_busy(const struct senses *senses);

/* Has the hub wake when they answer. */
void senses_wake(const struct senses *senses, struct hub *hub);

void senses_close(struct senses *senses);
