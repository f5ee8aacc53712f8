/* round.h - on rank 0: one round of orders to the nodes, and their answers. */
#pragma once

#include "checks/host/level.h"
#include "checks/host/order.h"

/* Both arrays are by node. */
struct round {
    const struct host_level *level;
    struct order *orders;
    struct answer *answers;
    bool lost; /* an agent is */
};

/* Every node's order starts as a copy of `common`, which has no peers. */
struct round round_create(const struct host_level *level, const struct order *common);

/* A node takes part once it has a peer. Peers beyond ORDER_MAX_PEERS are left out. */
void round_add_peer(struct round *round, int node, int peer);

/* Fills in the answers. Returns false if a node is lost or cannot do its part; the finding has
 * then been recorded, by the level's `ask` or in `out`. */
bool round_ask(struct round *round, const char *what, struct findings *out);

void round_destroy(struct round *round);
