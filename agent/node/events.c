/* events.c - keep the node's connections alive, and pass messages between the head and the probes.
 *
 * Nothing here takes time. An order that does is left in `leader->order`. */
#include "agent/node/dialer.h"
#include "agent/node/events.h"
#include "common/base/clock.h"
#include "common/findings/print.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define PRESENCE_SECONDS 0.5 /* between reports of a node that is not complete */

/* A probe is tagged with its task's local id. */
enum { TAG_TASKS = -1, TAG_HEAD = -2, TAG_DIALER = -3 };

static void forward_answers(struct leader *leader, struct local_task *local)
{
    for (struct probe_answer answer; relay_next_answer(local->relay, &answer);) {
        if (answer.number != CALL_LIST) {
            message_send(leader->head,
                         &(struct message){MESSAGE_PROBE_ANSWER, .probe_answer = answer});
        } else if (!local->listed) {
            wire_copy(&gpu_listing_type, &answer.reply.listing, &local->list);
            local->listed = true;
        }
        probe_reply_clear(&answer.reply);
    }
}

/* NULL unless the task is present. */
static struct relay *relay_of(struct leader *leader, long local_id)
{
    struct local_task *local = &leader->tasks->items[local_id];
    if (local->task && !local->relay)
        local->relay = relay_create(local->task, &local->link, leader->hub, (int)local_id);
    return local->relay;
}

static void call_probe(struct leader *leader, long local_id, int number, struct probe_order call)
{
    struct local_task *local = &leader->tasks->items[local_id];
    if (local->lost || !relay_of(leader, local_id))
        return;
    relay_call(local->relay, number, &call);
    forward_answers(leader, local);
}

void leader_ask_for_list(struct leader *leader, long local_id)
{
    struct local_task *local = &leader->tasks->items[local_id];
    if (!local->asked_for_list)
        call_probe(leader, local_id, CALL_LIST, (struct probe_order){.request = LISTING_REQUEST});
    local->asked_for_list = true;
}

/* Starting the driver takes seconds, so that goes on during the roll call. */
static void start_drivers(struct leader *leader)
{
    const struct request_grant *grant = &leader->task->request.grant;
    if (!task_checks_gpus(leader->task) || leader->memo.check.id || leader->inventory_taken)
        return;
    for (long id = 0; id < leader->task->local_count; id++)
        if (leader->tasks->items[id].task && (*grant->step_gpus || (id == 0 && grant->free_gpus)))
            leader_ask_for_list(leader, id);
}

static void report_presence(struct leader *leader)
{
    const struct task *task = leader->task;
    long present = leader->tasks->present;
    double now = clock_awake();
    if (leader->reported == present || (present < task->local_count && now < leader->next_report))
        return;
    struct presence presence = {.missing = must_calloc((size_t)task->local_count, sizeof(long))};
    for (long id = 0; id < task->local_count; id++)
        if (!leader->tasks->items[id].task)
            presence.missing[presence.missing_count++] = task->local_ranks[id];
    message_send(leader->head, &(struct message){MESSAGE_PRESENCE, .presence = presence});
    free(presence.missing);
    leader->reported = present;
    leader->next_report = now + PRESENCE_SECONDS;
}

/* Tells the head what it does not know yet. */
static void report(struct leader *leader)
{
    for (long id = 0; id < leader->task->local_count; id++) {
        struct local_task *local = &leader->tasks->items[id];
        struct lost_member lost = {leader->task->local_ranks[id], END_CLOSED};
        if (local->lost && !local->loss_reported)
            message_send(leader->head, &(struct message){MESSAGE_LOST_MEMBER, .lost_member = lost});
        local->loss_reported = local->lost;
    }
    report_presence(leader);
    if (leader->inventory_taken && !leader->inventory_sent)
        message_send(leader->head,
                     &(struct message){MESSAGE_INVENTORY, .inventory = leader->inventory});
    leader->inventory_sent = leader->inventory_taken;
}

static void join_head(struct leader *leader, struct connection *connection)
{
    const struct task *task = leader->task;
    leader->head = connection;
    leader->next_report = clock_awake() + PRESENCE_SECONDS;
    connection_set_tag(connection, TAG_HEAD);
    net_peer_address(connection_fd(connection), leader->head_address);
    struct hello hello = {
        .version = PACKAGE_VERSION,
        .name = task->request.layout.node_name,
        .node = (int)task->request.layout.node,
        .ranks = task->local_ranks,
        .rank_count = (size_t)task->local_count,
        .port = leader->data_port,
        .by_pmix = dialer_card(leader->dialer) != NULL,
        .memo = leader->memo.check,
    };
    message_send(connection, &(struct message){MESSAGE_HELLO, .hello = hello});
    tasks_announce(leader->tasks, "joined");
}

static void pass_on_calls(struct leader *leader, const struct probe_orders *orders)
{
    const struct nccl_ids *fetched = dialer_ids(leader->dialer);
    for (size_t i = 0; i < orders->count; i++) {
        struct probe_order call = orders->calls[i];
        if (call.fetched_ids && fetched)
            call.request.ids = fetched->ids;
        for (long id = 0; id < leader->task->local_count; id++)
            if (leader->task->local_ranks[id] == call.rank)
                call_probe(leader, id, orders->number, call);
    }
}

