/* leader.c - what the first task's helper does for its whole node.
 *
 * leader_pump() keeps the links alive and passes messages between the head and the members. What
 * takes time runs from the loop in serve(), and calls leader_pump() while it waits. */
#include "preflight/leader/leader.h"
#include "common/clock.h"
#include "net/ports.h"
#include "checks/host/hostnet.h"
#include "preflight/task/messages.h"
#include "preflight/leader/contact.h"
#include "preflight/leader/dialer.h"
#include "preflight/leader/inventory.h"
#include "preflight/leader/memo.h"
#include "findings/print.h"
#include "preflight/task/variables.h"
#include "preflight/verdict/verdict.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* How long a leader holds its peace: a head that has gone may have been cancelled, and one that is
 * silent may be about to report this node. */
#define GONE_HEAD_GRACE 1.5
#define SILENT_HEAD_GRACE 4
#define FAREWELL_SECONDS 2

/* Consumes the message. */
static void tell_head(struct leader *leader, json_t *message)
{
    if (leader->head)
        connection_give(leader->head, message);
    else
        json_array_append_new(leader->outbox, message);
}

/* Consumes the message. */
static void tell_members(struct leader *leader, json_t *message)
{
    for (long i = 0; i < leader->task->local_count; i++)
        connection_send(leader->tasks[i].link, message);
    json_decref(message);
}

static void call_probe(struct leader *leader, long local_id, int number, json_t *request)
{
    connection_give(leader->tasks[local_id].link,
                    json_pack("{ss si so}", "op", "probe", "number", number, "request", request));
}

void leader_ask_for_list(struct leader *leader, long local_id)
{
    if (!leader->tasks[local_id].asked_for_list)
        call_probe(leader, local_id, CALL_LIST, json_pack("{ss}", "op", "list"));
    leader->tasks[local_id].asked_for_list = true;
}

static bool will_check_gpus(const struct leader *leader)
{
    const struct request *request = &leader->task->request;
    return task_checks_gpus(leader->task) && !leader->memo &&
           (*request->step_gpus || request->free_gpus);
}

static void welcome(struct leader *leader, const struct hub_event *event)
{
    int id = json_int(event->message, "local_id", -1);
    if (id < 0 || id >= leader->task->local_count || leader->tasks[id].hello) {
        connection_close(event->connection);
        return;
    }
    connection_set_tag(event->connection, id);
    leader->tasks[id].link = event->connection;
    leader->tasks[id].hello = json_incref(event->message);
    leader->present++;
    if (leader->head)
        connection_give(event->connection, json_pack("{ss}", "op", "joined"));

    /* Starting the driver takes seconds, so that goes on during the roll call. */
    if (will_check_gpus(leader) && (id == 0 || *leader->task->request.step_gpus))
        leader_ask_for_list(leader, id);
}

static void member_event(struct leader *leader, const struct hub_event *event)
{
    struct local_task *member = &leader->tasks[event->tag];
    if (event->kind == HUB_LOST) {
        member->link = NULL;
        tell_head(leader,
                  json_pack("{ss sI si}", "op", "lost", "rank",
                            (json_int_t)leader->task->local_ranks[event->tag], "end", event->end));
    } else if (json_int(event->message, "number", 0) != CALL_LIST) {
        tell_head(leader, json_incref(event->message));
    } else if (!member->list) {
        member->list = json_incref(json_object_get(event->message, "reply"));
    }
}

static void report_presence(struct leader *leader)
{
    const struct task *task = leader->task;
    double now = clock_awake();
    if (!leader->head || leader->reported == leader->present ||
        (leader->present < task->local_count && now < leader->next_report))
        return;
    json_t *missing = json_array();
    for (long i = 0; i < task->local_count; i++)
        if (!leader->tasks[i].hello)
            json_array_append_new(missing, json_integer(task->local_ranks[i]));
    tell_head(leader, json_pack("{ss so}", "op", "present", "missing", missing));
    leader->reported = leader->present;
    leader->next_report = now + 0.5;
}

