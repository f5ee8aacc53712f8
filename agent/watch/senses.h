/* senses.h - what a watcher looks at from time to time: the tasks' processes, and the hardware. */
#pragma once

#include "agent/watch/halts.h"
#include "agent/watch/hardware.h"
#include "agent/watch/tasks.h"
#include "agent/watch/waste.h"

struct senses {
    const struct node *node;
    struct task_view *views; /* by local id */
    struct hardware hardware;
    double next_look, next_listing;
    enum waste_kind waste;
    double waste_since;
    bool guessed;
    int endings;  /* after which it has looked at the hardware again */
    json_t *told; /* the standing part of the news, as it last was */
};

void senses_open(struct senses *senses, const struct node *node);

/* Does what is due. True if that has changed the news. */
bool senses_look(struct senses *senses, const struct tasks *tasks, double now, struct news *news);

void senses_close(struct senses *senses);
