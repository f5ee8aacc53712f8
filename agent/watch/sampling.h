/* sampling.h - what an agent looks at from time to time: the tasks' processes, and the hardware. */
#pragma once

#include "agent/watch/closer.h"
#include "agent/watch/endings.h"
#include "agent/watch/hardware.h"
#include "agent/watch/idle_gpus.h"
#include "agent/watch/observer.h"
#include "agent/watch/stalls.h"

struct sampling {
    const struct node *node;
    struct task_view *views; /* by local id */
    struct observer observer;
    struct ranks ranks;
    struct closer closer;
    struct hardware hardware;
    double next_look, next_listing;
    enum idle_kind idle_gpus;
    double idle_since;
    bool guessed;
    int endings;  /* after which it has looked at the hardware again */
    json_t *told; /* the standing part of the status, as it last was */
};

void sampling_open(struct sampling *sampling, const struct node *node);

/* Does what is due. True if that has changed the status. */
bool sampling_look(struct sampling *sampling, const struct endings *endings, double now,
                   struct node_status *status);

/* Sets the status's sight. */
void sampling_answer(struct sampling *sampling, const struct endings *endings,
                     const struct question *question, struct node_status *status);

/* Whether it is still looking at the GPUs, after a task has ended. */
bool sampling_are_busy(const struct sampling *sampling);

/* Has the hub wake when they answer. */
void sampling_wake(const struct sampling *sampling, struct hub *hub);

void sampling_close(struct sampling *sampling);
