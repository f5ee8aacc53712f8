/* dialer.c - an agent's first contact with rank 0.
 *
 * Both routes only supply targets, which are dialled again and again until one proves the key.
 * PMIx supplies the addresses on rank 0's contact address. The direct route supplies rank 0's host
 * with each port that the key allows; it starts at once without PMIx, and otherwise when PMIx is
 * slow. Both need the network of the nodes' names. Where only another one joins them, the user's
 * MASTER_ADDR leads to rank 0, or the contact address that it broadcasts on the site's interfaces.
 *
 * A refused connection means that rank 0 is merely late. Silence means a firewall or a cut. */
#include "agent/node/dialer.h"
#include "common/base/clock.h"
#include "common/base/timing.h"
#include "common/findings/print.h"
#include "common/net/beacon.h"
#include "common/net/contact.h"
#include "common/net/interfaces.h"
#include "common/net/ports.h"
#include "common/slurm/controller.h"
#include "pmix_glue/bridge.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STAGGER 0.1 /* between targets, so that all nodes tend to take the same one */
#define MAX_TARGETS 2048
#define MAX_HOSTS 256
#define THIRD_NODE_SECONDS (SECONDS(AGENT_LEAVES_NOTE_MS) / 2)
#define USERS_ADDRESS_DELAY 0.5 /* so that the names come first */

enum { TAG_BRIDGE, TAG_LOOKUP, TAG_USERS_LOOKUP, TAG_BEACON, TAG_FIRST_TARGET };

struct target {
    char address[NET_TEXT_SIZE];
    int port;
    struct connection *connection;
    double added, due;
};

struct dialer {
    const struct task *task;
    struct hub *hub;
    int first_tag, beacon;
    struct interfaces own;
    struct strlist hosts; /* where rank 0 may be */
    struct notice notice;

    struct bridge *bridge;
    struct message contact, ids; /* MESSAGE_NONE until each has come */
    double contact_time;
    struct worker *third; /* tries a third node, for the note */
    bool bridge_ended, noted;

    double direct_time; /* when that route starts */
    int lookups;        /* the first by name, the second by asking Slurm */
    struct worker *lookup, *users_lookup;
    const char *users_address; /* until it is looked up */

    struct target *targets;
    size_t target_count;
    bool answered; /* by rank 0's host, if only with a refusal */
    int rejections, last_error;
};

