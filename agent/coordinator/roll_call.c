/* roll_call.c - publish the contact address, and wait until every task is there. protocol/arrival.h
 * decides.
 */
#include "agent/coordinator/loss.h"
#include "agent/coordinator/reachability.h"
#include "agent/coordinator/roll_call.h"
#include "agent/protocol/arrival.h"
#include "common/base/clock.h"
#include "common/base/hostlist.h"
#include "common/base/timing.h"
#include "common/findings/print.h"
#include "common/net/beacon.h"
#include "common/net/contact.h"
#include "common/net/ports.h"
#include "pmix_glue/bridge.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#define OWN_NAME_SECONDS 0.5
#define MAX_ADDRESSES 16
#define BROADCAST_SECONDS 1

struct roll_call {
    struct connections *connections;
    struct bridge *bridge;
    int port;
    char *contact; /* sealed; NULL if it is not needed */
    double began, next_broadcast;
    struct reach_tests tests;
    struct coordinator_decision done; /* the actions that have been taken */
    double *cut_off_since;            /* by node; 0 without evidence */
    bool evidence, third_node_answers;
    int error;
};

/* What the node's own name stands for is the site's choice of network, so it goes first. */
static struct strlist contact_addresses(struct connections *connections,
                                        const struct strlist *addresses)
{
    struct strlist named = {0}, ordered = {0};
    char *name = interfaces_host_name();
    if (addresses->count > 1 &&
        !*connections->node_table.task->request.options.text[OPTION_INTERFACE])
        interfaces_resolve_within(name, OWN_NAME_SECONDS, &connections->loop, &named);
    for (int first = 1; first >= 0; first--)
        for (size_t i = 0; i < addresses->count && ordered.count < MAX_ADDRESSES; i++)
            if (strlist_has(&named, addresses->items[i]) == first)
                strlist_add(&ordered, addresses->items[i]);
    if (ordered.count == 0)
        strlist_add(&ordered, "127.0.0.1");
    strlist_clear(&named);
    free(name);
    return ordered;
}

static char *seal_contact(const struct roll_call *call, const struct master *master)
{
    const struct task *task = call->connections->node_table.task;
    struct contact contact = {task->request.layout.node_name,
                              contact_addresses(call->connections, &master->interfaces.addresses),
                              call->port, master->port, master->jax_port};
    char *sealed = message_seal(&task->key, &(struct message){MESSAGE_CONTACT, .contact = contact});
    strlist_clear(&contact.addresses);
    return sealed;
}

static void broadcast_contact(struct roll_call *call)
{
    const struct task *task = call->connections->node_table.task;
    const struct options *options = &task->request.options;
    if (!call->contact || !task_has_beacon(task) || clock_awake() < call->next_broadcast)
        return;
    beacon_send(options->text[OPTION_INTERFACE], ports_control(options->ports, &task->key, 0),
                call->contact);
    call->next_broadcast = clock_awake() + BROADCAST_SECONDS;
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
    const struct node_table *node_table = &call->connections->node_table;
    if (!bridge_receive(call->bridge))
        connections_unwatch(call->connections, bridge_fd(call->bridge));
    for (const char *text; (text = bridge_next(call->bridge));) {
        struct message message = message_unseal(&node_table->task->key, text);
        const struct note *note = &message.note;
        if (message.kind == MESSAGE_NOTE && note->node >= 0 &&
            (size_t)note->node < node_table->count)
            add_evidence(call, (size_t)note->node, SECONDS(AGENT_LEAVES_NOTE_MS), note->error);
        if (message.kind == MESSAGE_NOTE)
            call->third_node_answers |= loss_is_answer(note->third_error, note->error);
        message_clear(&message);
    }
}

static void investigate(struct roll_call *call, const struct coordinator_decision *due,
                        double waited)
{
    const struct node_table *node_table = &call->connections->node_table;
    if (due->test_reach && !call->done.test_reach)
        reach_tests_start(&call->tests, node_table, call->port);
    bool valid = reach_tests_are_valid(&call->tests);
    for (size_t i = 0; i < call->tests.count; i++) {
        struct reach_test *test = &call->tests.missing[i];
        int error = valid ? reach_test_result(test) : 0;
        if (error && error != EINPROGRESS)
            add_evidence(call, test->node, waited - SECONDS(COORDINATOR_TESTS_REACH_MS), error);
        /* Asking after a node that is cut off would block Slurm's PMIx server. */
        if (due->seek_notes && !call->done.seek_notes && !error &&
            !node_table->nodes[test->node].joined)
            bridge_get_from_host(call->bridge, NOTE_NAME, node_table->nodes[test->node].name);
    }
    if (due->expect_failure && !call->done.expect_failure)
        connections_tell(call->connections, &(struct message){.kind = MESSAGE_FAILING});
    call->done = *due;
}

static bool is_cut_off(const struct roll_call *call, size_t node)
{
    return call->cut_off_since[node] != 0 && !call->connections->node_table.nodes[node].joined;
}

