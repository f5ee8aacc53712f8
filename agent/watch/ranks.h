/* ranks.h - what each of the node's ranks is doing, and since when. */
#pragma once

#include "agent/watch/members.h"
#include "gpu/sample.h"

struct rank {
    size_t task;
    long worker;                    /* as in struct member */
    struct seen_rank seen, earlier; /* at the last look, and the one before */
    pid_t main;                     /* the process with the tap, the first Python, or the busiest */
    bool python;
    struct tap tap;
    uint64_t events;                    /* the tap's */
    double enqueued, worked, ran, left; /* when it was last seen to; `left` is about the kernel */
    struct seen_stack stack;            /* dropped when it goes on */
};

/* Starts zeroed. */
struct ranks {
    struct members members;
    struct rank *items;
    size_t count;
    double looked;
    enum pulse pulse;
};

/* `sample` may be empty. Looks that are too close together only note who has come or gone. */
void ranks_look(struct ranks *ranks, const struct task_view *views, size_t task_count,
                const struct gpu_sample *sample, double now);

/* A launcher is no rank, unless it does some work of its own when its workers have ended. */
bool ranks_shows(const struct ranks *ranks, const struct rank *rank);

/* Whether any has enqueued something since the last look. */
bool ranks_have_enqueued(const struct ranks *ranks);

/* These add to the sight, as of the last look and as of now. */
void ranks_describe(const struct ranks *ranks, struct node_sight *sight);
void ranks_describe_arrivals(const struct ranks *ranks, struct node_sight *sight);

void ranks_clear(struct ranks *ranks);
