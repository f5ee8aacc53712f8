/* nccl_id.c - send NCCL's unique IDs to the other nodes through PMIx. */
#include "agent/coordinator/nccl_id.h"
#include "common/base/clock.h"
#include "common/net/contact.h"

#include <stdlib.h>
#include <string.h>

struct publication {
    struct bridge *bridge;
    const char *sealed;
    bool stored, ended;
};

static void read_back(void *context)
{
    struct publication *publication = context;
    publication->ended = !bridge_receive(publication->bridge);
    for (const char *text; (text = bridge_next(publication->bridge));)
        publication->stored |= strcmp(text, publication->sealed) == 0;
}

/* Returns once PMIx holds the IDs, since a node that asks too early must wait to ask again. */
static bool publish(struct connections *connections, struct bridge *bridge,
                    const struct nccl_ids *ids)
{
    const struct task *task = connections->node_table.task;
    char *name = must_format(NCCL_IDS_NAME "%d", ids->number);
    char *sealed = message_seal(&task->key, &(struct message){MESSAGE_NCCL_IDS, .nccl_ids = *ids});
    struct publication publication = {bridge, sealed, .ended = !sealed};
    if (sealed) {
        bridge_put(bridge, name, sealed);
        bridge_get(bridge, name, 0);
    }
    connections_watch(connections, bridge_fd(bridge), read_back, &publication);
    double deadline = clock_awake() + task->timeouts.link;
    while (!publication.stored && !publication.ended && clock_awake() < deadline)
        connections_pump(connections, deadline);
    connections_unwatch(connections, bridge_fd(bridge));
    free(sealed);
    free(name);
    return publication.stored;
}

bool nccl_id_share(struct connections *connections, struct bridge *bridge,
                   const struct nccl_ids *ids, bool *fetched)
{
    const struct node_table *node_table = &connections->node_table;
    const struct timeouts *timeouts = &node_table->task->timeouts;
    if (!publish(connections, bridge, ids))
        return false;
    struct message order = {MESSAGE_FETCH_IDS, .nccl_ids.number = ids->number};
    struct message *answers = must_calloc(node_table->count, sizeof(*answers));
    for (size_t n = 0; n < node_table->count; n++)
        if (n != (size_t)node_table->task->request.layout.node)
            connections_ask(connections, n, &order, MESSAGE_IDS_FETCHED, &answers[n]);
    connections_wait(connections, timeouts->link + timeouts->silence, "fetching NCCL's ID");
    size_t served = 0;
    for (size_t n = 0; n < node_table->count; n++) {
        served += fetched[n] = answers[n].nccl_ids.number == ids->number;
        message_clear(&answers[n]);
    }
    free(answers);
    return served == node_table->count - 1;
}
