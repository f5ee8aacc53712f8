/* dialer.c - a leader's first contact with rank 0.
 *
 * Both routes only supply targets, which are dialled again and again until one proves the key.
 * PMIx supplies the addresses on rank 0's card. The direct route supplies rank 0's host with each
 * port that the key allows; it starts at once without PMIx, and otherwise when PMIx is slow.
 *
 * A refused connection means that rank 0 is merely late. Silence means a firewall or a cut. */
#include "preflight/leader/dialer.h"
#include "common/clock.h"
#include "pmix_glue/bridge.h"
#include "net/card.h"
#include "net/ports.h"
#include "net/interfaces.h"
#include "wire/job.h"
#include "wire/json.h"
#include "findings/print.h"
#include "preflight/slurm/commands.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define PMIX_HEAD_START 2.0 /* before the direct route joins in */
#define NOTE_AFTER 2.0      /* with the card but no link, tell rank 0 through PMIx */
#define HEAD_SPEAKS_WITHIN 4.0
#define STAGGER 0.1 /* between targets, so that all nodes tend to take the same one */
#define MAX_TARGETS 2048
#define MAX_HOSTS 256
#define REJECTIONS 3

enum { TAG_BRIDGE, TAG_LOOKUP, TAG_FIRST_TARGET };

struct target {
    char address[NET_TEXT_SIZE];
    int port;
    struct connection *link;
    double added, due;
};

struct dialer {
    const struct task *task;
    struct hub *hub;
    int first_tag;
    struct interfaces own;
    struct strlist hosts; /* where rank 0 may be */
    struct notice notice;

    struct bridge *bridge;
    bool bridge_ended;
    json_t *card, *ids;
    double card_time;
    bool noted;

    double direct_time; /* when that route starts */
    int lookups;        /* the first by name, the second by asking Slurm */
    struct job *lookup;

    struct target *targets;
    size_t target_count;
    bool answered; /* by rank 0's host, if only with a refusal */
    int rejections, last_error;
};

static void list_hosts(struct dialer *dialer)
{
    const struct task *task = dialer->task;
    bool anywhere = task->request.node == 0 || !task_head_is_first(task);
    if (*task->request.head_host) {
        strlist_add(&dialer->hosts, task->request.head_host);
        return;
    }
    for (long node = 0; node < (anywhere ? task->request.node_count : 1); node++)
        if (node != task->request.node && dialer->hosts.count < MAX_HOSTS)
            strlist_add(&dialer->hosts, task_node_name(task, node));
}

struct dialer *dialer_create(const struct task *task, struct hub *hub, int first_tag)
{
    struct dialer *dialer = must_calloc(1, sizeof(*dialer));
    *dialer = (struct dialer){.task = task, .hub = hub, .first_tag = first_tag};
    dialer->own = interfaces_read("");
    dialer->notice = notice_start();
    dialer->direct_time = clock_awake();
    dialer->last_error = ETIMEDOUT;
    list_hosts(dialer);
    if (task->request.use_pmix && (dialer->bridge = bridge_start())) {
        bridge_get(dialer->bridge, CARD_NAME, 0);
        hub_watch(hub, bridge_fd(dialer->bridge), first_tag - TAG_BRIDGE);
        dialer->direct_time += PMIX_HEAD_START;
    }
    return dialer;
}

static void add_target(struct dialer *dialer, const char *address, int port, double delay)
{
    double now = clock_awake();
    for (struct target *old = dialer->targets; old < dialer->targets + dialer->target_count;
         old++) {
        if (old->port == port && strcmp(old->address, address) == 0) {
            old->added = old->due = now;
            return;
        }
    }
    if (dialer->target_count == MAX_TARGETS || strlen(address) >= NET_TEXT_SIZE)
        return;
    dialer->targets = must_grow(dialer->targets, dialer->target_count, sizeof(struct target));
    struct target *target = &dialer->targets[dialer->target_count++];
    *target = (struct target){.port = port, .added = now - delay * 10, .due = now + delay};
    memcpy(target->address, address, strlen(address) + 1);
}

