/* head.c - rank 0's work for the whole step: meet, plan, check, and give one verdict. */
#include "agent/coordinator/head.h"
#include "agent/coordinator/layout.h"
#include "agent/coordinator/levels.h"
#include "agent/coordinator/roll_call.h"
#include "agent/coordinator/summary.h"
#include "agent/coordinator/users_master.h"
#include "common/base/clock.h"
#include "common/findings/output.h"
#include "common/findings/print.h"
#include "common/net/ports.h"
#include "pmix_glue/bridge.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define REPORT_SECONDS 20
#define REQUEUE_SECONDS 45
#define FAREWELL_SECONDS 3
#define TOPOLOGY_ALLOWANCE 25 /* on top of the driver's time, for a node's inventory */

struct head {
    const struct task *task;
    struct verdict verdict;
    struct fleet fleet;
    struct master master;
    struct bridge *bridge;
    bool addressed; /* the nodes have tried the master port, and so told their addresses */
    bool joins;     /* the step is a part of some wider world */
    struct account account;
    struct watch_plan watch;
    bool left_worker; /* behind, which may still read all this */
};

static bool knows_all_gpus(const struct roster *roster)
{
    for (const struct roster_node *node = roster->nodes; node < roster->nodes + roster->count;
         node++) {
        size_t known = 0;
        for (size_t i = 0; i < node->inventory.slot_count; i++)
            known += *node->inventory.slots[i].pci != '\0';
        if (known < (size_t)node->inventory.gpus)
            return false;
    }
    return true;
}

/* Moves guesses from `findings` to `plan`, for the watcher to test: that GPUs will be idle, if it
 * can measure that, and that a batch script has forgotten srun. */
static void watch_plan_defer_guess(struct watch_plan *plan, const struct roster *roster,
                                   struct findings *findings)
{
    bool measurable = task_is_watched(roster->task) && knows_all_gpus(roster);
    size_t kept = 0;
    for (size_t i = 0; i < findings->count; i++) {
        struct finding *finding = findings->items[i];
        /* A site that has made it fatal wants the step refused, which only the guess can do. */
        bool idle_gpus = finding_is(finding, FINDING_ONE_TASK_MANY_GPUS) &&
                         finding->severity == SEVERITY_WARNING;
        if ((idle_gpus && measurable) || finding_is(finding, FINDING_FORGOTTEN_SRUN))
            findings_append(&plan->guess, finding);
        else
            findings->items[kept++] = finding;
    }
    findings->count = kept;
}

/* Has the nodes start watchers, if the step is to have them. */
static void watch_plan_complete(struct watch_plan *plan, const struct roster *roster,
                                const struct layout *layout)
{
    const struct request *request = &roster->task->request;
    plan->wanted = task_is_watched(roster->task) && !roster->mixed;
    if (request->origin.batch)
        plan->wanted &= plan->guess.count > 0;
    if (!*request->rendezvous.alarm_token) /* which only srun's supervisor has */
        plan->supervisor_port = (int)request->rendezvous.supervisor_port;
    plan->step.node_count = request->layout.node_count;
    plan->step.task_count = request->layout.world_size;
    plan->step.ranks =
        (layout->shape.groups & VARS_RANKS) && !command_is_launcher(&layout->launch.command);
}

static int listen_for_leaders(struct head *head, int *port)
{
    const struct request *request = &head->task->request;
    *port = (int)request->rendezvous.head_port;
    if (request->layout.node_count == 1)
        return -1;
    int fd = *port ? net_listen(*port, true)
                   : ports_listen_for_control(request->options.ports, &head->task->key, port);
    /* PMIx tells the others whichever port it is. */
    if (fd < 0 && head->bridge && !request->rendezvous.head_port)
        fd = ports_listen_for_program(request->options.ports, &head->task->key, -1, port);
    if (fd < 0)
        strlist_add(&findings_raise(&head->verdict.report.findings, FINDING_NO_FREE_PORT,
                                    "rank 0 on %s cannot listen on port %d: %s",
                                    request->layout.node_name, *port, strerror(errno))
                         ->nodes,
                    request->layout.node_name);
    return fd;
}

