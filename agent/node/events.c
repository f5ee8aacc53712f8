/* events.c - keep the node's connections alive, and pass messages between the coordinator and the
 * probes.
 *
 * Nothing here takes time. An order that does is left in `agent->order`. */
#include "agent/node/dialer.h"
#include "agent/node/events.h"
#include "common/base/clock.h"
#include "common/findings/print.h"
#include "common/findings/system_log.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define PRESENCE_SECONDS 0.5 /* between reports of a node that is not complete */

/* A probe is tagged with its task's local id. */
enum { TAG_TASKS = -1, TAG_COORDINATOR = -2, TAG_DIALER = -3 };

static void forward_answers(struct agent *agent, struct local_task *local)
{
    for (struct probe_answer answer; relay_next_answer(local->relay, &answer);) {
        if (answer.number != CALL_LIST) {
            message_send(agent->coordinator,
                         &(struct message){MESSAGE_PROBE_ANSWER, .probe_answer = answer});
        } else if (!local->listed) {
            wire_copy(&gpu_listing_type, &answer.reply.listing, &local->list);
            local->listed = true;
        }
        probe_reply_clear(&answer.reply);
    }
}

/* NULL unless the task is present. */
static struct relay *relay_of(struct agent *agent, long local_id)
{
    struct local_task *local = &agent->tasks->items[local_id];
    if (local->task && !local->relay)
        local->relay = relay_create(local->task, &local->link, agent->hub, (int)local_id);
    return local->relay;
}

static void call_probe(struct agent *agent, long local_id, int number, struct probe_order call)
{
    struct local_task *local = &agent->tasks->items[local_id];
    if (local->lost || !relay_of(agent, local_id))
        return;
    relay_call(local->relay, number, &call);
    forward_answers(agent, local);
}

void agent_ask_for_list(struct agent *agent, long local_id)
{
    struct local_task *local = &agent->tasks->items[local_id];
    if (!local->asked_for_list)
        call_probe(agent, local_id, CALL_LIST, (struct probe_order){.request = LISTING_REQUEST});
    local->asked_for_list = true;
}

/* Starting the driver takes seconds, so that goes on during the roll call. */
static void start_drivers(struct agent *agent)
{
    const struct request_grant *grant = &agent->task->request.grant;
    if (!task_checks_gpus(agent->task) || agent->check_cache.check.id || agent->inventory_taken)
        return;
    for (long id = 0; id < agent->task->local_count; id++)
        if (agent->tasks->items[id].task && (*grant->step_gpus || (id == 0 && grant->free_gpus)))
            agent_ask_for_list(agent, id);
}

static void report_presence(struct agent *agent)
{
    const struct task *task = agent->task;
    long present = agent->tasks->present;
    double now = clock_awake();
    if (agent->reported == present || (present < task->local_count && now < agent->next_report))
        return;
    struct presence presence = {.missing = must_calloc((size_t)task->local_count, sizeof(long))};
    for (long id = 0; id < task->local_count; id++)
        if (!agent->tasks->items[id].task)
            presence.missing[presence.missing_count++] = task->local_ranks[id];
    message_send(agent->coordinator, &(struct message){MESSAGE_PRESENCE, .presence = presence});
    free(presence.missing);
    agent->reported = present;
    agent->next_report = now + PRESENCE_SECONDS;
}

/* Tells the coordinator what it does not know yet. */
static void report(struct agent *agent)
{
    for (long id = 0; id < agent->task->local_count; id++) {
        struct local_task *local = &agent->tasks->items[id];
        struct lost_task lost = {agent->task->local_ranks[id], END_CLOSED};
        if (local->lost && !local->loss_reported)
            message_send(agent->coordinator,
                         &(struct message){MESSAGE_LOST_TASK, .lost_task = lost});
        local->loss_reported = local->lost;
    }
    report_presence(agent);
    if (agent->inventory_taken && !agent->inventory_sent)
        message_send(agent->coordinator,
                     &(struct message){MESSAGE_INVENTORY, .inventory = agent->inventory});
    agent->inventory_sent = agent->inventory_taken;
}

