/* order.h - what rank 0 asks of a node and what the node answers, and their form in JSON. */
#pragma once

#include "checks/diagnosis/survey.h"

#include <stdint.h>

enum {
    ORDER_MAX_PEERS = 384,
    ORDER_MAX_CHUNK_BYTES = 4 << 20,
    ORDER_MAX_CHUNKS = 1024,
    ORDER_MAX_SECONDS = 10000000,
};

enum order_task { TASK_REACH, TASK_TIME, TASK_ALLREDUCE, TASK_COUNT };

struct peer {
    int node;
    const char *address;
    int port;
};

struct order {
    enum order_task task;
    int tag;         /* the same on all nodes, and new for each round of orders */
    double patience; /* seconds that a link may make no progress */
    double seconds;  /* for the whole order */
    /* Reach: any. Time: the partner. All-reduce: the nodes at the places that allreduce_peers()
     * gives, first those ahead and then those behind. */
    struct peer *peers;
    size_t peer_count;
    /* All-reduce only; the tag seeds its data. */
    int place, node_count; /* among the nodes that take part */
    int chunk_bytes, chunks;
};

/* Starts zeroed. The owner frees `troubles.items`. */
struct answer {
    struct link_results troubles;            /* the links that are not known to be well */
    double gbps;                             /* time: from the partner to this node; or 0 */
    double sender_starved, receiver_starved; /* time: this node's cpu_wait_share() as each */
    double seconds;                          /* all-reduce: how long it took; 0 if it did not end */
    int wrong; /* all-reduce: elements that differ from the true sum */
};

json_t *order_to_json(const struct order *order);

/* False if it is malformed or beyond the limits above. The caller frees `out->peers` either way;
 * their addresses point into `json`. */
bool order_from_json(const json_t *json, struct order *out);

void answer_add_trouble(struct answer *answer, int from, int to, enum link_status status,
                        const char *format, ...) PRINTF_LIKE(5, 6);

json_t *answer_to_json(const struct answer *answer);

/* False if it is no answer. Troubles with links that are not `node`'s own are passed over. */
bool answer_from_json(const json_t *json, int node, struct answer *out);
