/* order.c - what rank 0 asks of a node and what the node answers, and their form in JSON.
 *
 * Rank 0 handles one of each per node and round, so they are small: peers are a flat array of
 * node, address and port, and an answer lists only the links that had trouble. */
#include "checks/host/greeting.h"
#include "checks/host/order.h"
#include "common/wire/json.h"

#include <math.h>
#include <stdio.h>

enum { PEER_FIELDS = 3 };

static json_t *milliseconds(double seconds)
{
    return json_integer((json_int_t)ceil(fmin(seconds, ORDER_MAX_SECONDS) * 1000));
}

static double seconds_of(const json_t *json, const char *key)
{
    return fmin(json_double(json, key) / 1000, ORDER_MAX_SECONDS);
}

json_t *order_to_json(const struct order *order)
{
    json_t *json = json_object(), *peers = json_array();
    for (size_t i = 0; i < order->peer_count; i++) {
        json_array_append_new(peers, json_integer(order->peers[i].node));
        json_array_append_new(peers, json_string(order->peers[i].address));
        json_array_append_new(peers, json_integer(order->peers[i].port));
    }
    json_object_set_new(json, "task", json_integer(order->task));
    json_object_set_new(json, "tag", json_integer(order->tag));
    json_object_set_new(json, "patience", milliseconds(order->patience));
    json_object_set_new(json, "limit", milliseconds(order->seconds));
    json_object_set_new(json, "peers", peers);
    if (order->task == TASK_ALLREDUCE) {
        json_object_set_new(json, "place", json_integer(order->place));
        json_object_set_new(json, "nodes", json_integer(order->node_count));
        json_object_set_new(json, "chunk", json_integer(order->chunk_bytes));
        json_object_set_new(json, "chunks", json_integer(order->chunks));
    }
    return json;
}

/* The integer at `index` if it lies from 0 to `most`, or -1. */
static int number_at(const json_t *array, size_t index, int most)
{
    const json_t *item = json_array_get(array, index);
    json_int_t value = json_integer_value(item);
    return json_is_integer(item) && value >= 0 && value <= most ? (int)value : -1;
}

bool order_from_json(const json_t *json, struct order *out)
{
    const json_t *peers = json_object_get(json, "peers");
    int task = json_int(json, "task", -1);
    *out = (struct order){.tag = json_int(json, "tag", -1),
                          .patience = seconds_of(json, "patience"),
                          .seconds = seconds_of(json, "limit"),
                          .peer_count = json_array_size(peers) / PEER_FIELDS,
                          .place = json_int(json, "place", 0),
                          .node_count = json_int(json, "nodes", 0),
                          .chunk_bytes = json_int(json, "chunk", 0),
                          .chunks = json_int(json, "chunks", 0)};
    if (task < 0 || task >= TASK_COUNT || out->tag < 0 || out->patience <= 0 || out->seconds <= 0 ||
        out->peer_count == 0 || out->peer_count > ORDER_MAX_PEERS ||
        json_array_size(peers) % PEER_FIELDS)
        return false;
    out->task = (enum order_task)task;

    out->peers = must_calloc(out->peer_count, sizeof(*out->peers));
    for (size_t i = 0; i < out->peer_count; i++) {
        struct peer *peer = &out->peers[i];
        peer->node = number_at(peers, i * PEER_FIELDS, GREETING_MAX_NODES - 1);
        peer->address = json_string_value(json_array_get(peers, i * PEER_FIELDS + 1));
        peer->port = number_at(peers, i * PEER_FIELDS + 2, UINT16_MAX);
        if (peer->node < 0 || !peer->address || peer->port < 0)
            return false;
    }
    if (out->task != TASK_ALLREDUCE)
        return out->task == TASK_REACH || out->peer_count == 1;
    return out->place >= 0 && out->place < out->node_count && out->node_count >= 2 &&
           out->node_count <= GREETING_MAX_NODES && out->chunk_bytes > 0 &&
           out->chunk_bytes <= ORDER_MAX_CHUNK_BYTES && out->chunks > 0 &&
           out->chunks <= ORDER_MAX_CHUNKS;
}

void answer_add_trouble(struct answer *answer, int from, int to, enum link_status status,
                        const char *format, ...)
{
    struct link_result link = {
        .from = from, .to = to, .from_gpu = -1, .to_gpu = -1, .status = status};
    va_list args;
    va_start(args, format);
    vsnprintf(link.detail, sizeof(link.detail), format, args);
    va_end(args);
    link_results_add(&answer->troubles, &link);
}

json_t *answer_to_json(const struct answer *answer)
{
    json_t *json = json_object(), *troubles = json_array();
    for (size_t i = 0; i < answer->troubles.count; i++) {
        const struct link_result *link = &answer->troubles.items[i];
        json_array_append_new(troubles, json_pack("[iiio]", link->from, link->to, (int)link->status,
                                                  json_of_text(link->detail)));
    }
    json_object_set_new(json, "troubles", troubles);
    if (answer->gbps > 0)
        json_object_set_new(json, "gbps", json_real(answer->gbps));
    if (answer->sender_starved > 0)
        json_object_set_new(json, "sender_starved", json_real(answer->sender_starved));
    if (answer->receiver_starved > 0)
        json_object_set_new(json, "receiver_starved", json_real(answer->receiver_starved));
    if (answer->seconds > 0)
        json_object_set_new(json, "seconds", json_real(answer->seconds));
    if (answer->wrong > 0)
        json_object_set_new(json, "wrong", json_integer(answer->wrong));
    return json;
}

bool answer_from_json(const json_t *json, int node, struct answer *out)
{
    const json_t *troubles = json_object_get(json, "troubles");
    *out = (struct answer){.gbps = json_double(json, "gbps"),
                           .sender_starved = json_double(json, "sender_starved"),
                           .receiver_starved = json_double(json, "receiver_starved"),
                           .seconds = json_double(json, "seconds"),
                           .wrong = json_int(json, "wrong", 0)};
    for (size_t i = 0; i < json_array_size(troubles) && i < ORDER_MAX_PEERS; i++) {
        const json_t *entry = json_array_get(troubles, i);
        int from = number_at(entry, 0, GREETING_MAX_NODES - 1);
        int to = number_at(entry, 1, GREETING_MAX_NODES - 1);
        int status = number_at(entry, 2, LINK_CORRUPT);
        const char *detail = json_string_value(json_array_get(entry, 3));
        if (from >= 0 && to >= 0 && (from == node || to == node) && status >= 0 && detail)
            answer_add_trouble(out, from, to, (enum link_status)status, "%s", detail);
    }
    return json_is_array(troubles);
}