static void join_coordinator(struct agent *agent, struct connection *connection)
{
    const struct task *task = agent->task;
    agent->coordinator = connection;
    agent->next_report = clock_awake() + PRESENCE_SECONDS;
    connection_set_tag(connection, TAG_COORDINATOR);
    net_peer_address(connection_fd(connection), agent->coordinator_address);
    struct hello hello = {
        .version = PACKAGE_VERSION,
        .name = task->request.layout.node_name,
        .node = (int)task->request.layout.node,
        .ranks = task->local_ranks,
        .rank_count = (size_t)task->local_count,
        .port = agent->data_port,
        .by_pmix = dialer_contact(agent->dialer) != NULL,
        .check_cache = agent->check_cache.check,
    };
    message_send(connection, &(struct message){MESSAGE_HELLO, .hello = hello});
    tasks_announce(agent->tasks, "joined");
}

static void pass_on_calls(struct agent *agent, const struct probe_orders *orders)
{
    const struct nccl_ids *fetched = dialer_ids(agent->dialer);
    for (size_t i = 0; i < orders->count; i++) {
        struct probe_order call = orders->calls[i];
        if (call.fetched_ids && fetched)
            call.request.ids = fetched->ids;
        for (long id = 0; id < agent->task->local_count; id++)
            if (agent->task->local_ranks[id] == call.rank)
                call_probe(agent, id, orders->number, call);
    }
}

void agent_pass_on_plan(struct agent *agent, struct plan plan)
{
    const struct task *task = agent->task;
    bool by_site =
        *task->request.options.text[OPTION_INTERFACE] && task->request.layout.node_count > 1;
    if (agent->inventory_taken)
        plan.gpus = agent->inventory.gpus;
    if (by_site || agent->route.gloo_needs_it)
        plan.gloo_interface = agent->route.interface;
    if (plan.steer_nccl)
        plan.nccl_interface = agent->route.interface;
    for (long id = 0; id < task->local_count; id++) {
        if (agent->inventory_taken)
            plan.binding = agent->inventory.ranks[id];
        tasks_send_plan(&agent->tasks->items[id], &plan);
        if (*plan.nccl_interface && relay_of(agent, id))
            relay_set_interface(relay_of(agent, id), plan.nccl_interface);
    }
    agent->planned = true;
    if (!task_checks_gpus(task) || plan.gpu_total <= 0)
        dialer_release_pmix(agent->dialer); /* no NCCL ID will come */
}

static void take_verdict(struct agent *agent, const struct final *final)
{
    if (final->check_cache.id)
        check_cache_store(agent->task,
                          &(struct check_cache){final->check_cache, agent->check_cache.list,
                                                .listed = agent->check_cache.listed},
                          clock_now());
    else if (final->forget)
        check_cache_forget(agent->task);
    if (agent->task->request.layout.rank != 0)
        print_findings(&final->findings);
    wire_copy(&watch_plan_type, &final->watch, &agent->watch);
    agent->status = final->status;
    agent->finished = true;
}

static void take_blame(struct agent *agent, const struct findings *findings)
{
    const struct request *request = &agent->task->request;
    system_log_findings(findings, request->layout.node_name, request->slurm.job,
                        request->slurm.step);
    agent->tasks->blamed = true;
}

