/* leader.c - what the first task's helper does for its whole node.
 *
 * What takes time runs from the loop in serve(), and calls leader_pump() while it waits. */
#include "agent/node/dialer.h"
#include "agent/node/inventory.h"
#include "agent/node/leader.h"
#include "agent/node/watcher.h"
#include "agent/task/site.h"
#include "agent/task/variables.h"
#include "agent/verdict/verdict.h"
#include "checks/host/hostnet.h"
#include "common/base/clock.h"
#include "common/base/timing.h"
#include "common/net/ports.h"

#include <math.h>

struct host_work {
    struct hostnet *hostnet;
    json_t *body; /* the order, and then the answer */
};

static void do_host_work(void *data)
{
    struct host_work *work = data;
    json_t *order = work->body;
    work->body = hostnet_execute(work->hostnet, order);
    json_decref(order);
}

static void obey_host_order(struct leader *leader, struct hostnet *hostnet,
                            const struct host_exchange *order)
{
    struct host_work work = {hostnet, json_deep_copy(order->body)};
    if (!worker_await(worker_start(do_host_work, &work, sizeof(work)), order->seconds + 1,
                      &leader->loop, &work))
        return;
    message_send(leader->head, &(struct message){MESSAGE_HOST_ANSWER, .host.body = work.body});
    json_decref(work.body);
}

static void fetch_ids(struct leader *leader, int number)
{
    double deadline = clock_awake() + leader->task->timeouts.link;
    bool waiting = dialer_ask_for_ids(leader->dialer, number);
    while (waiting && dialer_ids(leader->dialer)->number != number)
        waiting = clock_awake() < deadline && leader_pump(leader, deadline);
    message_send(leader->head,
                 &(struct message){MESSAGE_IDS_FETCHED, .nccl_ids.number = waiting ? number : 0});
}

static void obey(struct leader *leader, struct hostnet *hostnet)
{
    struct message order = leader->order;
    leader->order.kind = MESSAGE_NONE;
    if (order.kind == MESSAGE_MASTER_ORDER) {
        struct master_answer answer =
            master_test(leader->task, &order.master_order, &leader->loop, &leader->route);
        message_send(leader->head,
                     &(struct message){MESSAGE_MASTER_ANSWER, .master_answer = answer});
    } else if (order.kind == MESSAGE_HOST_ORDER && hostnet) {
        obey_host_order(leader, hostnet, &order.host);
    } else if (order.kind == MESSAGE_FETCH_IDS) {
        fetch_ids(leader, order.nccl_ids.number);
    }
    message_clear(&order);
}

static void serve(struct leader *leader, struct hostnet *hostnet)
{
    while (leader_pump(leader, clock_awake() + 1)) {
        if (!leader->inventory_taken && leader->present == leader->task->local_count) {
            leader->inventory = inventory_take(leader);
            site_take_findings(&leader->inventory.findings);
            leader->inventory_taken = true;
        }
        while (leader->order.kind != MESSAGE_NONE)
            obey(leader, hostnet);
    }
}

/* NULL if the step has no host check, or the node no port for it. */
static struct hostnet *start_hostnet(const struct task *task, int *port)
{
    if (task->request.layout.node_count == 1 || task->request.options.check == CHECKS_OFF)
        return NULL;
    int listener = ports_listen_for_data(task->request.options.ports, &task->key, port);
    struct key key = key_derive(&task->key, "host network");
    if (listener >= 0)
        return hostnet_create(key.bytes, (int)task->request.layout.node, listener);
    *port = 0;
    return NULL;
}

static void describe_lost_head(struct leader *leader)
{
    const char *own = leader->task->request.layout.node_name;
    const char *head = *leader->head_name ? leader->head_name : task_node_name(leader->task, 0);
    if (leader->head_end == END_CLOSED) {
        finding_blame(findings_raise(&leader->head_failure, FINDING_LOST_TASK,
                                     "rank 0 on %s " LOST_HELPER, head),
                      head);
        return;
    }
    struct finding *finding = findings_raise(
        &leader->head_failure, FINDING_LOST_TASK,
        "%s lost contact with rank 0 on %s: that node has stopped, or the link between them %s",
        own, head, leader->head_end == END_DAMAGED ? "corrupts data" : "is cut");
    strlist_add(&finding->nodes, head);
    strlist_add(&finding->nodes, own);
}

struct lone_verdict {
    const struct task *task;
    struct verdict verdict;
    double delay;
    int status;
};

static void conclude_alone(void *data)
{
    struct lone_verdict *lone = data;
    const struct request *request = &lone->task->request;
    lone->status = verdict_alone(lone->task, &lone->verdict, lone->delay,
                                 *request->slurm.job ? verdict_turn(request->layout.node) : 0);
}

/* Without the head, the node decides for itself, and its members wait for that. */
static void go_on_alone(struct leader *leader)
{
    const struct task *task = leader->task;
    const struct card *card = dialer_card(leader->dialer);
    if (leader->head_lost)
        describe_lost_head(leader);
    struct lone_verdict lone = {
        .task = task,
        .verdict.report = {.bootstrap = card ? ROUTE_PMIX : ROUTE_DIRECT,
                           .findings = leader->head_failure},
        .delay = SECONDS(!leader->head_lost               ? LEADER_AFTER_GIVING_UP_MS
                         : leader->head_end == END_CLOSED ? LEADER_AFTER_GONE_HEAD_MS
                                                          : LEADER_AFTER_SILENT_HEAD_MS),
    };
    if (!leader->planned) {
        struct plan plan = variables_guess_plan(task, card);
        leader_pass_on_plan(leader, plan);
        wire_clear(&plan_type, &plan);
    }
    if (task->request.options.on_fail != ON_FAIL_WARN)
        leader_tell_members(leader, &(struct message){.kind = MESSAGE_FAILING});
    dialer_destroy(leader->dialer);
    leader->dialer = NULL;
    leader->finished = false;
    worker_await(worker_start(conclude_alone, &lone, sizeof(lone)), HUGE_VAL, &leader->loop, &lone);
    leader->status = lone.status;
}

void leader_run(const struct task *task, int listener, int head_channel)
{
    /* Never freed: the process is about to end, and a worker that was left behind may use it. */
    static struct leader leader;
    leader_open(&leader, task, listener, head_channel);
    if (task->checks)
        memo_load(task, clock_now(), &leader.memo);
    struct hostnet *hostnet = start_hostnet(task, &leader.data_port);
    watcher_listen(&leader);
    serve(&leader, hostnet);
    if (leader.head_lost || leader.head_failure.count)
        go_on_alone(&leader);
    watcher_start(&leader);
    leader_close(&leader);
}
