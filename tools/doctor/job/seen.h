/* seen.h - what ddp-doctor job has seen of a step on one node. It judges none of it. */
#pragma once

#include "common/findings/findings.h"
#include "common/step/sight.h"

enum { WATCH_SECONDS = 3 };

/* The ranks of one communicator that have launched the fewest collectives of one kind. */
struct seen_lag {
    char communicator[24], collective[24];
    long launched, most; /* by them, and by those furthest ahead */
    long count;
    struct strlist members; /* "PID ADDRESS" each; NCCL names them only if they are few */
};

struct seen_lags {
    bool answered;
    struct seen_lag *items;
    size_t count;
};

struct seen_node {
    const char *name;
    const char *error; /* why nothing was seen, or "" */
    long *tasks;       /* Slurm's numbers of those that have not ended */
    size_t task_count;
    struct node_sight sight;
    struct seen_lags lags;    /* of the whole step; only those that did not change */
    struct findings findings; /* about its GPUs */
};

extern const struct wire_type seen_node_type, seen_lags_type;