static void coordinator_event(struct agent *agent, const struct hub_event *event,
                              struct message *message)
{
    if (event->kind == HUB_OPENED) {
        join_coordinator(agent, event->connection);
    } else if (event->kind == HUB_LOST) {
        agent->coordinator = NULL;
        agent->coordinator_end = event->end;
        agent->coordinator_lost = agent->finished = true;
    } else if (message->kind == MESSAGE_PROBE_ORDERS) {
        pass_on_calls(agent, &message->probe_orders);
    } else if (message->kind == MESSAGE_PLAN) {
        agent_pass_on_plan(agent, message->plan);
    } else if (message->kind == MESSAGE_FAILING) {
        tasks_announce(agent->tasks, "failing");
    } else if (message->kind == MESSAGE_BLAME) {
        take_blame(agent, &message->final.findings);
    } else if (message->kind == MESSAGE_FINAL) {
        take_verdict(agent, &message->final);
    } else if (message->kind == MESSAGE_WELCOME) {
        snprintf(agent->coordinator_name, sizeof(agent->coordinator_name), "%s",
                 message->welcome.name);
    } else {
        message_clear(&agent->order);
        agent->order = *message;
        message->kind = MESSAGE_NONE;
    }
}

/* Returns when the dialer next has something to do. */
static double seek_coordinator(struct agent *agent)
{
    struct agent_decision decision = dialer_decide(agent->dialer, &agent->coordinator_failure);
    if ((agent->finished = decision.outcome != ARRIVAL_PENDING))
        return 0;
    if (decision.expect_failure && !agent->expects_failure)
        tasks_announce(agent->tasks, "failing");
    agent->expects_failure |= decision.expect_failure;
    return dialer_tick(agent->dialer);
}

bool agent_pump(struct agent *agent, double deadline)
{
    if (!agent->finished && agent->dialer && !agent->coordinator)
        deadline = fmin(deadline, seek_coordinator(agent));
    if (agent->finished)
        return false;
    if (agent->coordinator)
        report(agent);

    start_drivers(agent);

    struct hub_event event = hub_next(agent->hub, deadline);
    tasks_serve(agent->tasks);
    /* As after a signal to all tasks. No task is left to stop, and no other node to tell. */
    const struct request *request = &agent->task->request;
    if ((request->layout.node_count == 1 || request->origin.by_ddp_run) &&
        !tasks_await_verdict(agent->tasks, agent->task->local_count))
        _exit(EXIT_SUCCESS);
    if (event.kind == HUB_IDLE)
        return true;
    struct message message = message_decode(event.message);
    struct connection *opened;
    if (event.tag >= 0)
        forward_answers(agent, &agent->tasks->items[event.tag]);
    else if (event.tag == TAG_COORDINATOR)
        coordinator_event(agent, &event, &message);
    else if (event.tag <= TAG_DIALER && (opened = dialer_event(agent->dialer, &event)))
        join_coordinator(agent, opened);
    message_clear(&message);
    return !agent->finished;
}

static bool pump_for_worker(void *context, int fd, double deadline)
{
    struct agent *agent = context;
    hub_wake_on(agent->hub, fd);
    return agent_pump(agent, deadline);
}

void agent_open(struct agent *agent, const struct task *task, struct local_tasks *tasks,
                int coordinator_channel)
{
    *agent = (struct agent){.task = task, .loop = {pump_for_worker, agent}, .tasks = tasks};
    agent->hub = hub_create(&task->key, task->timeouts.silence, 0);
    hub_watch(agent->hub, tasks->fd, TAG_TASKS);
    if (coordinator_channel >= 0)
        hub_adopt(agent->hub, coordinator_channel, false, TAG_COORDINATOR);
    else
        agent->dialer = dialer_create(task, agent->hub, TAG_DIALER);
}

void agent_close(struct agent *agent)
{
    struct local_task *locals = agent->tasks->items;
    connection_close(agent->coordinator);
    dialer_release_pmix(agent->dialer);
    for (long id = 0; id < agent->task->local_count; id++)
        if (locals[id].relay)
            relay_stop(locals[id].relay);
    for (long id = 0; id < agent->task->local_count; id++)
        if (locals[id].relay && !relay_destroy(locals[id].relay, &agent->tasks->loop))
            print_line("warning: the GPU probe of rank %ld on %s is stuck in the kernel",
                       agent->task->local_ranks[id], agent->task->request.layout.node_name);
    dialer_destroy(agent->dialer);
    hub_destroy(agent->hub);
}