static struct coordinator_view observe(const struct roll_call *call)
{
    const struct node_table *node_table = &call->connections->node_table;
    const struct request *request = &node_table->task->request;
    double now = clock_awake();
    struct coordinator_view view = {
        .nodes = node_table->count,
        .complete = node_table->complete,
        .since_start = now - node_table->task->started,
        .since_contact = now - call->began,
        .in_job = *request->slurm.job,
        .has_pmix = call->bridge,
        .kill_on_bad_exit = request->slurm.kill_on_bad_exit,
    };
    for (size_t n = 0; call->evidence && n < node_table->count; n++) {
        if (is_cut_off(call, n)) {
            view.cut_off++;
            view.cut_off_for = fmax(view.cut_off_for, now - call->cut_off_since[n]);
        }
    }
    return view;
}

static void report_cut_off(const struct roll_call *call)
{
    struct node_table *node_table = &call->connections->node_table;
    struct strlist names = {0};
    size_t others = 0;
    for (size_t n = 0; n < node_table->count; n++) {
        others += node_table->nodes[n].joined && n != (size_t)node_table->task->request.layout.node;
        if (is_cut_off(call, n))
            strlist_add(&names, node_table->nodes[n].name);
    }
    loss_report_unreachable(node_table, &names, others, call->third_node_answers, call->port,
                            call->error);
    strlist_clear(&names);
}

/* A new string: which tasks are missing, as far as that is short to say. Appends their nodes. */
static char *describe_missing(const struct node_table *node_table, struct strlist *names)
{
    const struct presence *presence = NULL;
    for (size_t n = 0; n < node_table->count; n++) {
        if (!node_table_is_complete(&node_table->nodes[n])) {
            strlist_add(names, node_table->nodes[n].name);
            presence = &node_table->nodes[n].presence;
        }
    }
    char *nodes = hostlist_compress(names);
    char *text = presence && names->count == 1 && presence->missing_count == 1
                     ? must_format("rank %ld on %s", presence->missing[0], nodes)
                     : must_format("tasks on %.300s", nodes);
    free(nodes);
    return text;
}

/* With no time `waited`, as a finding. */
static void tell_of_missing(struct node_table *node_table, int waited)
{
    struct strlist names = {0};
    char *who = describe_missing(node_table, &names);
    if (waited) {
        print_line("waiting for %s to arrive (%d s so far)", who, waited);
    } else {
        struct finding *finding =
            findings_raise(node_table->findings, FINDING_MISSING_TASK,
                           "%s did not arrive within %.0f s; %zu of %zu node%s complete", who,
                           node_table->task->timeouts.arrival, node_table->complete,
                           node_table->count, node_table->count == 1 ? " is" : "s are");
        for (size_t i = 0; i < names.count; i++)
            finding_blame(finding, names.items[i]);
    }
    free(who);
    strlist_clear(&names);
}

static bool wait_for_all(struct roll_call *call)
{
    struct node_table *node_table = &call->connections->node_table;
    const struct task *task = node_table->task;
    struct notice notice = notice_start();
    while (connections_is_whole(call->connections)) {
        struct coordinator_view view = observe(call);
        struct coordinator_decision decision = arrival_at_coordinator(&view, &task->timeouts);
        node_table->must_kill |= decision.must_kill;
        if (decision.outcome == ARRIVAL_UNREACHABLE)
            report_cut_off(call);
        else if (decision.outcome == ARRIVAL_OVERDUE)
            tell_of_missing(node_table, 0);
        if (decision.outcome != ARRIVAL_PENDING)
            return decision.outcome == ARRIVAL_COMPLETE;
        investigate(call, &decision, view.since_contact);
        broadcast_contact(call);
        int waited = notice_due(&notice);
        if (waited && !call->evidence)
            tell_of_missing(node_table, waited);
        connections_pump(call->connections, task->started + task->timeouts.arrival);
    }
    return false;
}

bool roll_call_run(struct connections *connections, const struct master *master,
                   struct bridge *bridge, int control_port)
{
    struct roll_call call = {.connections = connections, .bridge = bridge, .port = control_port};
    call.cut_off_since = must_calloc(connections->node_table.count, sizeof(double));
    if (bridge || task_has_beacon(connections->node_table.task))
        call.contact = seal_contact(&call, master);
    if (bridge && call.contact)
        bridge_put(bridge, CONTACT_NAME, call.contact);
    if (bridge)
        connections_watch(connections, bridge_fd(bridge), read_notes, &call);
    call.began = clock_awake();
    call.next_broadcast = call.began + SECONDS(COORDINATOR_BROADCASTS_MS);
    bool all_there = wait_for_all(&call);
    reach_tests_clear(&call.tests);
    if (bridge) {
        connections_unwatch(connections, bridge_fd(bridge));
        bridge_cancel_gets(bridge);
    }
    free(call.cut_off_since);
    free(call.contact);
    return all_there;
}
