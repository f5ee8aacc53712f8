/* coordinator.c - rank 0's work for the whole step: meet, plan, check, and give one verdict. */
#include "agent/coordinator/coordinator.h"
#include "agent/coordinator/layout.h"
#include "agent/coordinator/levels.h"
#include "agent/coordinator/roll_call.h"
#include "agent/coordinator/summary.h"
#include "agent/coordinator/users_master.h"
#include "common/base/clock.h"
#include "common/findings/output.h"
#include "common/findings/print.h"
#include "common/findings/system_log.h"
#include "common/net/ports.h"
#include "pmix_glue/bridge.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define REPORT_SECONDS 20
#define REQUEUE_SECONDS 45
#define FAREWELL_SECONDS 3
#define TOPOLOGY_ALLOWANCE 25 /* on top of the driver's time, for a node's inventory */

struct coordinator {
    const struct task *task;
    struct verdict verdict;
    struct connections connections;
    struct master master;
    struct bridge *bridge;
    bool addressed; /* the nodes have tried the master port, and so told their addresses */
    bool joins;     /* the step is a part of some wider world */
    struct checked_scope checked;
    struct watch_plan watch;
    bool left_worker; /* behind, which may still read all this */
};

static bool knows_all_gpus(const struct node_table *node_table)
{
    for (const struct node_table_node *node = node_table->nodes;
         node < node_table->nodes + node_table->count; node++) {
        size_t known = 0;
        for (size_t i = 0; i < node->inventory.slot_count; i++)
            known += *node->inventory.slots[i].pci != '\0';
        if (known < (size_t)node->inventory.gpus)
            return false;
    }
    return true;
}

/* Moves guesses from `findings` to `plan`, for the agent to test: that GPUs will be idle, if it
 * can measure that, and that a batch script has forgotten srun. */