/* Our own addresses can be rank 0's only where two nodes share a host, so they come last. */
static void add_targets(struct dialer *dialer, const json_t *addresses, int port, double delay)
{
    struct strlist list = {0};
    json_to_strlist(addresses, &list);
    for (int own = 0, turn = 0; own <= 1; own++)
        for (size_t i = 0; i < list.count; i++)
            if (strlist_has(&dialer->own.addresses, list.items[i]) == own)
                add_target(dialer, list.items[i], port,
                           delay +
                               (dialer->hosts.count > 1 && !dialer->card ? 0 : STAGGER * turn++));
    strlist_clear(&list);
}

static json_t *look_up(void *context, const json_t *input)
{
    const struct task *task = context;
    struct strlist hosts = {0}, addresses = {0};
    json_to_strlist(json_object_get(input, "hosts"), &hosts);
    if (json_flag(input, "ask_slurm")) {
        char *list = strlist_join(&hosts, ",");
        char *nodes =
            slurm_command(task, (const char *const[]){"scontrol", "show", "node", list, NULL}, "");
        strlist_clear(&hosts);
        for (const char *at = nodes; at && (at = strstr(at, " NodeAddr=")); at++) {
            char *address = slurm_field(at, "NodeAddr");
            strlist_add(&hosts, address);
            free(address);
        }
        free(nodes);
        free(list);
    }
    for (size_t i = 0; i < hosts.count; i++)
        interfaces_resolve(hosts.items[i], &addresses);
    json_t *result = json_of_strlist(&addresses);
    strlist_clear(&hosts);
    strlist_clear(&addresses);
    return result;
}

static void drop_lookup(struct dialer *dialer, json_t **addresses)
{
    if (!dialer->lookup)
        return;
    hub_unwatch(dialer->hub, job_fd(dialer->lookup));
    json_t *result = job_finish(dialer->lookup);
    dialer->lookup = NULL;
    if (addresses)
        *addresses = result;
    else
        json_decref(result);
}

/* A node's name need not be a host's. Slurm is asked only when the name leads nowhere, and else
 * late and not by all nodes at once. */
static bool lookup_is_due(const struct dialer *dialer, double now)
{
    const struct request *request = &dialer->task->request;
    double waited = now - dialer->direct_time;
    if (dialer->card || waited < 0 || request->options.bootstrap == BOOTSTRAP_PMIX)
        return false;
    if (dialer->lookups == 0)
        return true;
    bool nowhere = !dialer->lookup && dialer->target_count == 0;
    return dialer->lookups == 1 && *request->job && !*request->head_host &&
           (nowhere || waited > (dialer->answered ? 10 + (double)request->node / 100 : 1));
}

static void start_lookup(struct dialer *dialer)
{
    drop_lookup(dialer, NULL);
    json_t *input = json_pack("{so sb}", "hosts", json_of_strlist(&dialer->hosts), "ask_slurm",
                              dialer->lookups++ > 0);
    dialer->lookup = job_start(look_up, (void *)dialer->task, input);
    hub_watch(dialer->hub, job_fd(dialer->lookup), dialer->first_tag - TAG_LOOKUP);
}

static void take_lookup(struct dialer *dialer)
{
    const struct task *task = dialer->task;
    json_t *addresses = NULL;
    drop_lookup(dialer, &addresses);
    if (task->request.head_port)
        add_targets(dialer, addresses, (int)task->request.head_port, 0);
    for (int choice = 0; !task->request.head_port && choice < PORTS_CONTROL_CHOICES; choice++)
        add_targets(dialer, addresses,
                    ports_control(task->request.options.ports, &task->key, choice),
                    choice * STAGGER);
    json_decref(addresses);
}