static void join_head(struct leader *leader, struct connection *link)
{
    const struct task *task = leader->task;
    const json_t *card = dialer_card(leader->dialer);
    leader->head = link;
    leader->next_report = clock_awake() + 0.5;
    connection_set_tag(link, TAG_HEAD);
    json_t *ranks = json_array();
    for (long i = 0; i < task->local_count; i++)
        json_array_append_new(ranks, json_integer(task->local_ranks[i]));
    tell_head(leader, json_pack("{ss ss sI so so si sb sO*}", "op", "hello", "version",
                                PACKAGE_VERSION, "node", (json_int_t)task->request.node, "name",
                                json_of_text(task->request.node_name), "ranks", ranks, "port",
                                leader->data_port, "by_pmix", card != NULL, "memo",
                                json_object_get(leader->memo, "check")));
    for (size_t i = 0; i < json_array_size(leader->outbox); i++)
        connection_send(link, json_array_get(leader->outbox, i));
    json_array_clear(leader->outbox);
    tell_members(leader, json_pack("{ss}", "op", "joined"));
}

static void pass_on_calls(struct leader *leader, const json_t *message)
{
    const json_t *calls = json_object_get(message, "calls");
    for (size_t i = 0; i < json_array_size(calls); i++) {
        json_t *call = json_array_get(calls, i);
        json_t *request = json_object_get(call, "request");
        if (json_is_null(json_object_get(request, "ids"))) /* for those that PMIx brought */
            json_object_set(request, "ids", json_object_get(dialer_ids(leader->dialer), "ids"));
        json_object_set_new(call, "op", json_string("probe"));
        json_object_set(call, "number", json_object_get(message, "number"));
        for (long id = 0; id < leader->task->local_count; id++)
            if (leader->task->local_ranks[id] == json_int(call, "rank", -1))
                connection_send(leader->tasks[id].link, call);
    }
}

static void pass_on_plan(struct leader *leader, json_t *plan)
{
    const struct task *task = leader->task;
    json_t *interface = json_object_get(leader->contact, "interface");
    bool by_site = *task->request.options.text[OPTION_INTERFACE] && task->request.node_count > 1;
    json_object_set_new(plan, "op", json_string("plan"));
    json_object_set(plan, "gpus", json_object_get(leader->inventory, "gpus"));
    if (by_site || json_flag(leader->contact, "gloo"))
        json_object_set(plan, "gloo_interface", interface);
    if (json_flag(plan, "steer_nccl"))
        json_object_set(plan, "nccl_interface", interface);
    for (long id = 0; id < task->local_count; id++) {
        json_object_set(plan, "binding",
                        json_array_get(json_object_get(leader->inventory, "ranks"), (size_t)id));
        connection_send(leader->tasks[id].link, plan);
    }
    leader->planned = true;
    if (!task_checks_gpus(task) || json_int(plan, "gpu_total", 0) == 0)
        dialer_release_pmix(leader->dialer);
}

static void take_verdict(struct leader *leader, const json_t *final)
{
    json_t *check = json_object_get(final, "memo");
    if (check) {
        json_t *memo = json_pack("{sO sO*}", "check", check, "list", leader->gpu_list);
        memo_store(leader->task, memo, clock_now());
        json_decref(memo);
    } else if (json_flag(final, "forget")) {
        memo_forget(leader->task);
    }
    if (leader->task->request.rank != 0) {
        struct findings findings = {0};
        findings_from_json(&findings, json_object_get(final, "findings"));
        print_findings(&findings);
        findings_clear(&findings);
    }
    leader->status = json_int(final, "status", 0);
    leader->finished = true;
}

static void head_event(struct leader *leader, const struct hub_event *event)
{
    json_t *message = event->message;
    if (event->kind == HUB_OPENED) {
        join_head(leader, event->connection);
    } else if (event->kind == HUB_LOST) {
        leader->head = NULL;
        leader->head_end = event->end;
        leader->head_lost = leader->finished = true;
    } else if (message_is(message, "probe")) {
        pass_on_calls(leader, message);
    } else if (message_is(message, "plan")) {
        pass_on_plan(leader, message);
    } else if (message_is(message, "doomed")) {
        tell_members(leader, json_incref(message));
    } else if (message_is(message, "final")) {
        take_verdict(leader, message);
    } else if (message_is(message, "welcome")) {
        snprintf(leader->head_name, sizeof(leader->head_name), "%s", json_text(message, "name"));
    } else {
        json_decref(leader->order);
        leader->order = json_incref(message);
    }
}

