/* head.c - rank 0's work for the whole step: meet, plan, check, and give one verdict. */
#include "preflight/head/head.h"
#include "common/clock.h"
#include "pmix_glue/bridge.h"
#include "preflight/task/answer.h"
#include "net/ports.h"
#include "preflight/head/levels.h"
#include "preflight/head/roll_call.h"
#include "wire/json.h"
#include "findings/print.h"
#include "preflight/verdict/report.h"
#include "preflight/slurm/commands.h"

#include <errno.h>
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
};

static int listen_for_leaders(struct head *head, int *port)
{
    const struct request *request = &head->task->request;
    *port = (int)request->head_port;
    if (request->node_count == 1)
        return -1;
    int fd = *port ? net_listen(*port, true)
                   : ports_listen_for_control(request->options.ports, &head->task->key, port);
    if (fd < 0)
        strlist_add(&findings_add(&head->verdict.findings, SEVERITY_FAULT, "no_free_port",
                                  "rank 0 on %s cannot listen on port %d: %s", request->node_name,
                                  *port, strerror(errno))
                         ->nodes,
                    request->node_name);
    return fd;
}

/* A leader takes no order before it has its inventory, which waits for the driver. */
static bool await_inventories(struct fleet *fleet)
{
    for (size_t n = 0; n < fleet->count; n++)
        fleet->awaited += fleet->nodes[n].awaited = !fleet->nodes[n].inventory;
    return fleet_wait(fleet, fleet->task->timeouts.gpu + TOPOLOGY_ALLOWANCE,
                      "listing GPUs and reading the topology");
}

/* Level 1. False if the step's layout could not be learnt in full. */
static bool meet(struct head *head, int own_leader)
{
    const struct task *task = head->task;
    struct fleet *fleet = &head->fleet;
    struct findings *findings = &head->verdict.findings;
    if (task->request.use_pmix && task->request.node_count > 1)
        head->bridge = bridge_start();
    int port, listener = listen_for_leaders(head, &port);
    fleet_init(fleet, task, findings, own_leader, listener);
    bool reserved = master_reserve(&head->master, fleet);

    /* Even without a master port the others are awaited, so that all hear the same verdict. */
    fleet->must_kill = listener < 0 && fleet->count > 1;
    bool met = !fleet->must_kill && roll_call_run(fleet, &head->master, head->bridge, port);
    bool listed = met && !fleet->mixed && await_inventories(fleet);
    bool reached = listed && reserved && (task->request.batch || master_verify(&head->master));
    master_release(&head->master);

    struct check_result *check = &head->verdict.checks[LEVEL_ROLL_CALL];
    check->status = findings_errors(findings, 0) ? CHECK_FAIL
                    : findings->count            ? CHECK_WARN
                                                 : CHECK_PASS;
    check->seconds = clock_awake() - task->started;
    bool runs = reached || task->request.options.on_fail == ON_FAIL_WARN;
    if (!listed || !runs || !fleet_is_whole(fleet))
        return false;
    for (size_t n = 0; n < fleet->count; n++)
        findings_from_json(findings, json_object_get(fleet->nodes[n].inventory, "findings"));
    return true;
}

static json_t *describe_nodes(const struct fleet *fleet, bool *by_pmix)
{
    json_t *nodes = json_array();
    for (const struct fleet_node *node = fleet->nodes; node < fleet->nodes + fleet->count; node++) {
        *by_pmix |= json_flag(node->hello, "by_pmix");
        json_array_append_new(nodes, json_pack("{so sb si}", "name", json_of_text(node->name),
                                               "present", node->hello != NULL, "gpus",
                                               json_int(node->inventory, "gpus", 0)));
    }
    return nodes;
}

static json_t *save_report(void *context, const json_t *unused)
{
    const struct head *head = context;
    report_save(head->task, &head->verdict);
    (void)unused;
    return json_true();
}

