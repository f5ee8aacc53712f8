/* execution.h - an order while a node carries it out. */
#pragma once

#include "checks/host/order.h"
#include "checks/host/server.h"
#include "common/base/clock.h"

#include <errno.h>

struct hostnet {
    unsigned char key[HOSTNET_KEY_BYTES];
    int node;
    uint32_t last_ticket;
    struct server *server; /* NULL if it did not start */
    int server_error;
    struct pattern pattern;
};

struct execution {
    struct hostnet *net;
    struct order order;
    double deadline; /* for all of it, on clock_awake() */
    struct answer answer;
};

/* When to give up on a link that has just made progress. */
static inline double execution_patience_ends(const struct execution *execution)
{
    double ends = clock_awake() + execution->order.patience;
    return ends < execution->deadline ? ends : execution->deadline;
}

/* Why a send() or recv() on a non-blocking socket, just returned, ends the connection; or 0. */
static inline int execution_transfer_error(ssize_t moved)
{
    if (moved == 0)
        return ECONNRESET;
    return moved > 0 || errno == EAGAIN || errno == EINTR ? 0 : errno;
}