bool leader_pump(struct leader *leader, double deadline)
{
    if (leader->finished)
        return false;
    if (leader->dialer && !leader->head) {
        if ((leader->finished = dialer_gives_up(leader->dialer, &leader->trouble)))
            return false;
        if (!leader->stranded && (leader->stranded = dialer_is_stranded(leader->dialer)))
            tell_members(leader, json_pack("{ss}", "op", "doomed"));
        double due = dialer_tick(leader->dialer);
        deadline = due < deadline ? due : deadline;
    }
    report_presence(leader);

    struct hub_event event = hub_next(leader->hub, deadline);
    struct connection *opened;
    if (event.kind == HUB_IDLE || event.tag == TAG_JOB)
        return true;
    if (event.tag >= 0)
        member_event(leader, &event);
    else if (event.tag == TAG_HEAD)
        head_event(leader, &event);
    else if (event.tag == TAG_NEWCOMER && event.kind == HUB_MESSAGE)
        welcome(leader, &event);
    else if (event.tag <= TAG_DIALER && (opened = dialer_event(leader->dialer, &event)))
        join_head(leader, opened);
    return !leader->finished;
}

json_t *leader_await(struct leader *leader, struct job *job, double deadline)
{
    if (!job_done(job)) {
        hub_watch(leader->hub, job_fd(job), TAG_JOB);
        while (!job_done(job) && clock_awake() < deadline && leader_pump(leader, deadline))
            continue;
        hub_unwatch(leader->hub, job_fd(job));
    }
    return job_finish(job);
}

static json_t *run_host_order(void *hostnet, const json_t *order)
{
    return hostnet_execute(hostnet, order);
}

static bool fetch_ids(struct leader *leader, int number)
{
    double deadline = clock_awake() + leader->task->timeouts.link;
    bool asked = dialer_ask_for_ids(leader->dialer, number);
    while (asked && json_int(dialer_ids(leader->dialer), "number", -1) != number)
        if (clock_awake() >= deadline || !leader_pump(leader, deadline))
            return false;
    return asked;
}

static void obey(struct leader *leader)
{
    json_t *order = leader->order, *body = NULL;
    leader->order = NULL;
    if (message_is(order, "master")) {
        json_decref(leader->contact);
        leader->contact = contact_try(leader, order);
        body = json_incref(leader->contact);
    } else if (message_is(order, "fetch_ids")) {
        body = json_boolean(fetch_ids(leader, json_int(order, "number", 0)));
    } else if (message_is(order, "host") && leader->hostnet) {
        json_t *input = json_deep_copy(json_object_get(order, "order"));
        body = leader_await(leader, job_start(run_host_order, leader->hostnet, input),
                            clock_awake() + json_double(order, "seconds") + 1);
    }
    if (body)
        tell_head(leader, json_pack("{ss so}", "op", "answer", "body", body));
    json_decref(order);
}

static void serve(struct leader *leader)
{
    while (leader_pump(leader, clock_awake() + 1)) {
        if (!leader->inventory && leader->present == leader->task->local_count) {
            leader->inventory = inventory_take(leader);
            report_presence(leader);
            tell_head(leader, json_incref(leader->inventory));
        }
        while (leader->order)
            obey(leader);
    }
}

static void start_hostnet(struct leader *leader)
{
    const struct task *task = leader->task;
    if (task->request.node_count == 1 || task->request.options.check == CHECKS_OFF)
        return;
    int listener =
        ports_listen_for_data(task->request.options.ports, &task->key, &leader->data_port);
    struct key key = key_derive(&task->key, "host network");
    if (listener >= 0)
        leader->hostnet = hostnet_create(key.bytes, (int)task->request.node, listener);
    if (!leader->hostnet)
        leader->data_port = 0;
}

