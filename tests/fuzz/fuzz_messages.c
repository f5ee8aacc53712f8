/* fuzz_messages.c - the JSON in control messages, as each struct that it may become. */
#include "agent/protocol/messages.h"
#include "checks/host/greeting.h"
#include "checks/host/order.h"
#include "common/findings/findings.h"
#include "common/findings/report.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

enum { OWN_NODE = 1 };

static void try_findings(const json_t *json)
{
    struct findings findings = {0}, copy = {0};
    findings_from_json(&findings, json);
    REQUIRE(fuzz_prints_safely(&findings));
    json_t *once = findings_to_json(&findings);
    findings_from_json(&copy, once);
    json_t *twice = findings_to_json(&copy);
    REQUIRE(json_array_size(once) == findings.count && json_equal(once, twice));
    json_decref(once);
    json_decref(twice);
    findings_clear(&findings);
    findings_clear(&copy);
}

static void check_order(const struct order *order)
{
    REQUIRE(order->task < TASK_COUNT && order->tag >= 0);
    REQUIRE(order->patience > 0 && order->seconds > 0 && order->seconds <= ORDER_MAX_SECONDS);
    REQUIRE(order->peer_count >= 1 && order->peer_count <= ORDER_MAX_PEERS);
    for (const struct peer *peer = order->peers; peer < order->peers + order->peer_count; peer++) {
        REQUIRE(peer->node >= 0 && peer->node < GREETING_MAX_NODES);
        REQUIRE(peer->address && peer->port >= 0 && peer->port <= 65535);
    }
    if (order->task == TASK_ALLREDUCE) {
        REQUIRE(order->chunk_bytes > 0 && order->chunk_bytes <= ORDER_MAX_CHUNK_BYTES);
        REQUIRE(order->chunks > 0 && order->chunks <= ORDER_MAX_CHUNKS);
    }
}

static void try_order(const json_t *json)
{
    struct order order, copy;
    if (order_from_json(json, &order)) {
        check_order(&order);
        json_t *again = order_to_json(&order);
        REQUIRE(order_from_json(again, &copy));
        REQUIRE(copy.task == order.task && copy.peer_count == order.peer_count);
        json_decref(again);
        free(copy.peers);
    }
    free(order.peers);
}

static void try_answer(const json_t *json)
{
    struct answer answer, copy;
    if (answer_from_json(json, OWN_NODE, &answer)) {
        REQUIRE(answer.troubles.count <= ORDER_MAX_PEERS);
        for (size_t i = 0; i < answer.troubles.count; i++) {
            const struct link_result *link = &answer.troubles.items[i];
            REQUIRE((link->from == OWN_NODE || link->to == OWN_NODE) && link->from >= 0);
            REQUIRE(link->to >= 0 && link->status <= LINK_CORRUPT);
        }
        json_t *again = answer_to_json(&answer);
        REQUIRE(answer_from_json(again, OWN_NODE, &copy));
        REQUIRE(copy.troubles.count == answer.troubles.count);
        json_decref(again);
        free(copy.troubles.items);
    }
    free(answer.troubles.items);
}

/* Once it has been encoded, nothing changes on the way through a struct. */
static void try_message(const json_t *json)
{
    struct message message = message_decode(json);
    json_t *once = message_encode(&message);
    message_clear(&message);
    message = message_decode(once);
    json_t *twice = message_encode(&message);
    REQUIRE(json_equal(once, twice));
    message_clear(&message);
    json_decref(once);
    json_decref(twice);

    struct report report;
    wire_decode(&report_type, json, &report);
    json_decref(wire_encode(&report_type, &report));
    wire_clear(&report_type, &report);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_t *json = json_loadb((const char *)data, size, 0, NULL);
    try_message(json);
    try_findings(json);
    try_order(json);
    try_answer(json);
    json_decref(json);
    return 0;
}