static json_t *requeue(void *context, const json_t *unused)
{
    const struct head *head = context;
    verdict_requeue(head->task, &head->verdict);
    (void)unused;
    return NULL;
}

static void announce(struct head *head, const struct layout *layout)
{
    const struct task *task = head->task;
    struct fleet *fleet = &head->fleet;
    struct verdict *verdict = &head->verdict;
    bool failed = findings_errors(&verdict->findings, 0) > 0;
    if (!task->checks && !failed)
        return;
    verdict_announce(task, verdict);
    /* A batch script with nothing to check has nothing to be told. */
    if (!failed && !task->request.quiet && (!task->request.batch || layout->gpus))
        levels_print_summary(fleet, layout, verdict);
    if (*task->request.options.text[OPTION_REPORT]) {
        json_object_set_new(verdict->details, "ranks", layout_ranks(layout, fleet));
        if (!fleet_await(fleet, job_start(save_report, head, NULL), REPORT_SECONDS))
            print_line("warning: the report could not be written within %d s", REPORT_SECONDS);
    }
}

/* Each leader closes its link when it has the verdict. */
static void dismiss(struct fleet *fleet, json_t *final)
{
    fleet_tell(fleet, final);
    double deadline = clock_awake() + FAREWELL_SECONDS;
    for (size_t n = 0; n < fleet->count; n++)
        while (fleet->nodes[n].link && clock_awake() < deadline)
            fleet_pump(fleet, deadline);
}

/* If the step ends before this node's own leader has checked in, it still needs the verdict. */
static void await_own_leader(struct fleet *fleet)
{
    const struct fleet_node *own = &fleet->nodes[fleet->task->request.node];
    for (double deadline = clock_awake() + 1; !own->missing && clock_awake() < deadline;)
        fleet_pump(fleet, deadline);
}

static void conclude(struct head *head, const struct layout *layout, json_t *memo)
{
    struct fleet *fleet = &head->fleet;
    int status = verdict_status(head->task, &head->verdict);
    if (status != 0) {
        answer("doomed");
        fleet_tell(fleet, json_pack("{ss}", "op", "doomed"));
    }
    announce(head, layout);
    if (status != 0)
        fleet_await(fleet, job_start(requeue, head, NULL), REQUEUE_SECONDS);
    bool tell_nodes = status != 0 && head->task->request.by_ddp_run;
    json_t *findings = tell_nodes ? findings_to_json(&head->verdict.findings) : NULL;
    dismiss(fleet, json_pack("{ss si so* so* sb}", "op", "final", "status", status, "memo", memo,
                             "findings", findings, "forget",
                             findings_errors(&head->verdict.findings, 0) > 0));
    bridge_stop(head->bridge);
    if (status != 0 && fleet->must_kill)
        slurm_end_step(head->task);
}

void head_run(const struct task *task, int own_leader)
{
    static struct head head; /* a job that is stuck may outlive this call */
    struct fleet *fleet = &head.fleet;
    struct verdict *verdict = &head.verdict;
    head.task = task;

    bool known = meet(&head, own_leader);
    await_own_leader(fleet);
    struct layout layout = layout_describe(fleet);
    verdict->details = json_pack("{so}", "nodes", describe_nodes(fleet, &verdict->by_pmix));
    if (known && task->checks)
        layout_advise(&layout, fleet);
    if (verdict_status(task, verdict) == 0)
        layout_send_plans(&layout, fleet, &head.master);
    if (task->request.options.explain && task->checks)
        layout_explain(&layout, fleet, &head.master);
    if (verdict->by_pmix && layout.gpus && task_checks_gpus(task))
        fleet->bridge = head.bridge;
    else if (head.bridge)
        bridge_release(head.bridge);

    json_t *memo = NULL;
    if (known && task->checks && !findings_errors(&verdict->findings, 0))
        memo = levels_run(fleet, &layout, verdict);
    conclude(&head, &layout, memo);

    layout_clear(&layout);
    master_clear(&head.master);
    fleet_clear(fleet);
}