static void watch_plan_defer_guess(struct watch_plan *plan, const struct node_table *node_table,
                                   struct findings *findings)
{
    bool measurable = task_is_watched(node_table->task) && knows_all_gpus(node_table);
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

/* Has the nodes start agents, if the step is to have them. */
static void watch_plan_complete(struct watch_plan *plan, const struct node_table *node_table,
                                const struct layout *layout)
{
    const struct request *request = &node_table->task->request;
    plan->wanted = task_is_watched(node_table->task) && !node_table->mixed;
    if (request->origin.batch)
        plan->wanted &= plan->guess.count > 0;
    if (!*request->rendezvous.alarm_token) /* which only srun's supervisor has */
        plan->supervisor_port = (int)request->rendezvous.supervisor_port;
    plan->step.node_count = request->layout.node_count;
    plan->step.task_count = request->layout.world_size;
    plan->step.ranks =
        (layout->launch_mode.groups & VARS_RANKS) && !command_is_launcher(&layout->launch.command);
}

static int listen_for_agents(struct coordinator *coordinator, int *port)
{
    const struct request *request = &coordinator->task->request;
    *port = (int)request->rendezvous.coordinator_port;
    if (request->layout.node_count == 1)
        return -1;
    int fd = *port
                 ? net_listen(*port, true)
                 : ports_listen_for_control(request->options.ports, &coordinator->task->key, port);
    /* PMIx tells the others whichever port it is. */
    if (fd < 0 && coordinator->bridge && !request->rendezvous.coordinator_port)
        fd = ports_listen_for_program(request->options.ports, &coordinator->task->key, -1, port);
    if (fd < 0)
        strlist_add(&findings_raise(&coordinator->verdict.report.findings, FINDING_NO_FREE_PORT,
                                    "rank 0 on %s cannot listen on port %d: %s",
                                    request->layout.node_name, *port, strerror(errno))
                         ->nodes,
                    request->layout.node_name);
    return fd;
}

/* An agent takes no order before it has its inventory, which waits for the driver. */
static bool await_inventories(struct connections *connections)
{
    for (size_t n = 0; n < connections->node_table.count; n++)
        if (!connections->node_table.nodes[n].inventoried)
            connections_ask(connections, n, NULL, MESSAGE_INVENTORY, NULL);
    return connections_wait(connections,
                            connections->node_table.task->timeouts.gpu + TOPOLOGY_ALLOWANCE,
                            "listing GPUs and reading the topology");
}

/* Level 1. False if the step's layout could not be learnt in full. */
static bool meet(struct coordinator *coordinator, int own_agent)
{
    const struct task *task = coordinator->task;
    struct connections *connections = &coordinator->connections;
    struct findings *findings = &coordinator->verdict.report.findings;
    if (task->request.rendezvous.use_pmix && task->request.layout.node_count > 1)
        coordinator->bridge = bridge_start();
    int port, listener = listen_for_agents(coordinator, &port);
    connections_init(connections, task, findings, own_agent, listener);
    bool reserved = master_reserve(&coordinator->master, connections);

    /* Even without a master port the others are awaited, so that all hear the same verdict. */
    connections->node_table.must_kill = listener < 0 && connections->node_table.count > 1;
    bool met = !connections->node_table.must_kill &&
               roll_call_run(connections, &coordinator->master, coordinator->bridge, port);
    bool listed = met && !connections->node_table.mixed && await_inventories(connections);
    coordinator->addressed = listed && reserved;
    bool reached = coordinator->addressed &&
                   (task->request.origin.batch || master_verify(&coordinator->master));
    master_release(&coordinator->master);
    coordinator->joins = users_master_settle(&coordinator->master);

    struct check_result *check = &coordinator->verdict.checks[LEVEL_ROLL_CALL];
    check->status = CHECK_PASS;
    if (findings_errors(findings, 0))
        check->status = CHECK_FAIL;
    else if (findings->count)
        check->status = CHECK_WARN;
    check->seconds = clock_awake() - task->started;
    bool runs = reached || task->request.options.on_fail == ON_FAIL_WARN ||
                task->request.options.checks_only;
    if (!listed || !(runs || coordinator->addressed) || !connections_is_whole(connections))
        return false;
    /* The nodes that did reach rank 0 are still checked, on the one network known to work. */
    if (!runs)
        coordinator->master.steer_nccl = !task_env(task, "NCCL_SOCKET_IFNAME");
    for (size_t n = 0; n < connections->node_table.count; n++)
        findings_move(findings, &connections->node_table.nodes[n].inventory.findings);
    return true;
}

static void describe_nodes(const struct node_table *node_table, struct report *report)
{
    report->nodes = must_calloc(node_table->count, sizeof(*report->nodes));
    report->node_count = node_table->count;
    for (size_t n = 0; n < node_table->count; n++) {
        const struct node_table_node *node = &node_table->nodes[n];
        report->nodes[n] =
            (struct report_node){node->name, node->joined, .gpus = node->inventory.gpus};
        if (node->hello.by_pmix)
            report->bootstrap = ROUTE_PMIX;
    }
}

static void save_report(void *data)
{
    struct coordinator *coordinator = *(struct coordinator **)data;
    verdict_save(coordinator->task, &coordinator->verdict);
}

static void follow_up(void *data)
{
    const struct coordinator *coordinator = *(struct coordinator **)data;
    verdict_follow_up(coordinator->task, &coordinator->verdict);
}

/* Keeps the connections going meanwhile. False if the work is not done in time. */
static bool run_on_worker(struct coordinator *coordinator, worker_fn *work, double seconds)
{
    bool done = worker_await(worker_start(work, &coordinator, sizeof(struct coordinator *)),
                             seconds, &coordinator->connections.loop, NULL);
    coordinator->left_worker |= !done;
    return done;
}

static void announce(struct coordinator *coordinator, const struct layout *layout)
{
    const struct task *task = coordinator->task;
    struct connections *connections = &coordinator->connections;
    struct verdict *verdict = &coordinator->verdict;
    bool failed = findings_errors(&verdict->report.findings, 0) > 0;
    if (!task->checks && !failed)
        return;
    verdict_announce(task, verdict);
    /* A batch script or a lone task with nothing to check has nothing to be told. */
    const struct request_origin *origin = &task->request.origin;
    bool idle =
        (origin->batch || origin->utility) && !layout->gpus && coordinator->checked.complete;
    if (!failed && !origin->quiet && !idle)
        summary_print(&connections->node_table, layout, verdict, &coordinator->checked);
    if (*task->request.options.text[OPTION_REPORT] &&
        !run_on_worker(coordinator, save_report, REPORT_SECONDS))
        print_line("warning: the report could not be written within %d s", REPORT_SECONDS);
}

/* A dead driver excludes no node unless others work, and so none in a step of one node. The node's
 * own check can still tell, since it has nothing of the job's. */
static bool calls_for_check(const struct finding *finding, const char *node)
{
    static const enum finding_id doubts[] = {FINDING_NO_DRIVER,    FINDING_DRIVER_HANG,
                                             FINDING_PROBE_SILENT, FINDING_PROBE_CRASHED,
                                             FINDING_GPU_FAILED,   FINDING_GPU_HUNG};
    for (size_t i = 0; i < COUNT_OF(doubts); i++)
        if (finding_is(finding, doubts[i]) && strlist_has(&finding->nodes, node))
            return true;
    return strlist_has(&finding->exclude, node);
}

/* Each logs what speaks against it, and we do for one that cannot. This comes before all that can
 * end the step. */
static void tell_blamed_nodes(struct connections *connections, const struct findings *findings)
{
    const struct request *request = &connections->node_table.task->request;
    struct findings own = {must_calloc(findings->count + 1, sizeof(struct finding *)), 0};
    for (size_t n = 0; n < connections->node_table.count && !request->origin.by_doctor; n++) {
        const char *name = connections->node_table.nodes[n].name;
        own.count = 0;
        for (size_t i = 0; i < findings->count; i++)
            if (calls_for_check(findings->items[i], name))
                own.items[own.count++] = findings->items[i];
        if (own.count && connections->peers[n].connection)
            message_send(connections->peers[n].connection,
                         &(struct message){MESSAGE_BLAME, .final.findings = own});
        else if (own.count)
            system_log_findings(&own, name, request->slurm.job, request->slurm.step);
    }
    free(own.items);
}

/* Each agent closes its connection when it has the verdict. */
static void dismiss(struct connections *connections, struct final final)
{
    connections_tell(connections, &(struct message){MESSAGE_FINAL, .final = final});
    double deadline = clock_awake() + FAREWELL_SECONDS;
    for (size_t n = 0; n < connections->node_table.count; n++)
        while (connections->peers[n].connection && clock_awake() < deadline)
            connections_pump(connections, deadline);
}

/* If the step ends before this node's own agent has checked in, it still needs the verdict. */
static void await_own_agent(struct connections *connections)
{
    const struct node_table_node *own =
        &connections->node_table.nodes[connections->node_table.task->request.layout.node];
    for (double deadline = clock_awake() + 1; !own->counted && clock_awake() < deadline;)
        connections_pump(connections, deadline);
}

static void conclude(struct coordinator *coordinator, const struct layout *layout,
                     struct passed_check check_cache)
{
    struct connections *connections = &coordinator->connections;
    verdict_settle(coordinator->task, &coordinator->verdict);
    int status = verdict_status(coordinator->task, &coordinator->verdict);
    if (status != 0)
        connections_tell(connections, &(struct message){.kind = MESSAGE_FAILING});
    coordinator->verdict.complete = coordinator->checked.complete;
    announce(coordinator, layout);
    tell_blamed_nodes(connections, &coordinator->verdict.report.findings);
    run_on_worker(coordinator, follow_up, REQUEUE_SECONDS);
    if (status != 0)
        output_await(&connections->loop); /* the first task to exit ends the step */
    const struct findings *findings = &coordinator->verdict.report.findings;
    struct final final = {status, check_cache,
                          .forget =
                              findings_errors(findings, 0) || coordinator->checked.doubts_hardware};
    if (status != 0 && coordinator->task->request.origin.by_ddp_run)
        final.findings = *findings;
    if (status == 0)
        watch_plan_complete(&coordinator->watch, &connections->node_table, layout);
    coordinator->watch.sound_gpus =
        coordinator->verdict.report.gpus_checked && !coordinator->checked.doubts_hardware;
    final.watch = coordinator->watch;
    dismiss(connections, final);
    bridge_stop(coordinator->bridge);
    if (status != 0 && connections->node_table.must_kill)
        verdict_end_step(coordinator->task);
}

/* A mere fault on one node leaves the others to be checked. */
static bool is_refused(const struct findings *findings)
{
    for (size_t i = 0; i < findings->count; i++)
        if (findings->items[i]->severity == SEVERITY_REFUSAL)
            return true;
    return false;
}

void coordinator_run(const struct task *task, int own_agent)
{
    static struct coordinator coordinator;
    struct connections *connections = &coordinator.connections;
    struct report *report = &coordinator.verdict.report;
    coordinator.task = task;

    bool known = meet(&coordinator, own_agent);
    await_own_agent(connections);
    struct layout layout = layout_describe(&connections->node_table, coordinator.joins);
    describe_nodes(&connections->node_table, report);
    layout_report_ranks(&layout, &connections->node_table, report);
    /* A lone task of a larger job is one part of a launch that is not ours to judge. */
    if (known && task->checks && !task->request.origin.utility)
        layout_advise(&layout, &coordinator.master, &coordinator.watch.step);
    watch_plan_defer_guess(&coordinator.watch, &connections->node_table, &report->findings);
    bool checks = known && coordinator.addressed && task->checks && !is_refused(&report->findings);
    if (checks || verdict_status(task, &coordinator.verdict) == 0)
        layout_send_plans(&layout, connections, &coordinator.master);
    if (task->request.options.explain && task->checks)
        layout_explain(&layout, report, &coordinator.master);
    bool carries_ids = report->bootstrap == ROUTE_PMIX && layout.gpus && task_checks_gpus(task);
    if (coordinator.bridge && !carries_ids)
        bridge_release(coordinator.bridge);

    struct passed_check check_cache = {0};
    if (checks)
        coordinator.checked = levels_run(connections, carries_ids ? coordinator.bridge : NULL,
                                         &layout, &coordinator.verdict, &check_cache);
    if (task->request.options.explain)
        levels_explain(task, &coordinator.verdict);
    conclude(&coordinator, &layout, check_cache);
    layout_clear(&layout);
    master_clear(&coordinator.master);
    hub_destroy(connections->hub);
    if (coordinator.left_worker)
        return;
    /* At thousands of nodes this is most of the agent's memory. */
    node_table_clear(&connections->node_table);
    free(connections->peers);
    free(report->nodes);
    free(report->ranks);
}
