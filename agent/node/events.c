/* events.c - keep the leader's connections alive, and pass messages between head and members.
 *
 * Nothing here takes time. An order that does is left in `leader->order`. */
#include "agent/node/dialer.h"
#include "agent/node/events.h"
#include "common/base/clock.h"
#include "common/findings/print.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define PRESENCE_SECONDS 0.5 /* between reports of a node that is not complete */
#define FAREWELL_SECONDS 2

/* A member's connection is tagged with its local id. */
enum { TAG_NEWCOMER = -1, TAG_HEAD = -2, TAG_DIALER = -3 };

void leader_tell_members(struct leader *leader, const struct message *message)
{
    for (long i = 0; i < leader->task->local_count; i++)
        message_send(leader->tasks[i].connection, message);
}

static void call_probe(struct leader *leader, long local_id, int number, struct probe_order call)
{
    message_send(leader->tasks[local_id].connection,
                 &(struct message){MESSAGE_PROBE_ORDERS, .probe_orders = {number, &call, 1}});
}

void leader_ask_for_list(struct leader *leader, long local_id)
{
    if (!leader->tasks[local_id].asked_for_list)
        call_probe(leader, local_id, CALL_LIST, (struct probe_order){.request = LISTING_REQUEST});
    leader->tasks[local_id].asked_for_list = true;
}

static void welcome(struct leader *leader, struct connection *connection, struct message *message)
{
    const struct request *request = &leader->task->request;
    int id = message->kind == MESSAGE_MEMBER_HELLO ? message->member_hello.local_id : -1;
    if (id < 0 || id >= leader->task->local_count || leader->tasks[id].present) {
        connection_close(connection);
        return;
    }
    connection_set_tag(connection, id);
    leader->tasks[id] = (struct local_task){connection, true, .hello = message->member_hello};
    message->kind = MESSAGE_NONE;
    leader->present++;
    if (leader->head)
        message_send(connection, &(struct message){.kind = MESSAGE_JOINED});

    /* Starting the driver takes seconds, so that goes on during the roll call. */
    if (task_checks_gpus(leader->task) && !leader->memo.check.id &&
        (*request->grant.step_gpus || (id == 0 && request->grant.free_gpus)))
        leader_ask_for_list(leader, id);
}

static void member_event(struct leader *leader, const struct hub_event *event,
                         const struct message *message)
{
    struct local_task *member = &leader->tasks[event->tag];
    if (event->kind == HUB_LOST) {
        member->connection = NULL;
        member->end = event->end;
        member->loss_unreported = true;
        leader->unreported_losses++;
    } else if (message->kind != MESSAGE_PROBE_ANSWER) {
        return;
    } else if (message->probe_answer.number != CALL_LIST) {
        message_send(leader->head, message);
    } else if (!member->listed) {
        wire_copy(&gpu_listing_type, &message->probe_answer.reply.listing, &member->list);
        member->listed = true;
    }
}

static void report_presence(struct leader *leader)
{
    const struct task *task = leader->task;
    double now = clock_awake();
    if (leader->reported == leader->present ||
        (leader->present < task->local_count && now < leader->next_report))
        return;
    struct presence presence = {.missing = must_calloc((size_t)task->local_count, sizeof(long))};
    for (long i = 0; i < task->local_count; i++)
        if (!leader->tasks[i].present)
            presence.missing[presence.missing_count++] = task->local_ranks[i];
    message_send(leader->head, &(struct message){MESSAGE_PRESENCE, .presence = presence});
    free(presence.missing);
    leader->reported = leader->present;
    leader->next_report = now + PRESENCE_SECONDS;
}

/* Tells the head what it does not know yet. */
static void report(struct leader *leader)
{
    for (long i = 0; leader->unreported_losses > 0; i++) {
        struct lost_member lost = {leader->task->local_ranks[i], leader->tasks[i].end};
        if (!leader->tasks[i].loss_unreported)
            continue;
        message_send(leader->head, &(struct message){MESSAGE_LOST_MEMBER, .lost_member = lost});
        leader->tasks[i].loss_unreported = false;
        leader->unreported_losses--;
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
        .watch_port = leader->watch_port,
    };
    message_send(connection, &(struct message){MESSAGE_HELLO, .hello = hello});
    leader_tell_members(leader, &(struct message){.kind = MESSAGE_JOINED});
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
        plan.binding = leader->inventory_taken ? leader->inventory.ranks[id] : NO_BINDING;
        message_send(leader->tasks[id].connection, &(struct message){MESSAGE_PLAN, .plan = plan});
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
        leader_tell_members(leader, message);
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
        leader_tell_members(leader, &(struct message){.kind = MESSAGE_FAILING});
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

    struct hub_event event = hub_next(leader->hub, deadline);
    if (event.kind == HUB_IDLE)
        return true;
    struct message message = message_decode(event.message);
    struct connection *opened;
    if (event.tag >= 0)
        member_event(leader, &event, &message);
    else if (event.tag == TAG_HEAD)
        head_event(leader, &event, &message);
    else if (event.tag == TAG_NEWCOMER && event.kind == HUB_MESSAGE)
        welcome(leader, event.connection, &message);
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

void leader_open(struct leader *leader, const struct task *task, int listener, int head_channel)
{
    *leader = (struct leader){.task = task, .loop = {pump_for_worker, leader}};
    leader->tasks = must_calloc((size_t)task->local_count, sizeof(*leader->tasks));
    leader->hub = hub_create(&task->key, task->timeouts.silence, (size_t)task->local_count + 64);
    hub_listen(leader->hub, listener, TAG_NEWCOMER);
    if (head_channel >= 0)
        hub_adopt(leader->hub, head_channel, false, TAG_HEAD);
    else
        leader->dialer = dialer_create(task, leader->hub, TAG_DIALER);
}

void leader_close(struct leader *leader)
{
    leader_tell_members(leader, &(struct message){MESSAGE_FINAL, .final.status = leader->status});
    connection_close(leader->head);
    double deadline = clock_awake() + FAREWELL_SECONDS;
    dialer_release_pmix(leader->dialer);
    /* Each member closes its connection when it has the verdict. */
    for (long id = 0; id < leader->task->local_count; id++) {
        while (leader->tasks[id].connection && clock_awake() < deadline) {
            struct hub_event event = hub_next(leader->hub, deadline);
            if (event.kind == HUB_LOST && event.tag >= 0)
                leader->tasks[event.tag].connection = NULL;
        }
    }
    dialer_destroy(leader->dialer);
    hub_destroy(leader->hub);
}
