/* agent.c - take the node through the check.
 *
 * What takes time runs from the loop in serve(), and calls agent_pump() while it waits. */
#include "agent/node/agent.h"
#include "agent/node/dialer.h"
#include "agent/node/inventory.h"
#include "agent/task/site.h"
#include "agent/task/variables.h"
#include "agent/verdict/verdict.h"
#include "checks/host/hostnet.h"
#include "common/base/clock.h"
#include "common/base/timing.h"
#include "common/launch/mailbox.h"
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

static void obey_host_order(struct agent *agent, struct hostnet *hostnet,
                            const struct host_exchange *order)
{
    struct host_work work = {hostnet, json_deep_copy(order->body)};
    if (!worker_await(worker_start(do_host_work, &work, sizeof(work)), order->seconds + 1,
                      &agent->loop, &work)) {
        agent->hostnet_is_busy = true;
        return;
    }
    message_send(agent->coordinator,
                 &(struct message){MESSAGE_HOST_ANSWER, .host.body = work.body});
    json_decref(work.body);
}

static void fetch_ids(struct agent *agent, int number)
{
    double deadline = clock_awake() + agent->task->timeouts.link;
    bool waiting = dialer_ask_for_ids(agent->dialer, number);
    while (waiting && dialer_ids(agent->dialer)->number != number)
        waiting = clock_awake() < deadline && agent_pump(agent, deadline);
    message_send(agent->coordinator,
                 &(struct message){MESSAGE_IDS_FETCHED, .nccl_ids.number = waiting ? number : 0});
}

static void obey(struct agent *agent, struct hostnet *hostnet)
{
    struct message order = agent->order;
    agent->order.kind = MESSAGE_NONE;
    if (order.kind == MESSAGE_MASTER_ORDER) {
        struct master_answer answer =
            master_test(agent->task, &order.master_order, &agent->loop, &agent->route);
        message_send(agent->coordinator,
                     &(struct message){MESSAGE_MASTER_ANSWER, .master_answer = answer});
    } else if (order.kind == MESSAGE_HOST_ORDER && hostnet) {
        obey_host_order(agent, hostnet, &order.host);
    } else if (order.kind == MESSAGE_FETCH_IDS) {
        fetch_ids(agent, order.nccl_ids.number);
    }
    message_clear(&order);
}

static void serve(struct agent *agent, struct hostnet *hostnet)
{
    while (agent_pump(agent, clock_awake() + 1)) {
        if (!agent->inventory_taken && agent->tasks->present == agent->task->local_count) {
            agent->inventory = inventory_take(agent);
            site_take_findings(&agent->inventory.findings);
            agent->inventory_taken = true;
        }
        while (agent->order.kind != MESSAGE_NONE)
            obey(agent, hostnet);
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

static void describe_lost_coordinator(struct agent *agent)
{
    const char *own = agent->task->request.layout.node_name;
    const char *coordinator =
        *agent->coordinator_name ? agent->coordinator_name : task_node_name(agent->task, 0);
    if (agent->coordinator_end == END_CLOSED) {
        verdict_raise_loss(&agent->coordinator_failure, coordinator, -1);
        return;
    }
    struct finding *finding = findings_raise(
        &agent->coordinator_failure, FINDING_LOST_TASK,
        "%s lost contact with rank 0 on %s: that node has stopped, or the link between them %s",
        own, coordinator, agent->coordinator_end == END_DAMAGED ? "corrupts data" : "is cut");
    strlist_add(&finding->nodes, coordinator);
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

int agent_give_up_first_task(struct local_tasks *tasks, const struct task *other)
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

static int delay_after_coordinator(const struct agent *agent)
{
    if (!agent->coordinator_lost)
        return AGENT_AFTER_GIVING_UP_MS;
    return agent->coordinator_end == END_CLOSED ? AGENT_AFTER_GONE_COORDINATOR_MS
                                                : AGENT_AFTER_SILENT_COORDINATOR_MS;
}

/* Without the coordinator, the node decides for itself. */
static void go_on_alone(struct agent *agent)
{
    const struct request *request = &agent->task->request;
    const struct contact *contact = dialer_contact(agent->dialer);
    if (agent->coordinator_lost)
        describe_lost_coordinator(agent);
    lone = (struct lone_verdict){
        .task = agent->task,
        .verdict.report = {.bootstrap = contact ? ROUTE_PMIX : ROUTE_DIRECT,
                           .findings = agent->coordinator_failure},
        .delay_ms = delay_after_coordinator(agent),
        .turn = *request->slurm.job ? verdict_turn(request->layout.node) : 0,
    };
    if (!agent->planned) {
        struct plan plan = variables_guess_plan(agent->task, contact);
        agent_pass_on_plan(agent, plan);
        wire_clear(&plan_type, &plan);
    }
    dialer_destroy(agent->dialer);
    agent->dialer = NULL;
    agent->status = conclude_alone(agent->tasks);
}

static void describe_for_watching(const struct agent *agent, struct node *node)
{
    const struct task *task = agent->task;
    for (long id = 0; id < task->local_count; id++)
        if (!agent->tasks->items[id].task || agent->tasks->items[id].lost)
            return;
    *node = (struct node){task->request, agent->watch, .task_count = (size_t)task->local_count,
                          .name = task->request.layout.node_name,
                          .noun = agent->watch.step.ranks ? "rank" : "task"};
    node->gpu_count = agent->inventory.gpus;
    node->notes = mailbox_open(task->request.slurm.job, task->request.slurm.step);
    node->tasks = must_calloc(node->task_count, sizeof(*node->tasks));
    for (long id = 0; id < task->local_count; id++) {
        const struct request_layout *layout = &agent->tasks->items[id].task->request.layout;
        node->tasks[id] = (struct watched_task){layout->rank, (pid_t)layout->pid};
    }
    for (size_t i = 0; i < agent->inventory.slot_count; i++) {
        const char *pci = agent->inventory.slots[i].pci;
        if (*pci && !strlist_has(&node->gpus, pci))
            strlist_add(&node->gpus, pci);
    }
    if (agent->watch.supervisor_port && task->request.layout.rank != 0) {
        node->request.rendezvous.supervisor_host = agent->coordinator_address;
        node->request.rendezvous.supervisor_port = agent->watch.supervisor_port;
    }
}

int agent_check(const struct task *task, struct local_tasks *tasks, int coordinator_channel,
                struct node *watched)
{
    /* Static, as a worker that was left behind may still use it. */
    static struct agent agent;
    agent_open(&agent, task, tasks, coordinator_channel);
    if (task->checks)
        check_cache_load(task, clock_now(), &agent.check_cache);
    struct hostnet *hostnet = start_hostnet(task, &agent.data_port);
    serve(&agent, hostnet);
    if (agent.coordinator_lost || agent.coordinator_failure.count)
        go_on_alone(&agent);
    if (agent.watch.wanted && task_is_watched(task))
        describe_for_watching(&agent, watched);
    agent_close(&agent);
    if (!agent.hostnet_is_busy)
        hostnet_destroy(hostnet);
    return agent.status;
}
