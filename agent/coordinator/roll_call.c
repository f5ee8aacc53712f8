/* roll_call.c - publish the card, and wait until every task is there. protocol/arrival.h decides.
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
#include "common/net/card.h"
#include "common/net/ports.h"
#include "pmix_glue/bridge.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#define OWN_NAME_SECONDS 0.5
#define MAX_ADDRESSES 16
#define BROADCAST_SECONDS 1

struct roll_call {
    struct fleet *fleet;
    struct bridge *bridge;
    int port;
    char *card; /* sealed; NULL if it is not needed */
    double began, next_broadcast;
    struct reach_tests tests;
    struct head_decision done; /* the actions that have been taken */
    double *cut_off_since;     /* by node; 0 without evidence */
    bool evidence, third_node_answers;
    int error;
};

/* What the node's own name stands for is the site's choice of network, so it goes first. */
static struct strlist card_addresses(struct fleet *fleet, const struct strlist *addresses)
{
    struct strlist named = {0}, ordered = {0};
    char *name = interfaces_host_name();
    if (addresses->count > 1 && !*fleet->roster.task->request.options.text[OPTION_INTERFACE])
        interfaces_resolve_within(name, OWN_NAME_SECONDS, &fleet->loop, &named);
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

static char *seal_card(const struct roll_call *call, const struct master *master)
{
    const struct task *task = call->fleet->roster.task;
    struct card card = {task->request.layout.node_name,
                        card_addresses(call->fleet, &master->interfaces.addresses), call->port,
                        master->port, master->jax_port};
    char *sealed = message_seal(&task->key, &(struct message){MESSAGE_CARD, .card = card});
    strlist_clear(&card.addresses);
    return sealed;
}

static void broadcast_card(struct roll_call *call)
{
    const struct task *task = call->fleet->roster.task;
    const struct options *options = &task->request.options;
    if (!call->card || !task_has_beacon(task) || clock_awake() < call->next_broadcast)
        return;
    beacon_send(options->text[OPTION_INTERFACE], ports_control(options->ports, &task->key, 0),
                call->card);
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
    const struct roster *roster = &call->fleet->roster;
    if (!bridge_receive(call->bridge))
        fleet_unwatch(call->fleet, bridge_fd(call->bridge));
    for (const char *text; (text = bridge_next(call->bridge));) {
        struct message message = message_unseal(&roster->task->key, text);
        const struct note *note = &message.note;
        if (message.kind == MESSAGE_NOTE && note->node >= 0 && (size_t)note->node < roster->count)
            add_evidence(call, (size_t)note->node, SECONDS(LEADER_LEAVES_NOTE_MS), note->error);
        if (message.kind == MESSAGE_NOTE)
            call->third_node_answers |= loss_is_answer(note->third_error, note->error);
        message_clear(&message);
    }
}

static void investigate(struct roll_call *call, const struct head_decision *due, double waited)
{
    const struct roster *roster = &call->fleet->roster;
    if (due->test_reach && !call->done.test_reach)
        reach_tests_start(&call->tests, roster, call->port);
    bool valid = reach_tests_are_valid(&call->tests);
    for (size_t i = 0; i < call->tests.count; i++) {
        struct reach_test *test = &call->tests.missing[i];
        int error = valid ? reach_test_result(test) : 0;
        if (error && error != EINPROGRESS)
            add_evidence(call, test->node, waited - SECONDS(HEAD_TESTS_REACH_MS), error);
        /* Asking after a node that is cut off would block Slurm's PMIx server. */
        if (due->seek_notes && !call->done.seek_notes && !error &&
            !roster->nodes[test->node].joined)
            bridge_get_from_host(call->bridge, NOTE_NAME, roster->nodes[test->node].name);
    }
    if (due->expect_failure && !call->done.expect_failure)
        fleet_tell(call->fleet, &(struct message){.kind = MESSAGE_FAILING});
    call->done = *due;
}

static bool is_cut_off(const struct roll_call *call, size_t node)
{
    return call->cut_off_since[node] != 0 && !call->fleet->roster.nodes[node].joined;
}

static struct head_view observe(const struct roll_call *call)
{
    const struct roster *roster = &call->fleet->roster;
    const struct request *request = &roster->task->request;
    double now = clock_awake();
    struct head_view view = {
        .nodes = roster->count,
        .complete = roster->complete,
        .since_start = now - roster->task->started,
        .since_card = now - call->began,
        .in_job = *request->slurm.job,
        .has_pmix = call->bridge,
        .kill_on_bad_exit = request->slurm.kill_on_bad_exit,
    };
    for (size_t n = 0; call->evidence && n < roster->count; n++) {
        if (is_cut_off(call, n)) {
            view.cut_off++;
            view.cut_off_for = fmax(view.cut_off_for, now - call->cut_off_since[n]);
        }
    }
    return view;
}

static void report_cut_off(const struct roll_call *call)
{
    struct roster *roster = &call->fleet->roster;
    struct strlist names = {0};
    size_t others = 0;
    for (size_t n = 0; n < roster->count; n++) {
        others += roster->nodes[n].joined && n != (size_t)roster->task->request.layout.node;
        if (is_cut_off(call, n))
            strlist_add(&names, roster->nodes[n].name);
    }
    loss_report_unreachable(roster, &names, others, call->third_node_answers, call->port,
                            call->error);
    strlist_clear(&names);
}

/* A new string: which tasks are missing, as far as that is short to say. Appends their nodes. */
static char *describe_missing(const struct roster *roster, struct strlist *names)
{
    const struct presence *presence = NULL;
    for (size_t n = 0; n < roster->count; n++) {
        if (!roster_is_complete(&roster->nodes[n])) {
            strlist_add(names, roster->nodes[n].name);
            presence = &roster->nodes[n].presence;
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
static void tell_of_missing(struct roster *roster, int waited)
{
    struct strlist names = {0};
    char *who = describe_missing(roster, &names);
    if (waited) {
        print_line("waiting for %s to arrive (%d s so far)", who, waited);
    } else {
        struct finding *finding =
            findings_raise(roster->findings, FINDING_MISSING_TASK,
                           "%s did not arrive within %.0f s; %zu of %zu node%s complete", who,
                           roster->task->timeouts.arrival, roster->complete, roster->count,
                           roster->count == 1 ? " is" : "s are");
        for (size_t i = 0; i < names.count; i++)
            finding_blame(finding, names.items[i]);
    }
    free(who);
    strlist_clear(&names);
}

static bool wait_for_all(struct roll_call *call)
{
    struct roster *roster = &call->fleet->roster;
    const struct task *task = roster->task;
    struct notice notice = notice_start();
    while (fleet_is_whole(call->fleet)) {
        struct head_view view = observe(call);
        struct head_decision decision = arrival_at_head(&view, &task->timeouts);
        roster->must_kill |= decision.must_kill;
        if (decision.outcome == ARRIVAL_UNREACHABLE)
            report_cut_off(call);
        else if (decision.outcome == ARRIVAL_OVERDUE)
            tell_of_missing(roster, 0);
        if (decision.outcome != ARRIVAL_PENDING)
            return decision.outcome == ARRIVAL_COMPLETE;
        investigate(call, &decision, view.since_card);
        broadcast_card(call);
        int waited = notice_due(&notice);
        if (waited && !call->evidence)
            tell_of_missing(roster, waited);
        fleet_pump(call->fleet, task->started + task->timeouts.arrival);
    }
    return false;
}

bool roll_call_run(struct fleet *fleet, const struct master *master, struct bridge *bridge,
                   int control_port)
{
    struct roll_call call = {.fleet = fleet, .bridge = bridge, .port = control_port};
    call.cut_off_since = must_calloc(fleet->roster.count, sizeof(double));
    if (bridge || task_has_beacon(fleet->roster.task))
        call.card = seal_card(&call, master);
    if (bridge && call.card)
        bridge_put(bridge, CARD_NAME, call.card);
    if (bridge)
        fleet_watch(fleet, bridge_fd(bridge), read_notes, &call);
    call.began = clock_awake();
    call.next_broadcast = call.began + SECONDS(HEAD_BROADCASTS_MS);
    bool all_there = wait_for_all(&call);
    reach_tests_clear(&call.tests);
    if (bridge) {
        fleet_unwatch(fleet, bridge_fd(bridge));
        bridge_cancel_gets(bridge);
    }
    free(call.cut_off_since);
    free(call.card);
    return all_there;
}
