/* job.h - an order while a node carries it out. */
#ifndef DDP_HOSTNET_JOB_H
#define DDP_HOSTNET_JOB_H

#include "common/clock.h"
#include "preflight/hostnet/order.h"
#include "preflight/hostnet/server.h"

#include <errno.h>

struct hostnet {
    unsigned char key[HOSTNET_KEY_BYTES];
    int node;
    uint32_t last_ticket;
    struct server *server; /* NULL if it did not start */
    int server_error;
    struct pattern pattern;
};

struct job {
    struct hostnet *net;
    struct order order;
    double deadline; /* for all of it, on clock_awake() */
    struct answer answer;
};

/* When to give up on a link that has just made progress. */
static inline double job_patience_ends(const struct job *job)
{
    double ends = clock_awake() + job->order.patience;
    return ends < job->deadline ? ends : job->deadline;
}

/* Why a send() or recv() on a non-blocking socket, just returned, ends the connection; or 0. */
static inline int job_transfer_error(ssize_t moved)
{
    if (moved == 0)
        return ECONNRESET;
    return moved > 0 || errno == EAGAIN || errno == EINTR ? 0 : errno;
}

#endif