static void take_card(struct dialer *dialer)
{
    if (!bridge_receive(dialer->bridge)) {
        dialer_release_pmix(dialer);
        if (dialer->direct_time > clock_awake())
            dialer->direct_time = clock_awake();
    }
    for (const char *text; (text = bridge_next(dialer->bridge));) {
        json_t *content = card_open(&dialer->task->key, text);
        if (json_object_get(content, "ids")) {
            json_decref(dialer->ids);
            dialer->ids = content;
            continue;
        }
        if (dialer->card || !content) {
            json_decref(content);
            continue;
        }
        dialer->card = content;
        dialer->card_time = clock_awake();
        add_targets(dialer, json_object_get(dialer->card, "addresses"),
                    json_int(dialer->card, "port", 0), 0);
    }
}

static void leave_note(struct dialer *dialer)
{
    json_t *note = json_pack("{sI si}", "node", (json_int_t)dialer->task->request.node, "error",
                             dialer->last_error);
    char *sealed = card_seal(&dialer->task->key, note);
    bridge_put(dialer->bridge, NOTE_NAME, sealed);
    free(sealed);
    json_decref(note);
    dialer->noted = true;
}

static const char *head_name(const struct dialer *dialer)
{
    if (*json_text(dialer->card, "name"))
        return json_text(dialer->card, "name");
    return dialer->hosts.count == 1 ? dialer->hosts.items[0] : "its node";
}

double dialer_tick(struct dialer *dialer)
{
    double now = clock_awake(), next = now + STAGGER;
    if (lookup_is_due(dialer, now))
        start_lookup(dialer);
    if (dialer->card && !dialer->noted && now > dialer->card_time + NOTE_AFTER)
        leave_note(dialer);
    int waited = dialer->task->request.node <= 1 && !dialer->card ? notice_due(&dialer->notice) : 0;
    if (waited)
        print_line("waiting for rank 0 on %s to arrive (%d s so far)", head_name(dialer), waited);

    for (size_t i = 0; i < dialer->target_count; i++) {
        struct target *target = &dialer->targets[i];
        struct net_address address;
        if (!target->link && target->due <= now &&
            net_parse(target->address, target->port, &address))
            target->link =
                hub_dial(dialer->hub, &address, dialer->first_tag - TAG_FIRST_TARGET - (int)i);
        else if (!target->link && target->due > now && target->due < next)
            next = target->due;
    }
    return next;
}

static void note_failure(struct dialer *dialer, struct target *target,
                         const struct hub_event *event)
{
    double now = clock_awake(), pause = (now - target->added) / 10 + 0.003;
    target->link = NULL;
    target->due = now + (pause < 1 ? pause : 1);
    dialer->rejections += event->end == END_REJECTED;
    if (!strlist_has(&dialer->own.addresses, target->address) || dialer->target_count == 1)
        dialer->last_error = event->error;
    dialer->answered |= event->end == END_REJECTED || event->error == ECONNREFUSED;
}

static void stop_dialling(struct dialer *dialer, const struct connection *but)
{
    for (size_t i = 0; i < dialer->target_count; i++)
        if (dialer->targets[i].link != but)
            connection_close(dialer->targets[i].link);
    dialer->target_count = 0;
    drop_lookup(dialer, NULL);
    if (dialer->bridge)
        bridge_cancel_gets(dialer->bridge);
}

struct connection *dialer_event(struct dialer *dialer, const struct hub_event *event)
{
    int index = dialer->first_tag - event->tag;
    if (index == TAG_BRIDGE) {
        take_card(dialer);
    } else if (index == TAG_LOOKUP) {
        take_lookup(dialer);
    } else if (event->kind == HUB_LOST) {
        note_failure(dialer, &dialer->targets[index - TAG_FIRST_TARGET], event);
    } else if (event->kind == HUB_OPENED) {
        stop_dialling(dialer, event->connection);
        return event->connection;
    }
    return NULL;
}

