/* probe_round.c - rounds of calls from the coordinator to the tasks' GPU probes. */
#include "agent/coordinator/loss.h"
#include "agent/coordinator/probe_round.h"
#include "common/base/clock.h"
#include "common/base/timing.h"
#include "common/findings/print.h"

#include <stdlib.h>

enum { MOST_IN_A_MESSAGE = 12 }; /* calls, of up to 64 KiB each */

struct round {
    const struct node_table *node_table;
    int number;
    struct probe_call **open; /* by rank; NULL once it is answered */
    size_t unanswered;
    bool failed, crashed;
};

static void take_answer(void *context, struct probe_answer *answer)
{
    struct round *round = context;
    if (answer->number != round->number || answer->rank < 0 ||
        answer->rank >= round->node_table->task->request.layout.world_size ||
        !round->open[answer->rank])
        return;
    struct probe_call *call = round->open[answer->rank];
    call->reply = answer->reply;
    answer->reply = (struct probe_reply){0};
    round->open[answer->rank] = NULL;
    round->unanswered--;
    round->failed |= *call->reply.error != '\0';
    round->crashed |= call->reply.outcome != PROBE_ANSWERED;
}

/* A node that has `fetched` the IDs gets no second copy, and so uses what PMIx brought. */
static struct probe_order order_for(const struct probe_call *call, bool fetched)
{
    struct probe_order order = {call->rank, call->restart, fetched, *call->request};
    if (fetched)
        order.request.ids = (struct strlist){0};
    return order;
}

/* Adjacent calls to one node share a message. */
static void send_calls(struct probe_rounds *rounds, const struct probe_call *calls, size_t count)
{
    struct connections *connections = rounds->connections;
    const int *node_of_rank = connections->node_table.node_of_rank;
    bool *fetched = must_calloc(connections->node_table.count, sizeof(bool));
    if (count > 0 && calls->request->op == OP_NCCL_INIT) {
        struct nccl_ids ids = {rounds->number, calls->request->ids};
        bool by_pmix = rounds->bridge && nccl_id_share(connections, rounds->bridge, &ids, fetched);
        rounds->nccl_id_via = by_pmix ? ID_VIA_PMIX : ID_VIA_CONTROL;
    }
    for (size_t i = 0; i < count;) {
        int node = node_of_rank[calls[i].rank];
        struct probe_order batch[MOST_IN_A_MESSAGE];
        struct probe_orders orders = {.number = rounds->number, .calls = batch};
        for (; i < count && node_of_rank[calls[i].rank] == node && orders.count < COUNT_OF(batch);
             i++)
            batch[orders.count++] = order_for(&calls[i], fetched[node]);
        message_send(connections->peers[node].connection,
                     &(struct message){MESSAGE_PROBE_ORDERS, .probe_orders = orders});
    }
    free(fetched);
}

static void print_wait(const struct round *round, const char *what, int waited)
{
    const struct node_table *node_table = round->node_table;
    struct strlist names = {0};
    for (long rank = 0; rank < node_table->task->request.layout.world_size; rank++)
        if (round->open[rank])
            strlist_add(&names, node_table->nodes[node_table->node_of_rank[rank]].name);
    loss_print_wait(&names, what, waited);
    strlist_clear(&names);
}

/* Returns what the silence of the calls that are still open means. */
static enum probe_outcome await_answers(struct connections *connections, struct round *round,
                                        double seconds, double grace, const char *what)
{
    struct notice notice = notice_start();
    double deadline = notice.started + seconds;
    enum probe_outcome silence = PROBE_TIMED_OUT;
    connections->probe_answered = take_answer;
    connections->probe_context = round;
    while (round->unanswered && connections_is_whole(connections) && clock_awake() < deadline) {
        int waited = notice_due(&notice);
        if (waited)
            print_wait(round, what, waited);
        connections_pump(connections, deadline);
        if (round->failed && clock_awake() + grace < deadline) {
            deadline = clock_awake() + grace;
            silence = PROBE_ABANDONED;
        }
    }
    connections->probe_answered = NULL;
    return silence;
}

bool probe_round_ask(void *context, struct probe_call *calls, size_t count, double seconds,
                     double grace, const char *what)
{
    struct probe_rounds *rounds = context;
    struct connections *connections = rounds->connections;
    struct round round = {&connections->node_table, ++rounds->number, .unanswered = count};
    round.open = must_calloc((size_t)connections->node_table.task->request.layout.world_size,
                             sizeof(struct probe_call *));
    for (size_t i = 0; i < count; i++)
        round.open[calls[i].rank] = &calls[i];
    send_calls(rounds, calls, count);
    enum probe_outcome silence = await_answers(connections, &round, seconds, grace, what);
    for (size_t i = 0; i < count; i++)
        if (round.open[calls[i].rank])
            calls[i].reply.outcome = silence;
    free(round.open);
    if (round.crashed)
        connections_pause(connections, SECONDS(COORDINATOR_AFTER_CRASHED_PROBE_MS));
    return connections_is_whole(connections);
}
