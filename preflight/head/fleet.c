/* fleet.c - the head's links to every node's leader. */
#include "preflight/head/fleet.h"
#include "common/clock.h"
#include "preflight/head/loss.h"
#include "preflight/task/messages.h"
#include "findings/print.h"

#include <stdlib.h>

/* Losses with one cause come this close together. If the cause is that the step was cancelled, the
 * signal has reached the head too by then, and nobody is blamed. */
#define SETTLE_SECONDS 1.5
#define SPARE_STRANGERS 256

/* A leader's link is tagged with its node. */
enum { TAG_NEWCOMER = -1, TAG_FIRST_WATCH = -2 };

void fleet_init(struct fleet *fleet, const struct task *task, struct findings *findings,
                int own_leader, int listener)
{
    size_t ranks = (size_t)task->request.world_size;
    *fleet = (struct fleet){.task = task, .findings = findings};
    fleet->count = (size_t)task->request.node_count;
    fleet->nodes = must_calloc(fleet->count, sizeof(*fleet->nodes));
    for (size_t n = 0; n < fleet->count; n++)
        fleet->nodes[n].name = task_node_name(task, (long)n);
    fleet->node_of_rank = memset(must_calloc(ranks, sizeof(int)), -1, ranks * sizeof(int));
    for (size_t i = 0; i < FLEET_WATCHES; i++)
        fleet->watches[i].fd = -1;
    fleet->hub = hub_create(&task->key, task->timeouts.silence, fleet->count + SPARE_STRANGERS);
    hub_adopt(fleet->hub, own_leader, true, TAG_NEWCOMER);
    if (listener >= 0)
        hub_listen(fleet->hub, listener, TAG_NEWCOMER);
}

void fleet_clear(struct fleet *fleet)
{
    for (size_t n = 0; n < fleet->count; n++) {
        json_decref(fleet->nodes[n].hello);
        json_decref(fleet->nodes[n].missing);
        json_decref(fleet->nodes[n].inventory);
    }
    hub_destroy(fleet->hub);
    free(fleet->nodes);
    free(fleet->node_of_rank);
}

static bool claim_ranks(struct fleet *fleet, const json_t *ranks, int node)
{
    for (size_t i = 0; i < json_array_size(ranks); i++) {
        json_int_t rank = json_integer_value(json_array_get(ranks, i));
        if (rank < 0 || rank >= fleet->task->request.world_size || fleet->node_of_rank[rank] >= 0)
            return false;
        fleet->node_of_rank[rank] = node;
    }
    return json_array_size(ranks) > 0;
}

/* Only a holder of the key gets here, so a misfit is a mistake in the launch. */
static void refuse_misfit(struct fleet *fleet, const struct hub_event *event)
{
    const char *name = json_text(event->message, "name");
    if (!fleet->broken) {
        struct finding *finding = findings_add(
            fleet->findings, SEVERITY_REFUSAL, "layout_mismatch",
            "%s claims a node number or ranks that are taken, or outside the step", name);
        strlist_add(&finding->nodes, name);
    }
    fleet->broken = fleet->must_kill = true;
    connection_close(event->connection);
}

/* An upgrade that is under way must not stop a step that never asked for us. */
static void compare_version(struct fleet *fleet, const json_t *hello)
{
    if (fleet->mixed || strcmp(json_text(hello, "version"), PACKAGE_VERSION) == 0)
        return;
    const char *name = json_text(hello, "name");
    struct finding *finding = findings_add(
        fleet->findings, fleet->task->request.by_default ? SEVERITY_WARNING : SEVERITY_REFUSAL,
        "version_mismatch",
        "%s has spank-ddp %.20s, and rank 0's node " PACKAGE_VERSION ", so nothing can be checked",
        name, json_text(hello, "version"));
    strlist_add(&finding->nodes, name);
    finding_set_cure(finding, "the same version must be installed on both");
    fleet->mixed = true;
}

static void welcome(struct fleet *fleet, const struct hub_event *event)
{
    json_t *hello = event->message;
    int index = json_int(hello, "node", -1);
    compare_version(fleet, hello);
    if (index < 0 || (size_t)index >= fleet->count || fleet->nodes[index].hello ||
        !claim_ranks(fleet, json_object_get(hello, "ranks"), index)) {
        refuse_misfit(fleet, event);
        return;
    }
    struct fleet_node *node = &fleet->nodes[index];
    node->hello = json_incref(hello);
    /* A heterogeneous step's names may be out of order; the missing keep those that are left. */
    for (size_t n = 0; fleet->task->request.heterogeneous && n < fleet->count; n++)
        if (!fleet->nodes[n].hello && strcmp(fleet->nodes[n].name, json_text(hello, "name")) == 0)
            fleet->nodes[n].name = node->name;
    node->name = json_text(hello, "name");
    node->link = event->connection;
    connection_set_tag(node->link, index);
    net_own_address(connection_fd(node->link), node->via);
    connection_give(node->link, json_pack("{ss so}", "op", "welcome", "name",
                                          json_of_text(fleet->task->request.node_name)));
}

static void note_loss(struct fleet *fleet, struct fleet_node *node, long rank,
                      enum connection_end end)
{
    if (node->lost)
        return;
    node->lost = true;
    node->lost_rank = rank;
    node->end = end;
    fleet->losses++;
}