/* A leader takes no order before it has its inventory, which waits for the driver. */
static bool await_inventories(struct fleet *fleet)
{
    for (size_t n = 0; n < fleet->roster.count; n++)
        if (!fleet->roster.nodes[n].inventoried)
            fleet_ask(fleet, n, NULL, MESSAGE_INVENTORY, NULL);
    return fleet_wait(fleet, fleet->roster.task->timeouts.gpu + TOPOLOGY_ALLOWANCE,
                      "listing GPUs and reading the topology");
}

/* Level 1. False if the step's layout could not be learnt in full. */
static bool meet(struct head *head, int own_leader)
{
    const struct task *task = head->task;
    struct fleet *fleet = &head->fleet;
    struct findings *findings = &head->verdict.report.findings;
    if (task->request.rendezvous.use_pmix && task->request.layout.node_count > 1)
        head->bridge = bridge_start();
    int port, listener = listen_for_leaders(head, &port);
    fleet_init(fleet, task, findings, own_leader, listener);
    bool reserved = master_reserve(&head->master, fleet);

    /* Even without a master port the others are awaited, so that all hear the same verdict. */
    fleet->roster.must_kill = listener < 0 && fleet->roster.count > 1;
    bool met = !fleet->roster.must_kill && roll_call_run(fleet, &head->master, head->bridge, port);
    bool listed = met && !fleet->roster.mixed && await_inventories(fleet);
    head->addressed = listed && reserved;
    bool reached = head->addressed && (task->request.origin.batch || master_verify(&head->master));
    master_release(&head->master);
    head->joins = users_master_settle(&head->master);

    struct check_result *check = &head->verdict.checks[LEVEL_ROLL_CALL];
    check->status = CHECK_PASS;
    if (findings_errors(findings, 0))
        check->status = CHECK_FAIL;
    else if (findings->count)
        check->status = CHECK_WARN;
    check->seconds = clock_awake() - task->started;
    bool runs = reached || task->request.options.on_fail == ON_FAIL_WARN;
    if (!listed || !(runs || head->addressed) || !fleet_is_whole(fleet))
        return false;
    /* The nodes that did reach rank 0 are still checked, on the one network known to work. */
    if (!runs)
        head->master.steer_nccl = !task_env(task, "NCCL_SOCKET_IFNAME");
    for (size_t n = 0; n < fleet->roster.count; n++)
        findings_move(findings, &fleet->roster.nodes[n].inventory.findings);
    return true;
}

static void describe_nodes(const struct roster *roster, struct report *report)
{
    report->nodes = must_calloc(roster->count, sizeof(*report->nodes));
    report->node_count = roster->count;
    for (size_t n = 0; n < roster->count; n++) {
        const struct roster_node *node = &roster->nodes[n];
        report->nodes[n] =
            (struct report_node){node->name, node->joined, .gpus = node->inventory.gpus};
        if (node->hello.by_pmix)
            report->bootstrap = ROUTE_PMIX;
    }
}

static void save_report(void *data)
{
    struct head *head = *(struct head **)data;
    verdict_save(head->task, &head->verdict);
}

static void follow_up(void *data)
{
    const struct head *head = *(struct head **)data;
    verdict_follow_up(head->task, &head->verdict);
}

/* Keeps the connections going meanwhile. False if the work is not done in time. */
static bool run_on_worker(struct head *head, worker_fn *work, double seconds)
{
    bool done = worker_await(worker_start(work, &head, sizeof(struct head *)), seconds,
                             &head->fleet.loop, NULL);
    head->left_worker |= !done;
    return done;
}

static void announce(struct head *head, const struct layout *layout)
{
    const struct task *task = head->task;
    struct fleet *fleet = &head->fleet;
    struct verdict *verdict = &head->verdict;
    bool failed = findings_errors(&verdict->report.findings, 0) > 0;
    if (!task->checks && !failed)
        return;
    verdict_announce(task, verdict);
    /* A batch script or a lone task with nothing to check has nothing to be told. */
    const struct request_origin *origin = &task->request.origin;
    bool idle = (origin->batch || origin->utility) && !layout->gpus && head->account.complete;
    if (!failed && !origin->quiet && !idle)
        summary_print(&fleet->roster, layout, verdict, &head->account);
    if (*task->request.options.text[OPTION_REPORT] &&
        !run_on_worker(head, save_report, REPORT_SECONDS))
        print_line("warning: the report could not be written within %d s", REPORT_SECONDS);
}

