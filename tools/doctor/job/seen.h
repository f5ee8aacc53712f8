/* seen.h - what ddp-doctor job has seen of a step on one node. It judges none of it. */
#pragma once

#include "common/base/proc.h"
#include "common/findings/findings.h"

enum { WATCH_SECONDS = 3 };

/* The stack of a Python program's main thread. */
struct seen_stack {
    bool known;
    bool steady;        /* the same at every look */
    bool in_collective; /* of torch.distributed */
    long hash;          /* of all its frames */
    char where[400];    /* the innermost frame, and the program's own */
};

/* A rank is a task with all below it; or, if a launcher gives out ranks, one of its workers. */
struct seen_rank {
    long rank;
    int *pids;
    size_t pid_count;
    enum proc_state state; /* that it was in all the time, or PROC_ALIVE */
    int pid;               /* the process in that state, or else the main one */
    char name[16];
    double cpu; /* in cores */
    int gpu;    /* the highest use of its GPUs in percent; -1 if it has none, or that is unknown */
    bool woke;  /* its main thread went to sleep anew */
    char wchan[64]; /* where that thread sleeps in the kernel; "" if it ran or woke */
    struct seen_stack stack;
};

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
    struct strlist addresses;
    long *tasks; /* Slurm's numbers of those that have not ended */
    size_t task_count;
    struct seen_rank *ranks;
    size_t rank_count;
    struct seen_lags lags;    /* of the whole step; only those that did not change */
    struct findings findings; /* about its GPUs */
    struct strlist notes;     /* what could not be looked at, and why */
};

extern const struct wire_type seen_node_type, seen_rank_type, seen_lags_type;
