/* comms.h - the step's communicators, and who waits for whom in them. */
#pragma once

#include "supervisor/detectors/scene.h"

/* One rank's part in one communicator. */
struct part {
    const struct seen_comm *comm;
    const struct seen_comm *history; /* itself, or an equal one that has it */
    size_t rank;                     /* its place in the scene */
};

struct parts {
    struct part *items;
    size_t count;
};

/* Communicator by communicator, and by their ranks there. The caller frees the items. */
struct parts comms_gather(const struct scene *scene);

/* The next communicator from `*at` on whose ranks can be compared; none at the end. */
struct parts comms_next(const struct parts *all, size_t *at);

/* A new string, such as "AllReduce of 4096 bytes". */
NEVER_NULL char *operation_describe(long operation);

/* 0 if its history does not have that collective. */
long part_operation(const struct part *part, long position);

/* What a rank has enqueued, and the awaited one has not. */
struct lack {
    size_t waiter;
    long hash;
    long number;          /* from 1; 0 if there is no lack */
    long operation;       /* 0 if it is not known */
    const char *transfer; /* "send" or "receive", or NULL for a collective */
    bool alone;           /* two or more have enqueued that collective, and only this one not */
};

struct rank_waits {
    bool waits;
    size_t awaited; /* one for which it does */
    bool awaits_several;
    struct lack lack; /* for which others wait */
};

struct waits {
    struct rank_waits *ranks; /* by place in the scene; the caller frees them */
    size_t waiting;
};

struct waits waits_find(const struct scene *scene);