static void describe_lost_head(struct leader *leader)
{
    const char *own = leader->task->request.node_name;
    const char *head = *leader->head_name ? leader->head_name : task_node_name(leader->task, 0);
    if (leader->head_end == END_CLOSED) {
        finding_blame(findings_add(&leader->trouble, SEVERITY_FAULT, "lost_task",
                                   "rank 0 on %s " LOST_HELPER, head),
                      head);
        return;
    }
    struct finding *finding = findings_add(
        &leader->trouble, SEVERITY_FAULT, "lost_task",
        "%s lost contact with rank 0 on %s: that node has stopped, or the link between them %s",
        own, head, leader->head_end == END_DAMAGED ? "corrupts data" : "is cut");
    strlist_add(&finding->nodes, head);
    strlist_add(&finding->nodes, own);
}

static json_t *conclude_alone(void *context, const json_t *input)
{
    struct leader *leader = context;
    struct verdict verdict = {.by_pmix = json_flag(input, "by_pmix")};
    findings_move(&verdict.findings, &leader->trouble);
    int turn = *leader->task->request.job ? verdict_turn(leader->task->request.node) : 0;
    double grace = !leader->head_lost               ? 0.5
                   : leader->head_end == END_CLOSED ? GONE_HEAD_GRACE
                                                    : SILENT_HEAD_GRACE;
    int status = verdict_alone(leader->task, &verdict, grace, turn);
    verdict_clear(&verdict);
    return json_integer(status);
}

/* Without the head, the node decides for itself, and its members wait for that. */
static void go_on_alone(struct leader *leader)
{
    const struct task *task = leader->task;
    const json_t *card = dialer_card(leader->dialer);
    json_t *input = json_pack("{sb}", "by_pmix", card != NULL);
    if (leader->head_lost)
        describe_lost_head(leader);
    if (!leader->planned) {
        json_t *plan = variables_guess_plan(task, card);
        pass_on_plan(leader, plan);
        json_decref(plan);
    }
    if (task->request.options.on_fail != ON_FAIL_WARN)
        tell_members(leader, json_pack("{ss}", "op", "doomed"));
    dialer_destroy(leader->dialer);
    leader->dialer = NULL;
    leader->finished = false;
    json_t *status = leader_await(leader, job_start(conclude_alone, leader, input), HUGE_VAL);
    leader->status = (int)json_integer_value(status);
    json_decref(status);
}

/* Each member closes its link when it has the verdict. */
static void dismiss_members(struct leader *leader)
{
    tell_members(leader, json_pack("{ss si}", "op", "final", "status", leader->status));
    connection_close(leader->head);
    leader->head = NULL;
    double deadline = clock_awake() + FAREWELL_SECONDS;
    for (long id = 0; id < leader->task->local_count; id++) {
        while (leader->tasks[id].link && clock_awake() < deadline) {
            struct hub_event event = hub_next(leader->hub, deadline);
            if (event.kind == HUB_LOST && event.tag >= 0)
                leader->tasks[event.tag].link = NULL;
        }
    }
}

void leader_run(const struct task *task, int listener, int head_channel)
{
    /* Never freed: the process is about to end, and jobs that were left behind may still use it. */
    static struct leader leader;
    leader = (struct leader){.task = task, .outbox = json_array()};
    leader.tasks = must_calloc((size_t)task->local_count, sizeof(*leader.tasks));
    leader.hub = hub_create(&task->key, task->timeouts.silence, (size_t)task->local_count + 64);
    hub_listen(leader.hub, listener, TAG_NEWCOMER);
    if (head_channel >= 0)
        hub_adopt(leader.hub, head_channel, false, TAG_HEAD);
    else
        leader.dialer = dialer_create(task, leader.hub, TAG_DIALER);
    leader.memo = task->checks ? memo_load(task, clock_now()) : NULL;
    start_hostnet(&leader);

    serve(&leader);
    if (leader.head_lost || leader.trouble.count)
        go_on_alone(&leader);
    dismiss_members(&leader);
    dialer_destroy(leader.dialer);
    hub_destroy(leader.hub);
}