/* Each leader closes its connection when it has the verdict. */
static void dismiss(struct fleet *fleet, struct final final)
{
    fleet_tell(fleet, &(struct message){MESSAGE_FINAL, .final = final});
    double deadline = clock_awake() + FAREWELL_SECONDS;
    for (size_t n = 0; n < fleet->roster.count; n++)
        while (fleet->peers[n].connection && clock_awake() < deadline)
            fleet_pump(fleet, deadline);
}

/* If the step ends before this node's own leader has checked in, it still needs the verdict. */
static void await_own_leader(struct fleet *fleet)
{
    const struct roster_node *own = &fleet->roster.nodes[fleet->roster.task->request.layout.node];
    for (double deadline = clock_awake() + 1; !own->counted && clock_awake() < deadline;)
        fleet_pump(fleet, deadline);
}

static void conclude(struct head *head, const struct layout *layout, struct passed_check memo)
{
    struct fleet *fleet = &head->fleet;
    int status = verdict_status(head->task, &head->verdict);
    if (status != 0)
        fleet_tell(fleet, &(struct message){.kind = MESSAGE_FAILING});
    verdict_settle(head->task, &head->verdict);
    announce(head, layout);
    head->verdict.complete = head->account.complete;
    run_on_worker(head, follow_up, REQUEUE_SECONDS);
    if (status != 0)
        output_await(&fleet->loop); /* the first task to exit ends the step */
    const struct findings *findings = &head->verdict.report.findings;
    struct final final = {status, memo,
                          .forget = findings_errors(findings, 0) || head->account.doubts_hardware};
    if (status != 0 && head->task->request.origin.by_ddp_run)
        final.findings = *findings;
    if (status == 0)
        watch_plan_complete(&head->watch, &fleet->roster, layout);
    head->watch.sound_gpus = head->verdict.report.gpus_checked && !head->account.doubts_hardware;
    final.watch = head->watch;
    dismiss(fleet, final);
    bridge_stop(head->bridge);
    if (status != 0 && fleet->roster.must_kill)
        verdict_end_step(head->task);
}

/* A mere fault on one node leaves the others to be checked. */
static bool is_refused(const struct findings *findings)
{
    for (size_t i = 0; i < findings->count; i++)
        if (findings->items[i]->severity == SEVERITY_REFUSAL)
            return true;
    return false;
}

void head_run(const struct task *task, int own_leader)
{
    static struct head head;
    struct fleet *fleet = &head.fleet;
    struct report *report = &head.verdict.report;
    head.task = task;

    bool known = meet(&head, own_leader);
    await_own_leader(fleet);
    struct layout layout = layout_describe(&fleet->roster, head.joins);
    describe_nodes(&fleet->roster, report);
    layout_report_ranks(&layout, &fleet->roster, report);
    /* A lone task of a larger job is one part of a launch that is not ours to judge. */
    if (known && task->checks && !task->request.origin.utility)
        layout_advise(&layout, &head.master, &head.watch.step);
    watch_plan_defer_guess(&head.watch, &fleet->roster, &report->findings);
    bool checks = known && head.addressed && task->checks && !is_refused(&report->findings);
    if (checks || verdict_status(task, &head.verdict) == 0)
        layout_send_plans(&layout, fleet, &head.master);
    if (task->request.options.explain && task->checks)
        layout_explain(&layout, report, &head.master);
    bool carries_ids = report->bootstrap == ROUTE_PMIX && layout.gpus && task_checks_gpus(task);
    if (head.bridge && !carries_ids)
        bridge_release(head.bridge);

    struct passed_check memo = {0};
    if (checks)
        head.account =
            levels_run(fleet, carries_ids ? head.bridge : NULL, &layout, &head.verdict, &memo);
    if (task->request.options.explain)
        levels_explain(task, &head.verdict);
    conclude(&head, &layout, memo);
    layout_clear(&layout);
    master_clear(&head.master);
    hub_destroy(fleet->hub);
    if (head.left_worker)
        return;
    /* At thousands of nodes this is most of the agent's memory. */
    roster_clear(&fleet->roster);
    free(fleet->peers);
    free(report->nodes);
    free(report->ranks);
}
