/* leaders.c - many simulated leaders on one thread.
 *
 * They use the real control links and send messages of the real size, but move no test data: each
 * answers an order at once, with made-up readings. */
#include "bench/scale/leaders.h"
#include "common/clock.h"
#include "net/hub.h"
#include "checks/host/order.h"
#include "preflight/task/messages.h"

#include <stdlib.h>

static void check_in(struct connection *link, int node)
{
    json_t *ranks = json_array(), *bindings = json_array();
    for (int local = 0; local < RANKS_PER_LEADER; local++) {
        int rank = node * RANKS_PER_LEADER + local;
        json_array_append_new(ranks, json_integer(rank));
        json_array_append_new(bindings, json_pack("{si si ss si si}", "rank", rank, "local_rank",
                                                  local, "cpus", "0-13,112-125", "threads", 14,
                                                  "numa_node", local / 4));
    }
    connection_give(link, json_pack("{ss ss si so so si}", "op", "hello", "version",
                                    PACKAGE_VERSION, "node", node, "name",
                                    json_sprintf("n%d", node), "ranks", ranks, "port", 29000));
    connection_give(link, json_pack("{ss s[]}", "op", "present", "missing"));
    connection_give(link, json_pack("{ss so s[] si si s[]}", "op", "inventory", "ranks", bindings,
                                    "slots", "gpus", 0, "cpus", 224, "findings"));
}

static json_t *answer_host_order(const json_t *message, int node, int bad_node)
{
    struct order order;
    struct answer answer = {0};
    if (order_from_json(json_object_get(message, "order"), &order)) {
        answer.gbps = order.task == TASK_TIME ? 1 + (node * 7 + order.tag) % 10 / 20.0 : 0;
        answer.seconds = order.task == TASK_ALLREDUCE ? 0.01 : 0;
        for (size_t i = 0; i < order.peer_count; i++) {
            int peer = order.peers[i].node;
            if (node == bad_node || peer == bad_node)
                answer_add_trouble(&answer, node, peer, LINK_UNREACHABLE, "simulated cut");
        }
    }
    json_t *body = answer_to_json(&answer);
    free(answer.troubles.items);
    free(order.peers);
    return body;
}

static void obey(const struct hub_event *event, int bad_node)
{
    json_t *body = NULL;
    if (message_is(event->message, "master"))
        body = json_pack("{si s[b] sb ss ss sb}", "error", 0, "names", true, "nccl", true,
                         "address", "127.0.0.1", "interface", "lo", "gloo", false);
    else if (message_is(event->message, "host"))
        body = answer_host_order(event->message, event->tag, bad_node);
    if (body)
        connection_give(event->connection, json_pack("{ss so}", "op", "answer", "body", body));
}

int leaders_run(const struct task *head, int own_channel, int bad_node)
{
    struct hub *hub = hub_create(&head->key, head->timeouts.silence, 0);
    struct net_address address;
    net_parse("127.0.0.1", (int)head->request.head_port, &address);
    hub_adopt(hub, own_channel, false, 0);

    int status = -1;
    for (long left = head->request.node_count; left > 0;) {
        struct hub_event event = hub_next(hub, clock_awake() + 1);
        if (event.kind == HUB_LOST) {
            status = -1;
            break;
        }
        if (event.kind == HUB_OPENED) {
            check_in(event.connection, event.tag);
            /* The head listens by the time that it serves its own leader. */
            for (int node = 1; event.tag == 0 && node < head->request.node_count; node++)
                hub_dial(hub, &address, node);
        } else if (event.kind == HUB_MESSAGE && message_is(event.message, "final")) {
            status = json_int(event.message, "status", -1);
            connection_close(event.connection);
            left--;
        } else if (event.kind == HUB_MESSAGE) {
            obey(&event, bad_node);
        }
    }
    hub_destroy(hub);
    return status;
}
