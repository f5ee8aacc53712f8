/* level.h - rank 0's side of the host network check. */
#pragma once

#include "checks/check.h"
#include "common/findings/findings.h"

#include <stdint.h>

struct host_node {
    const char *name;
    const char *address; /* numeric */
    int port;            /* 0 if the node takes no part */
};

/* Gives orders[n], unless it is NULL, to hostnet_execute() on node n, all at once, and stores the
 * answers, which the caller frees. It borrows the orders. Returns false, having recorded the
 * finding, if a node is lost or takes longer than `seconds`. `what` is shown during a long wait. */
typedef bool host_ask_fn(void *context, json_t *const *orders, json_t **answers, double seconds,
                         const char *what);

/* What level_host() needs: two nodes or more that take part. It tests reach, times pairs, and then
 * verifies an all-reduce. */
struct host_level {
    const struct host_node *nodes;
    size_t node_count;
    uint64_t seed;
    bool full;         /* every pair, larger buffers */
    double patience;   /* seconds that a link may make no progress */
    double floor_gbps; /* or 0 */
    host_ask_fn *ask;
    void *context;
    double *node_gbps; /* NULL, or receives for each node the median GB/s of its timed links */
};
