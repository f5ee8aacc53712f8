/* round.c - on rank 0: one round of orders to the nodes, and their answers. */
#include "checks/host/round.h"
#include "common/wire/json.h"

#include <stdlib.h>

/* For an order and its answer to travel, beyond the time that the order itself may take. */
#define TRAVEL_SECONDS 2.0

struct round round_create(const struct host_level *level, const struct order *common)
{
    struct round round = {.level = level,
                          .orders = must_calloc(level->node_count, sizeof(*round.orders)),
                          .answers = must_calloc(level->node_count, sizeof(*round.answers))};
    for (size_t node = 0; node < level->node_count; node++)
        round.orders[node] = *common;
    return round;
}

void round_add_peer(struct round *round, int node, int peer)
{
    struct order *order = &round->orders[node];
    const struct host_node *host = &round->level->nodes[peer];
    if (order->peer_count == ORDER_MAX_PEERS)
        return;
    order->peers = must_grow(order->peers, order->peer_count, sizeof(*order->peers));
    order->peers[order->peer_count++] = (struct peer){peer, host->address, host->port};
}

static void report_unable(const char *node, const json_t *answer, struct findings *out)
{
    const char *reason = json_text(answer, "error");
    struct finding *finding = findings_raise(out, FINDING_HOST_CHECK_FAILED,
                                             "%s cannot take part in the network check: %.200s",
                                             node, *reason ? reason : "its answer is malformed");
    finding_blame(finding, node);
}

bool round_ask(struct round *round, const char *what, struct findings *out)
{
    const struct host_level *level = round->level;
    json_t **orders = must_calloc(level->node_count, sizeof(json_t *));
    json_t **answers = must_calloc(level->node_count, sizeof(json_t *));
    for (size_t node = 0; node < level->node_count; node++)
        if (round->orders[node].peer_count)
            orders[node] = order_to_json(&round->orders[node]);

    round->lost =
        !level->ask(level->context, orders, answers, round->orders->seconds + TRAVEL_SECONDS, what);
    bool well = !round->lost;
    for (size_t node = 0; node < level->node_count; node++) {
        if (!round->lost && orders[node] &&
            !answer_from_json(answers[node], (int)node, &round->answers[node])) {
            report_unable(level->nodes[node].name, answers[node], out);
            well = false;
        }
        json_decref(orders[node]);
        json_decref(answers[node]);
    }
    free(orders);
    free(answers);
    return well;
}

void round_destroy(struct round *round)
{
    for (size_t node = 0; node < round->level->node_count; node++) {
        free(round->orders[node].peers);
        free(round->answers[node].troubles.items);
    }
    free(round->orders);
    free(round->answers);
}
