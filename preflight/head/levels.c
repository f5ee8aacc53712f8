/* levels.c - run levels 2 to 5 over the fleet, or reuse an earlier step's result. */
#include "preflight/head/levels.h"
#include "checks/driver.h"
#include "common/clock.h"
#include "checks/host/level.h"
#include "findings/print.h"
#include "preflight/head/probe_round.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static double site_floor(const struct task *task)
{
    return options_floor(&task->request.options, task_env(task, "SLURM_JOB_PARTITION"));
}

static bool ask_hosts(void *context, json_t *const *orders, json_t **bodies, double seconds,
                      const char *what)
{
    struct fleet *fleet = context;
    size_t count = fleet->roster.count;
    struct message *answers = must_calloc(count, sizeof(*answers));
    for (size_t n = 0; n < count; n++)
        if (orders[n])
            fleet_ask(fleet, n, &(struct message){MESSAGE_HOST_ORDER, .host = {orders[n], seconds}},
                      MESSAGE_HOST_ANSWER, &answers[n]);
    /* A node that has gone silent should be reported as that, and not those who wait for it. */
    bool answered = fleet_wait(fleet, seconds + fleet->roster.task->timeouts.silence, what);
    for (size_t n = 0; n < count; n++)
        bodies[n] = answers[n].host.body;
    free(answers);
    return answered;
}

/* Returns why there can be no host check, or NULL. */
static const char *offer_network(struct fleet *fleet, const struct layout *layout,
                                 struct host_level *level)
{
    const struct roster *roster = &fleet->roster;
    const struct task *task = roster->task;
    struct host_node *nodes = must_calloc(roster->count, sizeof(*nodes));
    bool listening = true;
    for (size_t n = 0; n < roster->count; n++) {
        const struct roster_node *node = &roster->nodes[n];
        nodes[n] = (struct host_node){node->name, node->address, node->hello.port};
        listening &= nodes[n].port > 0;
    }
    *level = (struct host_level){
        .nodes = nodes,
        .node_count = roster->count,
        .seed = key_number(&task->key, "host data"),
        .full = task->request.options.check == CHECKS_FULL,
        .patience = task->timeouts.link,
        /* In a GPU step the floor is for NCCL, which may use quite another network. */
        .floor_gbps = layout->gpus ? 0 : site_floor(task),
        .ask = ask_hosts,
        .context = fleet,
        .node_gbps = must_calloc(roster->count, sizeof(double)),
    };
    return roster->count == 1 ? "the step has one node"
           : !listening       ? "a node has no free port for it"
                              : NULL;
}

static const char *why_no_gpu_levels(const struct roster *roster, const struct layout *layout)
{
    const struct task *task = roster->task;
    if (!task_checks_gpus(task))
        return "--ddp-check=host";
    for (size_t n = 0; !layout->gpus && n < roster->count; n++)
        if (roster->nodes[n].inventory.foreign)
            return "the GPUs are not NVIDIA's";
    if (!layout->gpus)
        return "the step has no GPUs";
    if (task_env(task, "SLURM_SHARDS_ON_NODE"))
        return "the GPUs are shared, as shards";
    return task_env(task, "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE") ? "the GPUs are shared, through MPS"
                                                               : NULL;
}

