/* roll_call.c - publish the card, and wait until every task is there.
 *
 * A node that is missing may be late, which deserves minutes, or cut off, which does not. The
 * head knocks at it to find out. A firewall on the head's own side lets knocks pass, so a leader
 * that has the card and cannot connect also leaves a note in PMIx. Only a note counts as evidence:
 * that PMIx gives no answer means nothing. */
#include "preflight/head/roll_call.h"
#include "common/clock.h"
#include "pmix_glue/bridge.h"
#include "net/card.h"
#include "preflight/head/knock.h"
#include "preflight/head/loss.h"
#include "common/hostlist.h"
#include "wire/json.h"
#include "findings/print.h"

#include <errno.h>
#include <stdlib.h>

#define KNOCK_AFTER 2.0
#define NOTES_AFTER 2.5
#define NOTE_IS_AGED 2.0 /* a leader writes its note after trying for this long */
#define MAX_ADDRESSES 16

struct roll_call {
    struct fleet *fleet;
    const struct master *master;
    struct bridge *bridge;
    int port;
    double began;
    struct knocks knocks;
    bool knocked, sought, doomed;
    double *cut_off_since; /* by node; 0 without evidence */
    bool evidence;
    int error;
};

/* What the node's own name stands for is the site's choice of network, so it goes first. */
static json_t *order_addresses(void *unused, const json_t *input)
{
    struct strlist addresses = {0}, named = {0}, ordered = {0};
    char *name = interfaces_host_name();
    json_to_strlist(input, &addresses);
    interfaces_resolve(name, &named);
    for (int first = 1; first >= 0; first--)
        for (size_t i = 0; i < addresses.count && ordered.count < MAX_ADDRESSES; i++)
            if (strlist_has(&named, addresses.items[i]) == first)
                strlist_add(&ordered, addresses.items[i]);
    json_t *result = json_of_strlist(&ordered);
    strlist_clear(&addresses);
    strlist_clear(&named);
    strlist_clear(&ordered);
    free(name);
    (void)unused;
    return result;
}

static json_t *card_addresses(struct roll_call *call)
{
    const struct strlist *addresses = &call->master->interfaces.addresses;
    json_t *list = NULL;
    if (addresses->count > 1 && !*call->fleet->task->request.options.text[OPTION_INTERFACE])
        list = fleet_await(call->fleet,
                           job_start(order_addresses, NULL, json_of_strlist(addresses)), 0.5);
    if (!list)
        list = addresses->count ? json_of_strlist(addresses) : json_pack("[s]", "127.0.0.1");
    while (json_array_size(list) > MAX_ADDRESSES)
        json_array_remove(list, MAX_ADDRESSES);
    return list;
}

static void publish(struct roll_call *call)
{
    struct fleet *fleet = call->fleet;
    const struct task *task = fleet->task;
    json_t *card = json_pack("{so so si si si}", "name", json_of_text(task->request.node_name),
                             "addresses", card_addresses(call), "port", call->port, "master_port",
                             call->master->port, "jax_port", call->master->jax_port);
    char *sealed = card_seal(&task->key, card);
    if (sealed)
        bridge_put(call->bridge, CARD_NAME, sealed);
    free(sealed);
    json_decref(card);
}

static void add_evidence(struct roll_call *call, size_t node, double seconds, int error)
{
    if (call->cut_off_since[node] == 0)
        call->cut_off_since[node] = clock_awake() - seconds;
    call->evidence = true;
    call->error = error;
}

static void read_notes(void *context)
{
    struct roll_call *call = context;
    if (!bridge_receive(call->bridge))
        fleet_unwatch(call->fleet, bridge_fd(call->bridge));
    for (const char *text; (text = bridge_next(call->bridge));) {
        json_t *note = card_open(&call->fleet->task->key, text);
        int node = json_int(note, "node", -1);
        if (node >= 0 && (size_t)node < call->fleet->count)
            add_evidence(call, (size_t)node, NOTE_IS_AGED, json_int(note, "error", 0));
        json_decref(note);
    }
}

static void investigate(struct roll_call *call, double waited)
{
    struct fleet *fleet = call->fleet;
    if (!call->knocked && waited > KNOCK_AFTER && *fleet->task->request.job) {
        knocks_start(&call->knocks, fleet, call->port);
        call->knocked = true;
    }
    bool seek = call->bridge && !call->sought && waited > NOTES_AFTER;
    bool telling = knocks_are_telling(&call->knocks);
    for (size_t i = 0; i < call->knocks.count; i++) {
        struct knock *knock = &call->knocks.missing[i];
        int error = telling ? knock_result(knock) : 0;
        if (error && error != EINPROGRESS)
            add_evidence(call, knock->node, waited - KNOCK_AFTER, error);
        /* Asking after a node that is cut off would block Slurm's PMIx server. */
        if (seek && !error && !fleet->nodes[knock->node].hello)
            bridge_get_from_host(call->bridge, NOTE_NAME, fleet->nodes[knock->node].name);
    }
    call->sought |= seek;

    /* From here on a node that cannot reach us may give up, and srun will then end the others. */
    if (!call->doomed && waited > 2 * fleet->task->timeouts.link - 1) {
        fleet_tell(fleet, json_pack("{ss}", "op", "doomed"));
        call->doomed = true;
    }
}

