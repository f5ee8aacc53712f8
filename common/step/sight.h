/* sight.h - what is seen of a node's ranks at one moment. It holds no judgement. */
#pragma once

#include "common/base/proc.h"
#include "common/wire/wire.h"

/* Between the last two looks, from the least to the most. */
enum activity {
    ACTIVITY_ASLEEP,    /* its main thread has not woken */
    ACTIVITY_POLLING,   /* it has, and did next to nothing */
    ACTIVITY_SPINNING,  /* its GPU runs a kernel that leaves the memory alone, as one that waits */
    ACTIVITY_COMPUTING, /* or reading, or printing */
    ACTIVITY_WRITING,
};

/* Of all a node's ranks together. */
enum pulse {
    PULSE_WORKS,       /* none has a tap, and each computes or writes */
    PULSE_COLLECTIVES, /* one has enqueued something */
    PULSE_STALLS,
};

/* The stack of a Python program's main thread. */
struct seen_stack {
    bool steady;        /* the same at every look */
    bool in_collective; /* of torch.distributed, or in a backward pass, which ends with one */
    long hash;          /* of all its frames */
    const char *where;  /* the innermost frame, and the program's own; "" if it was not read */
};

struct seen_peer {
    int rank; /* in the communicator */
    long sent, received;
};

enum { SIGHT_HISTORY = 32, SIGHT_ARRIVALS = 64 };

/* A rank's part in a communicator; gpu/tap/page.h explains the members. */
struct seen_comm {
    long hash;
    int rank, size;
    bool closed, graphed, crowded;
    long count, digest;
    long *history; /* the last operations; left out if an earlier rank of the node has the same */
    size_t history_count;
    struct seen_peer *peers;
    size_t peer_count;
};

/* A rank is a task with all below it; or, if a launcher gives out ranks, one of its workers. Of one
 * that has ended, the rest is as it was shortly before. */
struct seen_rank {
    long rank;
    enum proc_state state; /* of the process that stands out, if that has lasted; else PROC_ALIVE */
    int pid;               /* that process, or else the main one */
    char name[16];
    enum activity activity;
    int gpu;        /* the highest use of its GPUs in percent; -1 if that is unknown */
    double cpu;     /* in cores */
    double idle;    /* seconds since it last computed or wrote */
    double blocked; /* for how long it has been asleep or spinning */
    double still;   /* since it last enqueued anything with NCCL; only if it has `comms` */
    bool connected; /* it is blocked, and has a socket */
    char wchan[48]; /* where in the kernel it sleeps, or "" */
    struct seen_stack stack;
    struct seen_comm *comms;
    size_t comm_count;
};

/* When the node's ranks enqueued one collective, in microseconds on the node's monotonic clock. */
struct arrival {
    long last, next_to_last; /* the latter is 0 on a node with one rank */
    long rank;               /* the last */
    long digest;             /* -1 if the ranks differ */
};

/* The latest collectives of the widest communicator that all the node's ranks are in. */
struct arrivals {
    long hash;
    long first; /* how many came before */
    long now;   /* on the same clock */
    struct arrival *items;
    size_t count;
};

struct node_sight {
    long question; /* that this answers; 0 if there is no sight */
    struct seen_rank *ranks;
    size_t rank_count;
    struct arrivals arrivals;

    /* From a closer look. */
    bool looking; /* which has not ended yet */
    struct strlist addresses;
    struct strlist unanswered; /* addresses to which the ranks send in vain */
    struct strlist notes;      /* what could not be looked at, and why */
};

extern const struct wire_type seen_stack_type, node_sight_type;
