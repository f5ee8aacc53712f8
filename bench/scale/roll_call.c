/* roll_call.c - many simulated agents on one thread.
 *
 * They use the real control links and send messages of the real size, but move no test data: each
 * answers an order at once, with made-up readings. */
#include "agent/protocol/messages.h"
#include "bench/scale/roll_call.h"
#include "checks/host/order.h"
#include "common/base/clock.h"
#include "common/net/hub.h"

#include <stdlib.h>

static void check_in(struct connection *coordinator, int node)
{
    long ranks[RANKS_PER_AGENT];
    struct binding bindings[RANKS_PER_AGENT];
    for (int local = 0; local < RANKS_PER_AGENT; local++) {
        ranks[local] = (long)node * RANKS_PER_AGENT + local;
        bindings[local] = (struct binding){ranks[local], local, .cpus = "0-13,112-125",
                                           .threads = 14, .numa_node = local / 4};
    }
    char *name = must_format("n%d", node);
    struct hello hello = {PACKAGE_VERSION, name, node, ranks, RANKS_PER_AGENT, .port = 29000};
    struct inventory inventory = {bindings, RANKS_PER_AGENT, .cpus = 224};
    message_send(coordinator, &(struct message){MESSAGE_HELLO, .hello = hello});
    message_send(coordinator, &(struct message){.kind = MESSAGE_PRESENCE});
    message_send(coordinator, &(struct message){MESSAGE_INVENTORY, .inventory = inventory});
    free(name);
}

static json_t *answer_host_order(const json_t *body, int node, int bad_node)
{
    struct order order;
    struct answer answer = {0};
    if (order_from_json(body, &order)) {
        answer.gbps = order.task == TASK_TIME ? 1 + (node * 7 + order.tag) % 10 / 20.0 : 0;
        answer.seconds = order.task == TASK_ALLREDUCE ? 0.01 : 0;
        for (size_t i = 0; i < order.peer_count; i++) {
            int peer = order.peers[i].node;
            if (node == bad_node || peer == bad_node)
                answer_add_trouble(&answer, node, peer, LINK_UNREACHABLE, "simulated cut");
        }
    }
    json_t *json = answer_to_json(&answer);
    free(answer.troubles.items);
    free(order.peers);
    return json;
}

static void obey(const struct hub_event *event, const struct message *order, int bad_node)
{
    struct message answer = {MESSAGE_MASTER_ANSWER,
                             .master_answer = {0, true, true, true, "127.0.0.1"}};
    if (order->kind == MESSAGE_HOST_ORDER)
        answer = (struct message){MESSAGE_HOST_ANSWER, .host.body = answer_host_order(
                                                           order->host.body, event->tag, bad_node)};
    message_send(event->connection, &answer);
    message_clear(&answer);
}

int agents_run(const struct task *coordinator, int own_channel, int bad_node)
{
    struct hub *hub = hub_create(&coordinator->key, coordinator->timeouts.silence, 0);
    struct net_address address;
    net_parse("127.0.0.1", (int)coordinator->request.rendezvous.coordinator_port, &address);
    hub_adopt(hub, own_channel, false, 0);

    int status = -1;
    for (long left = coordinator->request.layout.node_count; left > 0;) {
        struct hub_event event = hub_next(hub, clock_awake() + 1);
        if (event.kind == HUB_LOST) {
            status = -1;
            break;
        }
        struct message message = message_decode(event.message);
        if (event.kind == HUB_OPENED) {
            check_in(event.connection, event.tag);
            /* The coordinator listens by the time that it serves its own agent. */
            for (int node = 1; event.tag == 0 && node < coordinator->request.layout.node_count;
                 node++)
                hub_dial(hub, &address, node);
        } else if (message.kind == MESSAGE_FINAL) {
            status = message.final.status;
            connection_close(event.connection);
            left--;
        } else if (message.kind == MESSAGE_MASTER_ORDER || message.kind == MESSAGE_HOST_ORDER) {
            obey(&event, &message, bad_node);
        }
        message_clear(&message);
    }
    hub_destroy(hub);
    return status;
}
