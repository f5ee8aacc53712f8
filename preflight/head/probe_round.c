/* probe_round.c - one round of calls from the head to the tasks' GPU probes. */
#include "common/clock.h"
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
    if (number == CALL_CARD_ID && !fleet->card_reply)
        fleet->card_reply = json_incref(reply);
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

/* A node that has the card gets no second copy of its ID, and so uses what PMIx brought. */
static json_t *request_for(const struct fleet *fleet, const struct fleet_node *node,
                           json_t *request)
{
    const char *first = json_string_value(json_array_get(json_object_get(request, "ids"), 0));
    if (!first || !fleet->card_id || !json_flag(node->hello, "has_id") ||
        strcmp(first, fleet->card_id) != 0)
        return json_incref(request);
    json_t *copy = json_deep_copy(request);
    json_array_set_new(json_object_get(copy, "ids"), 0, json_null());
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
                                                   request_for(fleet, node, calls[i].request),
                                                   "restart", calls[i].restart));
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