/* Returns why there can be no GPU levels, or NULL. */
static const char *offer_gpus(struct probe_rounds *rounds, const struct layout *layout,
                              struct gpu_levels *levels)
{
    const struct roster *roster = &rounds->fleet->roster;
    const struct task *task = roster->task;
    struct gpu_slot *slots = must_calloc((size_t)layout->gpus, sizeof(*slots));
    const char **names = must_calloc(roster->count, sizeof(char *));
    *levels = (struct gpu_levels){
        .slots = slots,
        .node_names = names,
        .seed = key_number(&task->key, "GPU data"),
        .full = task->request.options.check == CHECKS_FULL,
        .timeout = task->timeouts.gpu,
        .floor_gbps = site_floor(task),
        .ask = probe_round_ask,
        .context = rounds,
    };
    for (size_t i = 0; i < roster->count; i++) {
        const struct roster_node *node = &roster->nodes[layout->order[i]];
        size_t before = levels->slot_count;
        for (size_t k = 0;
             k < node->inventory.slot_count && levels->slot_count < (size_t)layout->gpus; k++) {
            const struct gpu_assignment *gpu = &node->inventory.slots[k];
            if (gpu->rank >= 0 && gpu->rank < task->request.layout.world_size)
                slots[levels->slot_count++] =
                    (struct gpu_slot){(int)levels->node_count, gpu->rank, gpu->ordinal, gpu->pci};
        }
        if (levels->slot_count > before)
            names[levels->node_count++] = node->name;
    }
    const char *reason = why_no_gpu_levels(roster, layout);
    return reason || levels->slot_count ? reason : "no GPUs";
}

static void run_levels(struct fleet *fleet, struct bridge *bridge, const struct layout *layout,
                       struct verdict *verdict)
{
    struct report *report = &verdict->report;
    struct probe_rounds rounds = {.fleet = fleet, .bridge = bridge};
    struct host_level network;
    struct gpu_levels gpus;
    struct check check = {
        .lacking[NEEDS_NETWORK] = offer_network(fleet, layout, &network),
        .lacking[NEEDS_GPUS] = offer_gpus(&rounds, layout, &gpus),
        .network = &network,
        .gpus = &gpus,
        .findings = &report->findings,
        .software = &report->software,
    };
    for (size_t i = 0; fleet->roster.task->request.options.check == CHECKS_OFF && i < NEEDS_COUNT;
         i++)
        check.lacking[i] = "--ddp-check=off";
    checks_run(&check, verdict->checks);

    for (size_t n = 0; n < network.node_count; n++)
        report->nodes[n].host_gbps = network.node_gbps[n];
    report->gpus_checked = rounds.number > 0 ? gpus.slot_count : 0;
    report->nccl_id_via = rounds.nccl_id_via;
    free((void *)network.nodes);
    free(network.node_gbps);
    free((void *)gpus.slots);
    free((void *)gpus.node_names);
}

/* Only if every node remembers the very same check. */
static bool reuse(const struct roster *roster, struct verdict *verdict)
{
    const struct passed_check *memo = &roster->nodes[0].hello.memo;
    for (size_t n = 0; n < roster->count; n++)
        if (!memo->id || roster->nodes[n].hello.memo.id != memo->id)
            return false;
    checks_reuse(memo->levels, memo->step, verdict->checks);
    verdict->report.reused_step = memo->step;
    return true;
}

static bool has_run(const struct check_result *check)
{
    return check->status == CHECK_PASS || check->status == CHECK_WARN;
}

/* An all-reduce that was not verified may be only a warning, but it has no bandwidth. */
static bool is_verified(const struct check_result *check)
{
    return has_run(check) && check->busbw_gbps > 0;
}

/* The GPUs may be as bad as any, so such a step is neither "ok" nor remembered. */
static bool kernels_did_not_load(const struct findings *findings)
{
    for (size_t i = 0; i < findings->count; i++)
        if (finding_is(findings->items[i], FINDING_KERNELS_UNLOADABLE))
            return true;
    return false;
}

static struct passed_check make_memo(const struct task *task, const struct verdict *verdict)
{
    unsigned levels = checks_levels_run(verdict->checks);
    const struct check_result *host = &verdict->checks[LEVEL_HOST];
    bool unverified = has_run(host) && !is_verified(host);
    if (!levels || unverified || kernels_did_not_load(&verdict->report.findings) ||
        !*task->request.slurm.memo_path || findings_errors(&verdict->report.findings, 0))
        return (struct passed_check){0};
    return (struct passed_check){
        (long)(key_number(&task->key, "memo") >> 1) | 1,
        must_format("%s.%s", task->request.slurm.job, task->request.slurm.step), levels};
}