void leader_pass_on_plan(struct leader *leader, struct plan plan)
{
    const struct task *task = leader->task;
    bool by_site =
        *task->request.options.text[OPTION_INTERFACE] && task->request.layout.node_count > 1;
    if (leader->inventory_taken)
        plan.gpus = leader->inventory.gpus;
    if (by_site || leader->route.gloo_needs_it)
        plan.gloo_interface = leader->route.interface;
    if (plan.steer_nccl)
        plan.nccl_interface = leader->route.interface;
    for (long id = 0; id < task->local_count; id++) {
        if (leader->inventory_taken)
            plan.binding = leader->inventory.ranks[id];
        tasks_send_plan(&leader->tasks->items[id], &plan);
        if (*plan.nccl_interface && relay_of(leader, id))
            relay_set_interface(relay_of(leader, id), plan.nccl_interface);
    }
    leader->planned = true;
    if (!task_checks_gpus(task) || plan.gpu_total <= 0)
        dialer_release_pmix(leader->dialer); /* no NCCL ID will come */
}

static void take_verdict(struct leader *leader, const struct final *final)
{
    if (final->memo.id)
        memo_store(leader->task,
                   &(struct memo){final->memo, leader->memo.list, .listed = leader->memo.listed},
                   clock_now());
    else if (final->forget)
        memo_forget(leader->task);
    if (leader->task->request.layout.rank != 0)
        print_findings(&final->findings);
    wire_copy(&watch_plan_type, &final->watch, &leader->watch);
    leader->status = final->status;
    leader->finished = true;
}

static void head_event(struct leader *leader, const struct hub_event *event,
                       struct message *message)
{
    if (event->kind == HUB_OPENED) {
        join_head(leader, event->connection);
    } else if (event->kind == HUB_LOST) {
        leader->head = NULL;
        leader->head_end = event->end;
        leader->head_lost = leader->finished = true;
    } else if (message->kind == MESSAGE_PROBE_ORDERS) {
        pass_on_calls(leader, &message->probe_orders);
    } else if (message->kind == MESSAGE_PLAN) {
        leader_pass_on_plan(leader, message->plan);
    } else if (message->kind == MESSAGE_FAILING) {
        tasks_announce(leader->tasks, "failing");
    } else if (message->kind == MESSAGE_FINAL) {
        take_verdict(leader, &message->final);
    } else if (message->kind == MESSAGE_WELCOME) {
        snprintf(leader->head_name, sizeof(leader->head_name), "%s", message->welcome.name);
    } else {
        message_clear(&leader->order);
        leader->order = *message;
        message->kind = MESSAGE_NONE;
    }
}

/* Returns when the dialer next has something to do. */
static double seek_head(struct leader *leader)
{
    struct leader_decision decision = dialer_decide(leader->dialer, &leader->head_failure);
    if ((leader->finished = decision.outcome != ARRIVAL_PENDING))
        return 0;
    if (decision.expect_failure && !leader->expects_failure)
        tasks_announce(leader->tasks, "failing");
    leader->expects_failure |= decision.expect_failure;
    return dialer_tick(leader->dialer);
}

bool leader_pump(struct leader *leader, double deadline)
{
    if (!leader->finished && leader->dialer && !leader->head)
        deadline = fmin(deadline, seek_head(leader));
    if (leader->finished)
        return false;
    if (leader->head)
        report(leader);

    start_drivers(leader);

    struct hub_event event = hub_next(leader->hub, deadline);
    tasks_serve(leader->tasks);
    /* As after a signal to all tasks. No task is left to stop, and no other node to tell. */
    const struct request *request = &leader->task->request;
    if ((request->layout.node_count == 1 || request->origin.by_ddp_run) &&
        !tasks_await_verdict(leader->tasks, leader->task->local_count))
        _exit(EXIT_SUCCESS);
    if (event.kind == HUB_IDLE)
        return true;
    struct message message = message_decode(event.message);
    struct connection *opened;
    if (event.tag >= 0)
        forward_answers(leader, &leader->tasks->items[event.tag]);
    else if (event.tag == TAG_HEAD)
        head_event(leader, &event, &message);
    else if (event.tag <= TAG_DIALER && (opened = dialer_event(leader->dialer, &event)))
        join_head(leader, opened);
    message_clear(&message);
    return !leader->finished;
}

static bool pump_for_worker(void *context, int fd, double deadline)
{
    struct leader *leader = context;
    hub_wake_on(leader->hub, fd);
    return leader_pump(leader, deadline);
}

void leader_open(struct leader *leader, const struct task *task, struct local_tasks *tasks,
                 int head_channel)
{
    *leader = (struct leader){.task = task, .loop = {pump_for_worker, leader}, .tasks = tasks};
    leader->hub = hub_create(&task->key, task->timeouts.silence, 0);
    hub_watch(leader->hub, tasks->fd, TAG_TASKS);
    if (head_channel >= 0)
        hub_adopt(leader->hub, head_channel, false, TAG_HEAD);
    else
        leader->dialer = dialer_create(task, leader->hub, TAG_DIALER);
}

void leader_close(struct leader *leader)
{
    struct local_task *locals = leader->tasks->items;
    connection_close(leader->head);
    dialer_release_pmix(leader->dialer);
    for (long id = 0; id < leader->task->local_count; id++)
        if (locals[id].relay)
            relay_stop(locals[id].relay);
    for (long id = 0; id < leader->task->local_count; id++)
        if (locals[id].relay && !relay_destroy(locals[id].relay, &leader->tasks->loop))
            print_line("warning: the GPU probe of rank %ld on %s is stuck in the kernel",
                       leader->task->local_ranks[id], leader->task->request.layout.node_name);
    dialer_destroy(leader->dialer);
    hub_destroy(leader->hub);
}