/* Reports the nodes that are cut off and still missing, once one has been so for long enough. */
static bool report_stranded(struct roll_call *call, bool at_deadline)
{
    struct fleet *fleet = call->fleet;
    struct strlist stranded = {0};
    double oldest = clock_awake() - fleet->task->timeouts.link;
    bool due = at_deadline;
    size_t others = 0;
    for (size_t n = 0; call->evidence && n < fleet->count; n++) {
        others += fleet->nodes[n].hello && n != (size_t)fleet->task->request.node;
        if (call->cut_off_since[n] != 0 && !fleet->nodes[n].hello) {
            strlist_add(&stranded, fleet->nodes[n].name);
            due |= call->cut_off_since[n] < oldest;
        }
    }
    due &= stranded.count > 0;
    if (due)
        loss_report_unreachable(fleet, &stranded, others, call->port, call->error);
    /* Those nodes know that they are stranded, and exit with status 75 when srun ends them. */
    if (due &&
        (fleet->complete + stranded.count < fleet->count || !fleet->task->request.kill_on_bad_exit))
        fleet->must_kill = true;
    strlist_clear(&stranded);
    return due;
}

static bool is_complete(const struct fleet_node *node)
{
    return node->missing && json_array_size(node->missing) == 0;
}

static struct strlist incomplete_nodes(const struct fleet *fleet)
{
    struct strlist names = {0};
    for (size_t n = 0; n < fleet->count; n++)
        if (!is_complete(&fleet->nodes[n]))
            strlist_add(&names, fleet->nodes[n].name);
    return names;
}

/* A new string: which tasks are missing, as far as that is short to say. */
static char *describe_missing(const struct fleet *fleet, const struct strlist *names)
{
    char *nodes = hostlist_compress(names), *text = NULL;
    for (size_t n = 0; names->count == 1 && n < fleet->count; n++) {
        const json_t *missing = fleet->nodes[n].missing;
        long long first = json_integer_value(json_array_get(missing, 0));
        if (!text && json_array_size(missing) == 1)
            text = must_format("rank %lld on %s", first, nodes);
    }
    if (!text)
        text = must_format("tasks on %.300s", nodes);
    free(nodes);
    return text;
}

static void tell_of_missing(struct fleet *fleet, int waited)
{
    struct strlist names = incomplete_nodes(fleet);
    char *who = describe_missing(fleet, &names);
    if (waited) {
        print_line("waiting for %s to arrive (%d s so far)", who, waited);
    } else {
        struct finding *finding =
            findings_add(fleet->findings, SEVERITY_FAULT, "missing_task",
                         "%s did not arrive within %.0f s; %zu of %zu node%s complete", who,
                         fleet->task->timeouts.arrival, fleet->complete, fleet->count,
                         fleet->count == 1 ? " is" : "s are");
        for (size_t i = 0; i < names.count; i++)
            finding_blame(finding, names.items[i]);
        finding_set_cure(finding, "if tasks are only slow to start, raise --ddp-timeout");
    }
    free(who);
    strlist_clear(&names);
}

static bool wait_for_all(struct roll_call *call)
{
    struct fleet *fleet = call->fleet;
    struct notice notice = notice_start();
    double deadline = fleet->task->started + fleet->task->timeouts.arrival;
    while (fleet->complete < fleet->count && fleet_is_whole(fleet)) {
        double now = clock_awake();
        if (report_stranded(call, now >= deadline))
            return false;
        if (now >= deadline) {
            tell_of_missing(fleet, 0);
            fleet->must_kill = true;
            return false;
        }
        investigate(call, now - call->began);
        int waited = notice_due(&notice);
        if (waited && !call->evidence)
            tell_of_missing(fleet, waited);
        fleet_pump(fleet, deadline);
    }
    return fleet_is_whole(fleet);
}

bool roll_call_run(struct fleet *fleet, const struct master *master, struct bridge *bridge,
                   int control_port)
{
    struct roll_call call = {
        .fleet = fleet, .master = master, .bridge = bridge, .port = control_port};
    call.cut_off_since = must_calloc(fleet->count, sizeof(double));
    if (bridge) {
        publish(&call);
        fleet_watch(fleet, bridge_fd(bridge), read_notes, &call);
    }
    call.began = clock_awake();
    bool all_there = wait_for_all(&call);
    knocks_clear(&call.knocks);
    if (bridge) {
        fleet_unwatch(fleet, bridge_fd(bridge));
        bridge_cancel_gets(bridge);
    }
    free(call.cut_off_since);
    return all_there;
}