struct passed_check levels_run(struct fleet *fleet, struct bridge *bridge,
                               const struct layout *layout, struct verdict *verdict)
{
    if (reuse(&fleet->roster, verdict))
        return (struct passed_check){0};
    run_levels(fleet, bridge, layout, verdict);
    return make_memo(fleet->roster.task, verdict);
}

void levels_explain(const struct task *task, const struct verdict *verdict)
{
    const struct check_result *check =
        &verdict->checks[verdict->report.gpus_checked ? LEVEL_NCCL : LEVEL_HOST];
    double floor = site_floor(task);
    char *setting = floor > 0 ? must_format("%.3g GB/s", floor) : must_strdup("not set");
    if (check->pair_gbps > 0)
        print_line("explain: the slowest pair of nodes reached %.3g GB/s; min_busbw is held "
                   "against that, and is %s",
                   check->pair_gbps, setting);
    free(setting);
}

static void describe_gpus(const struct roster *roster, const struct verdict *verdict,
                          struct text *line)
{
    int count = (int)verdict->report.gpus_checked;
    const char *name = NULL;
    for (size_t n = 0; n < roster->count; n++) {
        const struct inventory *inventory = &roster->nodes[n].inventory;
        if (inventory->gpus > 0)
            name = !name || strcmp(name, inventory->gpu_name) == 0 ? inventory->gpu_name : "";
    }
    text_printf(line, ", %d GPU%s", count, text_plural(count));
    if (name && *name)
        text_printf(line, " (%s)", name);
}

static void describe_all_reduce(const struct check_result *checks, struct text *line)
{
    enum check_level level = has_run(&checks[LEVEL_NCCL])       ? LEVEL_NCCL
                             : is_verified(&checks[LEVEL_PEER]) ? LEVEL_PEER
                                                                : LEVEL_HOST;
    if (!has_run(&checks[level])) {
        text_printf(line, has_run(&checks[LEVEL_GPU]) ? ", kernels verified" : ", roll call only");
        return;
    }
    if (level == LEVEL_HOST && !is_verified(&checks[level])) {
        text_printf(line, ", links verified, but no all-reduce");
        return;
    }
    text_printf(line, ", %s all-reduce verified",
                level == LEVEL_NCCL   ? "NCCL"
                : level == LEVEL_PEER ? "peer"
                                      : "host");
    if (checks[level].busbw_gbps > 0)
        text_printf(line, ", %.3g GB/s", checks[level].busbw_gbps);
}

void levels_print_summary(const struct roster *roster, const struct layout *layout,
                          const struct verdict *verdict)
{
    const struct task *task = roster->task;
    const struct check_result *checks = verdict->checks;
    long tasks = task->request.layout.world_size;
    struct text line = {0};
    if (task->request.origin.batch)
        text_printf(&line, "batch script on %s", task->request.layout.node_name);
    else
        text_printf(&line, "%ld %s%s on %zu node%s", tasks,
                    layout->shape.groups & VARS_RANKS ? "rank" : "task", text_plural(tasks),
                    roster->count, text_plural((long)roster->count));
    if (has_run(&checks[LEVEL_GPU]))
        describe_gpus(roster, verdict, &line);
    if (verdict->report.reused_step) {
        text_printf(&line, ", roll call passed, reused the check of step %s",
                    verdict->report.reused_step);
    } else {
        describe_all_reduce(checks, &line);
        if (layout->gpus && task_checks_gpus(task) && !has_run(&checks[LEVEL_NCCL]))
            text_printf(&line, ", %s skipped (%s)", has_run(&checks[LEVEL_GPU]) ? "NCCL" : "GPUs",
                        checks[has_run(&checks[LEVEL_GPU]) ? LEVEL_NCCL : LEVEL_GPU].reason);
    }
    print_line("%s: %s, %.1f s",
               kernels_did_not_load(&verdict->report.findings) ? "partly checked" : "ok", line.data,
               clock_awake() - task->started);
    free(line.data);
}