static void stop_awaiting(struct fleet *fleet, struct fleet_node *node)
{
    fleet->awaited -= node->awaited;
    node->awaited = false;
    node->answer = NULL;
}

static void take_message(struct fleet *fleet, struct fleet_node *node, json_t *message)
{
    if (message_is(message, "answer") && node->answer) {
        *node->answer = json_incref(json_object_get(message, "body"));
        stop_awaiting(fleet, node);
    } else if (message_is(message, "probed")) {
        fleet_take_probe_reply(fleet, message);
    } else if (message_is(message, "present")) {
        json_decref(node->missing);
        node->missing = json_incref(json_object_get(message, "missing"));
        fleet->complete += json_array_size(node->missing) == 0;
    } else if (message_is(message, "inventory") && !node->inventory) {
        node->inventory = json_incref(message);
        if (!node->answer)
            stop_awaiting(fleet, node);
    } else if (message_is(message, "lost")) {
        note_loss(fleet, node, json_int(message, "rank", -1), json_int(message, "end", END_CLOSED));
    }
}

void fleet_pump(struct fleet *fleet, double deadline)
{
    struct hub_event event = hub_next(fleet->hub, deadline);
    if (event.kind == HUB_READABLE) {
        int watch = TAG_FIRST_WATCH - event.tag;
        if (fleet->watches[watch].ready)
            fleet->watches[watch].ready(fleet->watches[watch].context);
    } else if (event.kind == HUB_MESSAGE && event.tag == TAG_NEWCOMER) {
        welcome(fleet, &event);
    } else if (event.kind == HUB_MESSAGE) {
        take_message(fleet, &fleet->nodes[event.tag], event.message);
    } else if (event.kind == HUB_LOST && event.tag >= 0) {
        fleet->nodes[event.tag].link = NULL;
        note_loss(fleet, &fleet->nodes[event.tag], -1, event.end);
    }
}

bool fleet_is_whole(struct fleet *fleet)
{
    if (fleet->losses && !fleet->broken) {
        for (double deadline = clock_awake() + SETTLE_SECONDS; clock_awake() < deadline;)
            fleet_pump(fleet, deadline);
        loss_report_lost(fleet);
        fleet->broken = true;
    }
    return !fleet->broken;
}

void fleet_watch(struct fleet *fleet, int fd, fleet_watch_fn *ready, void *context)
{
    for (int i = 0; i < FLEET_WATCHES; i++) {
        if (fleet->watches[i].fd < 0) {
            fleet->watches[i].fd = fd;
            fleet->watches[i].ready = ready;
            fleet->watches[i].context = context;
            hub_watch(fleet->hub, fd, TAG_FIRST_WATCH - i);
            return;
        }
    }
}

void fleet_unwatch(struct fleet *fleet, int fd)
{
    for (int i = 0; i < FLEET_WATCHES; i++)
        if (fleet->watches[i].fd == fd)
            fleet->watches[i].fd = -1;
    hub_unwatch(fleet->hub, fd);
}

json_t *fleet_await(struct fleet *fleet, struct job *job, double seconds)
{
    fleet_watch(fleet, job_fd(job), NULL, NULL);
    for (double deadline = clock_awake() + seconds; !job_done(job) && clock_awake() < deadline;)
        fleet_pump(fleet, deadline);
    fleet_unwatch(fleet, job_fd(job));
    return job_finish(job);
}

void fleet_tell(struct fleet *fleet, json_t *message)
{
    for (size_t n = 0; n < fleet->count; n++)
        connection_send(fleet->nodes[n].link, message);
    json_decref(message);
}

static struct strlist awaited_names(const struct fleet *fleet)
{
    struct strlist names = {0};
    for (size_t n = 0; n < fleet->count; n++)
        if (fleet->nodes[n].awaited)
            strlist_add(&names, fleet->nodes[n].name);
    return names;
}

bool fleet_wait(struct fleet *fleet, double seconds, const char *what)
{
    struct notice notice = notice_start();
    double deadline = notice.started + seconds;
    while (fleet->awaited && fleet_is_whole(fleet) && clock_awake() < deadline) {
        int waited = notice_due(&notice);
        if (waited) {
            struct strlist names = awaited_names(fleet);
            loss_print_wait(&names, what, waited);
            strlist_clear(&names);
        }
        fleet_pump(fleet, deadline);
    }
    if (fleet->awaited && fleet_is_whole(fleet)) {
        struct strlist names = awaited_names(fleet);
        loss_report_overdue(fleet, &names, what, seconds);
        strlist_clear(&names);
        fleet->broken = true;
    }
    for (size_t n = 0; fleet->awaited && n < fleet->count; n++)
        stop_awaiting(fleet, &fleet->nodes[n]);
    return fleet_is_whole(fleet);
}

bool fleet_ask(struct fleet *fleet, json_t *const *messages, json_t **answers, double seconds,
               const char *what)
{
    for (size_t n = 0; n < fleet->count; n++) {
        answers[n] = NULL;
        if (!messages[n])
            continue;
        fleet->nodes[n].awaited = true;
        fleet->nodes[n].answer = &answers[n];
        fleet->awaited++;
        connection_send(fleet->nodes[n].link, messages[n]);
    }
    return fleet_wait(fleet, seconds, what);
}