static void list_hosts(struct dialer *dialer)
{
    const struct task *task = dialer->task;
    bool anywhere = task->request.layout.node == 0 || !task_coordinator_is_first(task);
    if (*task->request.rendezvous.coordinator_host) {
        strlist_add(&dialer->hosts, task->request.rendezvous.coordinator_host);
        return;
    }
    for (long node = 0; node < (anywhere ? task->request.layout.node_count : 1); node++)
        if (node != task->request.layout.node && dialer->hosts.count < MAX_HOSTS)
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
    if (!*task->request.rendezvous.coordinator_host &&
        task->request.options.bootstrap != BOOTSTRAP_PMIX)
        dialer->users_address = task_env(task, "MASTER_ADDR");
    int beacon_port = ports_control(task->request.options.ports, &task->key, 0);
    dialer->beacon = task_has_beacon(task) ? beacon_listen(beacon_port) : -1;
    if (dialer->beacon >= 0)
        hub_watch(hub, dialer->beacon, first_tag - TAG_BEACON);
    if (task->request.rendezvous.use_pmix && (dialer->bridge = bridge_start())) {
        bridge_get(dialer->bridge, CONTACT_NAME, 0);
        hub_watch(hub, bridge_fd(dialer->bridge), first_tag - TAG_BRIDGE);
        dialer->direct_time += SECONDS(AGENT_TRIES_DIRECT_MS);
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
static void add_targets(struct dialer *dialer, const struct strlist *list, int port, double delay)
{
    for (int own = 0, turn = 0; own <= 1; own++)
        for (size_t i = 0; i < list->count; i++)
            if (strlist_has(&dialer->own.addresses, list->items[i]) == own)
                add_target(dialer, list->items[i], port,
                           delay + (dialer->hosts.count > 1 && !dialer->contact.kind
                                        ? 0
                                        : STAGGER * turn++));
}

struct lookup {
    bool ask_slurm;
    struct strlist hosts, addresses;
};

static void look_up(void *data)
{
    struct lookup *lookup = data;
    if (lookup->ask_slurm) {
        char *list = strlist_join(&lookup->hosts, ",");
        struct records found = controller_ask(CONTROLLER_SECONDS, "nodes", list, NULL);
        strlist_clear(&lookup->hosts);
        for (size_t i = 0; i < found.node_count; i++)
            strlist_add(&lookup->hosts, found.nodes[i].address);
        records_clear(&found);
        free(list);
    }
    for (size_t i = 0; i < lookup->hosts.count; i++)
        interfaces_resolve(lookup->hosts.items[i], &lookup->addresses);
    strlist_clear(&lookup->hosts);
}

/* Returns the addresses that it found, if it has ended. */
static struct strlist finish_lookup(struct dialer *dialer, struct worker **worker)
{
    struct lookup lookup = {0};
    if (*worker) {
        hub_unwatch(dialer->hub, worker_fd(*worker));
        worker_finish(*worker, &lookup);
    }
    *worker = NULL;
    return lookup.addresses;
}

static void drop_lookup(struct dialer *dialer, struct worker **worker)
{
    struct strlist addresses = finish_lookup(dialer, worker);
    strlist_clear(&addresses);
}

/* A node's name need not be a host's. Slurm is asked only when the name leads nowhere, and else
 * late and not by all nodes at once. */
static bool lookup_is_due(const struct dialer *dialer, double now)
{
    const struct request *request = &dialer->task->request;
    double waited = now - dialer->direct_time;
    if (dialer->contact.kind || waited < 0 || request->options.bootstrap == BOOTSTRAP_PMIX)
        return false;
    if (dialer->lookups == 0)
        return true;
    bool nowhere = !dialer->lookup && dialer->target_count == 0;
    return dialer->lookups == 1 && *request->slurm.job && !*request->rendezvous.coordinator_host &&
           (nowhere || waited > (dialer->answered ? 10 + (double)request->layout.node / 100 : 1));
}

static void start_lookup(struct dialer *dialer)
{
    drop_lookup(dialer, &dialer->lookup);
    struct lookup lookup = {.ask_slurm = dialer->lookups++ > 0};
    strlist_add_all(&lookup.hosts, &dialer->hosts);
    dialer->lookup = worker_start(look_up, &lookup, sizeof(lookup));
    hub_watch(dialer->hub, worker_fd(dialer->lookup), dialer->first_tag - TAG_LOOKUP);
}

static void start_users_lookup(struct dialer *dialer)
{
    struct lookup lookup = {0};
    strlist_add(&lookup.hosts, dialer->users_address);
    dialer->users_address = NULL;
    dialer->users_lookup = worker_start(look_up, &lookup, sizeof(lookup));
    hub_watch(dialer->hub, worker_fd(dialer->users_lookup), dialer->first_tag - TAG_USERS_LOOKUP);
}

/* A refusal from this very node would pass for one from rank 0's. */
static bool leads_elsewhere(const struct dialer *dialer, const struct strlist *addresses)
{
    for (size_t i = 0; i < addresses->count; i++)
        if (net_is_loopback(addresses->items[i]) ||
            strlist_has(&dialer->own.addresses, addresses->items[i]))
            return false;
    return true;
}

static void take_lookup(struct dialer *dialer, struct worker **worker)
{
    const struct task *task = dialer->task;
    struct strlist addresses = finish_lookup(dialer, worker);
    if (worker == &dialer->users_lookup && !leads_elsewhere(dialer, &addresses))
        strlist_clear(&addresses);
    if (task->request.rendezvous.coordinator_port)
        add_targets(dialer, &addresses, (int)task->request.rendezvous.coordinator_port, 0);
    for (int choice = 0;
         !task->request.rendezvous.coordinator_port && choice < PORTS_CONTROL_CHOICES; choice++)
        add_targets(dialer, &addresses,
                    ports_control(task->request.options.ports, &task->key, choice),
                    choice * STAGGER);
    strlist_clear(&addresses);
}

static void read_pmix(struct dialer *dialer)
{
    if (!bridge_receive(dialer->bridge)) {
        dialer_release_pmix(dialer);
        if (dialer->direct_time > clock_awake())
            dialer->direct_time = clock_awake();
    }
    for (const char *text; (text = bridge_next(dialer->bridge));) {
        struct message message = message_unseal(&dialer->task->key, text);
        if (message.kind == MESSAGE_NCCL_IDS) {
            message_clear(&dialer->ids);
            dialer->ids = message;
        } else if (message.kind == MESSAGE_CONTACT && !dialer->contact.kind) {
            dialer->contact = message;
            dialer->contact_time = clock_awake();
            add_targets(dialer, &message.contact.addresses, message.contact.port, 0);
        } else {
            message_clear(&message);
        }
    }
}

static void close_beacon(struct dialer *dialer)
{
    if (dialer->beacon < 0)
        return;
    hub_unwatch(dialer->hub, dialer->beacon);
    close(dialer->beacon);
    dialer->beacon = -1;
}

static void read_beacon(struct dialer *dialer)
{
    char *text = beacon_receive(dialer->beacon);
    struct message message = message_unseal(&dialer->task->key, text ? text : "");
    if (message.kind == MESSAGE_CONTACT) {
        add_targets(dialer, &message.contact.addresses, message.contact.port, 0);
        close_beacon(dialer);
    }
    message_clear(&message);
    free(text);
}

struct third_node {
    const char *name;
    int port, error;
};

static void reach_third_node(void *data)
{
    struct third_node *third = data;
    struct strlist addresses = {0};
    interfaces_resolve(third->name, &addresses);
    if (addresses.count && !net_is_loopback(addresses.items[0]))
        third->error = net_reach(addresses.items[0], third->port, THIRD_NODE_SECONDS);
    strlist_clear(&addresses);
}

/* That tells a firewall at rank 0's node from one that every node has. */
static void try_third_node(struct dialer *dialer)
{
    const struct task *task = dialer->task;
    const struct contact *contact = &dialer->contact.contact;
    for (long step = 1; !dialer->third && step < task->request.layout.node_count; step++) {
        long node = (task->request.layout.node + step) % task->request.layout.node_count;
        struct third_node third = {task_node_name(task, node), contact->port, -1};
        if (strcmp(third.name, contact->name) != 0 &&
            strcmp(third.name, task->request.layout.node_name) != 0)
            dialer->third = worker_start(reach_third_node, &third, sizeof(third));
    }
}

static int finish_third_node(struct dialer *dialer)
{
    struct third_node third = {.error = -1};
    if (dialer->third)
        worker_finish(dialer->third, &third);
    dialer->third = NULL;
    return third.error;
}

static void leave_note(struct dialer *dialer)
{
    struct note note = {(int)dialer->task->request.layout.node, dialer->last_error,
                        finish_third_node(dialer)};
    char *sealed = message_seal(&dialer->task->key, &(struct message){MESSAGE_NOTE, .note = note});
    bridge_put(dialer->bridge, NOTE_NAME, sealed);
    free(sealed);
    dialer->noted = true;
}

static const char *coordinator_name(const struct dialer *dialer)
{
    if (dialer->contact.kind)
        return dialer->contact.contact.name;
    return dialer->hosts.count == 1 ? dialer->hosts.items[0] : "its node";
}

double dialer_tick(struct dialer *dialer)
{
    double now = clock_awake(), next = now + STAGGER;
    if (lookup_is_due(dialer, now))
        start_lookup(dialer);
    if (dialer->users_address && now > dialer->direct_time + USERS_ADDRESS_DELAY)
        start_users_lookup(dialer);
    if (dialer->contact.kind && !dialer->noted && now > dialer->contact_time + THIRD_NODE_SECONDS)
        try_third_node(dialer);
    int waited = dialer->task->request.layout.node <= 1 && !dialer->contact.kind
                     ? notice_due(&dialer->notice)
                     : 0;
    if (waited)
        print_line("waiting for rank 0 on %s to arrive (%d s so far)", coordinator_name(dialer),
                   waited);

    for (size_t i = 0; i < dialer->target_count; i++) {
        struct target *target = &dialer->targets[i];
        struct net_address address;
        if (!target->connection && target->due <= now &&
            net_parse(target->address, target->port, &address))
            target->connection =
                hub_dial(dialer->hub, &address, dialer->first_tag - TAG_FIRST_TARGET - (int)i);
        else if (!target->connection && target->due > now && target->due < next)
            next = target->due;
    }
    return next;
}

static void note_failure(struct dialer *dialer, struct target *target,
                         const struct hub_event *event)
{
    double now = clock_awake(), pause = (now - target->added) / 10 + 0.003;
    target->connection = NULL;
    target->due = now + (pause < 1 ? pause : 1);
    dialer->rejections += event->end == END_REJECTED;
    if (!strlist_has(&dialer->own.addresses, target->address) || dialer->target_count == 1)
        dialer->last_error = event->error;
    dialer->answered |= event->end == END_REJECTED || event->error == ECONNREFUSED;
}

static void stop_dialling(struct dialer *dialer, const struct connection *but)
{
    for (size_t i = 0; i < dialer->target_count; i++)
        if (dialer->targets[i].connection != but)
            connection_close(dialer->targets[i].connection);
    dialer->target_count = 0;
    finish_third_node(dialer);
    drop_lookup(dialer, &dialer->lookup);
    drop_lookup(dialer, &dialer->users_lookup);
    close_beacon(dialer);
    if (dialer->bridge)
        bridge_cancel_gets(dialer->bridge);
}

struct connection *dialer_event(struct dialer *dialer, const struct hub_event *event)
{
    int index = dialer->first_tag - event->tag;
    if (index == TAG_BRIDGE) {
        read_pmix(dialer);
    } else if (index == TAG_LOOKUP || index == TAG_USERS_LOOKUP) {
        take_lookup(dialer, index == TAG_LOOKUP ? &dialer->lookup : &dialer->users_lookup);
    } else if (index == TAG_BEACON) {
        read_beacon(dialer);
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
    int port = 0;
    if (dialer->contact.kind)
        port = dialer->contact.contact.port;
    else if (dialer->target_count)
        port = dialer->targets[0].port;
    struct finding *finding = findings_raise(
        out, FINDING_MASTER_UNREACHABLE,
        "%s cannot reach rank 0 on %s, port %d: %s; the fault may be at either end",
        request->layout.node_name, coordinator_name(dialer), port, strerror(dialer->last_error));
    strlist_add(&finding->nodes, request->layout.node_name);
    strlist_add(&finding->nodes, coordinator_name(dialer));
    finding_complete_cure(
        finding, "%d-%d",
        request->rendezvous.coordinator_port ? port : request->options.ports.first,
        request->rendezvous.coordinator_port ? port : request->options.ports.last);
}

static void report_overdue(const struct dialer *dialer, struct findings *out)
{
    struct finding *finding = findings_raise(
        out, FINDING_MISSING_TASK, "rank 0 on %s did not arrive within %.0f s%s",
        coordinator_name(dialer), dialer->task->timeouts.arrival,
        dialer->lookups && !dialer->target_count ? ", and that name does not resolve" : "");
    if (dialer->hosts.count == 1)
        finding_blame(finding, coordinator_name(dialer));
}

struct agent_decision dialer_decide(struct dialer *dialer, struct findings *out)
{
    const struct task *task = dialer->task;
    double now = clock_awake();
    struct agent_view view = {
        .since_start = now - task->started,
        .since_contact = dialer->contact.kind ? now - dialer->contact_time : -1,
        .silent_for = !dialer->answered && dialer->target_count > 0 ? now - dialer->direct_time : 0,
        .rejections = dialer->rejections,
        .host_is_given = *task->request.rendezvous.coordinator_host,
        .port_is_given = task->request.rendezvous.coordinator_port,
    };
    struct agent_decision decision = arrival_at_agent(&view, &task->timeouts);
    if (decision.outcome == ARRIVAL_WRONG_KEY)
        findings_raise(out, FINDING_WRONG_KEY,
                       "rank 0 on %s, port %ld, does not have the key that %s has",
                       coordinator_name(dialer), task->request.rendezvous.coordinator_port,
                       task->request.layout.node_name);
    else if (decision.outcome == ARRIVAL_UNREACHABLE)
        report_unreachable(dialer, out);
    else if (decision.outcome == ARRIVAL_OVERDUE)
        report_overdue(dialer, out);
    else if (decision.leave_note && !dialer->noted)
        leave_note(dialer);
    return decision;
}

const struct contact *dialer_contact(const struct dialer *dialer)
{
    return dialer && dialer->contact.kind ? &dialer->contact.contact : NULL;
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

const struct nccl_ids *dialer_ids(const struct dialer *dialer)
{
    return dialer ? &dialer->ids.nccl_ids : NULL;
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
    message_clear(&dialer->ids);
    interfaces_clear(&dialer->own);
    strlist_clear(&dialer->hosts);
    message_clear(&dialer->contact);
    free(dialer->targets);
    free(dialer);
}
