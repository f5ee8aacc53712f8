/* probe_round.c - one round of calls from the head to the tasks' GPU probes. */
#include "common/clock.h"
#include "net/card.h"
#include "pmix_glue/bridge.h"
#include "preflight/head/fleet.h"
#include "preflight/head/loss.h"
#include "preflight/task/messages.h"
#include "findings/print.h"

#include <stdlib.h>

struct probe_round {
    struct probe_call **open; /* by rank; NULL once it is answered */
    size_t unanswered;
    bool failed;
};

void fleet_take_probe_reply(struct fleet *fleet, json_t *message)
{
    struct probe_round *round = fleet->round;
    json_t *reply = json_object_get(message, "reply");
    int number = json_int(message, "number", 0), rank = json_int(message, "rank", -1);
    if (!round || number != fleet->round_number || rank < 0 ||
        rank >= fleet->task->request.world_size || !round->open[rank])
        return;
    struct probe_call *call = round->open[rank];
    call->reply = json_incref(reply);
    call->outcome = json_flag(message, "crashed") ? PROBE_CRASHED : PROBE_ANSWERED;
    round->open[rank] = NULL;
    round->unanswered--;
    round->failed |= json_object_get(reply, "error") != NULL;
}

/* Returns once PMIx holds the IDs, since a node that asks too early must wait to ask again. */
static bool publish_ids(struct fleet *fleet, const char *name, json_t *ids)
{
    json_t *content = json_pack("{si sO}", "number", fleet->round_number, "ids", ids);
    char *sealed = card_seal(&fleet->task->key, content);
    bool stored = false, alive = sealed;
    if (sealed) {
        bridge_put(fleet->bridge, name, sealed);
        bridge_get(fleet->bridge, name, 0);
    }
    fleet_watch(fleet, bridge_fd(fleet->bridge), NULL, NULL);
    double deadline = clock_awake() + fleet->task->timeouts.link;
    while (alive && !stored && clock_awake() < deadline) {
        fleet_pump(fleet, deadline);
        alive = bridge_receive(fleet->bridge);
        for (const char *text; (text = bridge_next(fleet->bridge));)
            stored |= strcmp(text, sealed) == 0;
    }
    fleet_unwatch(fleet, bridge_fd(fleet->bridge));
    json_decref(content);
    free(sealed);
    return stored;
}

/* PMIx must not fail a step, so a node that it leaves out gets the IDs with its calls. */
static void share_ids(struct fleet *fleet, json_t *ids)
{
    char *name = must_format(NCCL_IDS_NAME "%d", fleet->round_number);
    json_t **orders = must_calloc(2 * fleet->count, sizeof(json_t *)),
           **answers = orders + fleet->count;
    json_t *order = json_pack("{ss si}", "op", "fetch_ids", "number", fleet->round_number);
    size_t own = (size_t)fleet->task->request.node, served = 0;
    for (size_t n = 0; n < fleet->count; n++)
        orders[n] = n == own ? NULL : order;
    const struct timeouts *timeouts = &fleet->task->timeouts;
    if (fleet->bridge && publish_ids(fleet, name, ids))
        fleet_ask(fleet, orders, answers, timeouts->link + timeouts->silence, "fetching NCCL's ID");
    for (size_t n = 0; n < fleet->count; n++)
        served += fleet->nodes[n].has_ids = json_is_true(answers[n]);
    fleet->nccl_id_via = served > 0 && served == fleet->count - 1 ? "pmix" : "control";
    json_decref(order);
    free(orders);
    free(name);
}

static json_t *request_for(const struct fleet_node *node, json_t *request)
{
    if (!message_is(request, "nccl_init") || !node->has_ids)
        return json_incref(request);
    json_t *copy = json_copy(request);
    json_object_set_new(copy, "ids", json_null());
    return copy;
}

/* Adjacent calls to one node share a message. */
static void send_calls(struct fleet *fleet, const struct probe_call *calls, size_t count)
{
    enum { MOST_IN_A_MESSAGE = 12 }; /* of up to 64 KiB each */
    for (size_t i = 0; i < count;) {
        int index = fleet->node_of_rank[calls[i].rank];
        const struct fleet_node *node = &fleet->nodes[index];
        json_t *batch = json_array();
        for (; i < count && fleet->node_of_rank[calls[i].rank] == index &&
               json_array_size(batch) < MOST_IN_A_MESSAGE;
             i++)
            json_array_append_new(batch, json_pack("{si so sb}", "rank", calls[i].rank, "request",
                                                   request_for(node, calls[i].request), "restart",
                                                   calls[i].restart));
        connection_give(node->link, json_pack("{ss si so}", "op", "probe", "number",
                                              fleet->round_number, "calls", batch));
    }
}

static void print_wait(const struct fleet *fleet, const char *what, int waited)
{
    struct strlist names = {0};
    for (long rank = 0; rank < fleet->task->request.world_size; rank++)
        if (fleet->round->open[rank])
            strlist_add(&names, fleet->nodes[fleet->node_of_rank[rank]].name);
    loss_print_wait(&names, what, waited);
    strlist_clear(&names);
}

bool fleet_ask_probes(void *context, struct probe_call *calls, size_t count, double seconds,
                      double grace, const char *what)
{
    struct fleet *fleet = context;
    if (count > 0 && message_is(calls[0].request, "nccl_init"))
        share_ids(fleet, json_object_get(calls[0].request, "ids"));
    struct probe_round round = {.unanswered = count};
    round.open = must_calloc((size_t)fleet->task->request.world_size, sizeof(struct probe_call *));
    for (size_t i = 0; i < count; i++) {
        calls[i].reply = NULL;
        round.open[calls[i].rank] = &calls[i];
    }
    fleet->round = &round;
    fleet->round_number++;
    send_calls(fleet, calls, count);

    struct notice notice = notice_start();
    double deadline = notice.started + seconds;
    enum probe_outcome silence = PROBE_TIMED_OUT;
    while (round.unanswered && fleet_is_whole(fleet) && clock_awake() < deadline) {
        int waited = notice_due(&notice);
        if (waited)
            print_wait(fleet, what, waited);
        fleet_pump(fleet, deadline);
        if (round.failed && clock_awake() + grace < deadline) {
            deadline = clock_awake() + grace;
            silence = PROBE_ABANDONED;
        }
    }
    for (size_t i = 0; i < count; i++)
        if (round.open[calls[i].rank])
            calls[i].outcome = silence;
    fleet->round = NULL;
    free(round.open);

    /* Cancelling a step kills probes a moment before it kills the head; no GPU is to blame. */
    bool crashed = false;
    for (size_t i = 0; i < count; i++)
        crashed |= calls[i].outcome == PROBE_CRASHED;
    for (double end = clock_awake() + (crashed ? 0.5 : 0); clock_awake() < end;)
        fleet_pump(fleet, end);
    return fleet_is_whole(fleet);
}
