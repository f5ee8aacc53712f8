/* leader.c - take the node through the check.
 *
 * What takes time runs from the loop in serve(), and calls leader_pump() while it waits. */
#include "agent/node/dialer.h"
#include "agent/node/inventory.h"
#include "agent/node/leader.h"
#include "agent/task/site.h"
#include "agent/task/variables.h"
#include "agent/verdict/verdict.h"
#include "checks/host/hostnet.h"
#include "common/base/clock.h"
#include "common/base/timing.h"
#include "common/launch/watcher_inbox.h"
#include "common/net/ports.h"

#define CONCLUSION_SECONDS 60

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
                      &leader->loop, &work)) {
        leader->hostnet_is_busy = true;
        return;
    }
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
        if (!leader->inventory_taken && leader->tasks->present == leader->task->local_count) {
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
        verdict_raise_loss(&leader->head_failure, head, -1);
        return;
    }
    struct finding *finding = findings_raise(
        &leader->head_failure, FINDING_LOST_TASK,
        "%s lost contact with rank 0 on %s: that node has stopped, or the link between them %s",
        own, head, leader->head_end == END_DAMAGED ? "corrupts data" : "is cut");
    strlist_add(&finding->nodes, head);
    strlist_add(&finding->nodes, own);
}

/* Static, as a worker that is left behind may still use it. */
static struct lone_verdict {
    const struct task *task;
    struct verdict verdict;
    int delay_ms, turn;
} lone;

static void speak_alone(void *unused)
{
    (void)unused;
    verdict_alone(lone.task, &lone.verdict, SECONDS(lone.delay_ms), lone.turn);
}

static int conclude_alone(struct local_tasks *tasks)
{
    int status = verdict_status(lone.task, &lone.verdict);
    if (status != 0)
        tasks_announce(tasks, "failing");
    double seconds = SECONDS(lone.delay_ms + lone.turn * TURN_MS) + CONCLUSION_SECONDS;
    worker_await(worker_start(speak_alone, NULL, 0), seconds, &tasks->loop, NULL);
    return status;
}

int leader_give_up_first_task(struct local_tasks *tasks, const struct task *other)
{
    const struct request_layout *layout = &other->request.layout;
    lone = (struct lone_verdict){other, .delay_ms = AGENT_WITHOUT_FIRST_TASK_MS};
    if (layout->node_count > 1)
        lone.turn = 1 + verdict_turn(layout->node);
    finding_blame(findings_raise(&lone.verdict.report.findings, FINDING_MISSING_TASK,
                                 "rank %ld on %s did not arrive within %.0f s",
                                 other->local_ranks[0], layout->node_name, other->timeouts.arrival),
                  layout->node_name);
    return conclude_alone(tasks);
}

static int delay_after_head(const struct leader *leader)
{
    if (!leader->head_lost)
        return LEADER_AFTER_GIVING_UP_MS;
    return leader->head_end == END_CLOSED ? LEADER_AFTER_GONE_HEAD_MS : LEADER_AFTER_SILENT_HEAD_MS;
}

/* Without the head, the node decides for itself. */
static void go_on_alone(struct leader *leader)
{
    const struct request *request = &leader->task->request;
    const struct card *card = dialer_card(leader->dialer);
    if (leader->head_lost)
        describe_lost_head(leader);
    lone = (struct lone_verdict){
        .task = leader->task,
        .verdict.report = {.bootstrap = card ? ROUTE_PMIX : ROUTE_DIRECT,
                           .findings = leader->head_failure},
        .delay_ms = delay_after_head(leader),
        .turn = *request->slurm.job ? verdict_turn(request->layout.node) : 0,
    };
    if (!leader->planned) {
        struct plan plan = variables_guess_plan(leader->task, card);
        leader_pass_on_plan(leader, plan);
        wire_clear(&plan_type, &plan);
    }
    dialer_destroy(leader->dialer);
    leader->dialer = NULL;
    leader->status = conclude_alone(leader->tasks);
}

static void describe_for_watching(const struct leader *leader, struct node *node)
{
    const struct task *task = leader->task;
    for (long id = 0; id < task->local_count; id++)
        if (!leader->tasks->items[id].task || leader->tasks->items[id].lost)
            return;
    *node = (struct node){task->request, leader->watch, .task_count = (size_t)task->local_count,
                          .name = task->request.layout.node_name,
                          .noun = leader->watch.step.ranks ? "rank" : "task"};
    node->gpu_count = leader->inventory.gpus;
    node->notes = watcher_inbox_open(task->request.slurm.job, task->request.slurm.step);
    node->tasks = must_calloc(node->task_count, sizeof(*node->tasks));
    for (long id = 0; id < task->local_count; id++) {
        const struct request_layout *layout = &leader->tasks->items[id].task->request.layout;
        node->tasks[id] = (struct watched_task){layout->rank, (pid_t)layout->pid};
    }
    for (size_t i = 0; i < leader->inventory.slot_count; i++) {
        const char *pci = leader->inventory.slots[i].pci;
        if (*pci && !strlist_has(&node->gpus, pci))
            strlist_add(&node->gpus, pci);
    }
    if (leader->watch.supervisor_port && task->request.layout.rank != 0) {
        node->request.rendezvous.supervisor_host = leader->head_address;
        node->request.rendezvous.supervisor_port = leader->watch.supervisor_port;
    }
}

int leader_run(const struct task *task, struct local_tasks *tasks, int head_channel,
               struct node *watched)
{
    /* Static, as a worker that was left behind may still use it. */
    static struct leader leader;
    leader_open(&leader, task, tasks, head_channel);
    if (task->checks)
        memo_load(task, clock_now(), &leader.memo);
    struct hostnet *hostnet = start_hostnet(task, &leader.data_port);
    serve(&leader, hostnet);
    if (leader.head_lost || leader.head_failure.count)
        go_on_alone(&leader);
    if (leader.watch.wanted && task_is_watched(task))
        describe_for_watching(&leader, watched);
    leader_close(&leader);
    if (!leader.hostnet_is_busy)
        hostnet_destroy(hostnet);
    return leader.status;
}