static void report_unreachable(const struct dialer *dialer, struct findings *out)
{
    const struct request *request = &dialer->task->request;
    int port = json_int(dialer->card, "port", dialer->target_count ? dialer->targets[0].port : 0);
    struct finding *finding =
        findings_add(out, SEVERITY_FAULT, "master_unreachable",
                     "%s cannot reach rank 0 on %s, port %d: %s; the fault may be at either end",
                     request->node_name, head_name(dialer), port, strerror(dialer->last_error));
    strlist_add(&finding->nodes, request->node_name);
    strlist_add(&finding->nodes, head_name(dialer));
    finding_set_cure(finding, "TCP ports %d-%d must be open between the nodes",
                     request->head_port ? port : request->options.ports.first,
                     request->head_port ? port : request->options.ports.last);
}

/* For how long rank 0's host has given no answer on the direct route. */
static double unanswered_for(const struct dialer *dialer)
{
    bool silent = !dialer->card && !dialer->answered && dialer->target_count > 0;
    return silent ? clock_awake() - dialer->direct_time : 0;
}

bool dialer_is_stranded(const struct dialer *dialer)
{
    return dialer->noted || unanswered_for(dialer) > NOTE_AFTER;
}

/* Slurm's nodes are up before a step starts; a machine of ddp-run's may still be booting. */
static bool is_cut_off(const struct dialer *dialer, bool expired)
{
    const struct task *task = dialer->task;
    if (dialer->card)
        return clock_awake() > dialer->card_time + task->timeouts.link + HEAD_SPEAKS_WITHIN;
    if (expired)
        return unanswered_for(dialer) > 0;
    return !*task->request.head_host && unanswered_for(dialer) > 2 * task->timeouts.link;
}

bool dialer_gives_up(const struct dialer *dialer, struct findings *out)
{
    const struct task *task = dialer->task;
    const struct timeouts *timeouts = &task->timeouts;
    bool expired = clock_awake() > task->started + timeouts->arrival;

    if (task->request.head_port && dialer->rejections >= REJECTIONS) {
        finding_set_cure(findings_add(out, SEVERITY_REFUSAL, "wrong_key",
                                      "rank 0 on %s, port %ld, does not have the key that %s has",
                                      head_name(dialer), task->request.head_port,
                                      task->request.node_name),
                         "give every machine the same key");
    } else if (is_cut_off(dialer, expired)) {
        report_unreachable(dialer, out);
    } else if (expired && !dialer->card) {
        struct finding *finding = findings_add(
            out, SEVERITY_FAULT, "missing_task", "rank 0 on %s did not arrive within %.0f s%s",
            head_name(dialer), timeouts->arrival,
            dialer->lookups && !dialer->target_count ? ", and that name does not resolve" : "");
        if (dialer->hosts.count == 1)
            finding_blame(finding, head_name(dialer));
    } else {
        return false;
    }
    return true;
}

const json_t *dialer_card(const struct dialer *dialer)
{
    return dialer ? dialer->card : NULL;
}

bool dialer_ask_for_ids(struct dialer *dialer, int number)
{
    if (!dialer || !dialer->bridge || dialer->bridge_ended)
        return false;
    char *name = must_format(NCCL_IDS_NAME "%d", number);
    bridge_get(dialer->bridge, name, 0);
    free(name);
    return true;
}

const json_t *dialer_ids(const struct dialer *dialer)
{
    return dialer ? dialer->ids : NULL;
}

void dialer_release_pmix(struct dialer *dialer)
{
    if (!dialer || !dialer->bridge)
        return;
    hub_unwatch(dialer->hub, bridge_fd(dialer->bridge));
    bridge_release(dialer->bridge);
    dialer->bridge_ended = true;
}

void dialer_destroy(struct dialer *dialer)
{
    if (!dialer)
        return;
    stop_dialling(dialer, NULL);
    dialer_release_pmix(dialer);
    bridge_stop(dialer->bridge);
    json_decref(dialer->ids);
    interfaces_clear(&dialer->own);
    strlist_clear(&dialer->hosts);
    json_decref(dialer->card);
    free(dialer->targets);
    free(dialer);
}
