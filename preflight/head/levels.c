/* levels.c - run levels 2 to 5 over the fleet, or reuse an earlier step's result. */
#include "preflight/head/levels.h"
#include "common/clock.h"
#include "checks/host/level.h"
#include "findings/print.h"
#include "preflight/head/probe_round.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void skip(struct verdict *verdict, enum check_level first, enum check_level last,
                 const char *reason)
{
    for (enum check_level level = first; level <= last; level++)
        snprintf(verdict->checks[level].reason, sizeof(verdict->checks[level].reason), "%s",
                 reason);
}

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

static void check_hosts(struct fleet *fleet, const struct layout *layout, struct verdict *verdict)
{
    const struct task *task = fleet->roster.task;
    struct host_node *nodes = must_calloc(fleet->roster.count, sizeof(*nodes));
    double *rates = must_calloc(fleet->roster.count, sizeof(double));
    bool listening = true;
    for (size_t n = 0; n < fleet->roster.count; n++) {
        const struct roster_node *node = &fleet->roster.nodes[n];
        nodes[n] = (struct host_node){node->name, node->address, node->hello.port};
        listening &= nodes[n].port > 0;
    }
    struct host_level level = {
        .nodes = nodes,
        .node_count = fleet->roster.count,
        .seed = key_number(&task->key, "host data"),
        .full = task->request.options.check == CHECKS_FULL,
        .patience = task->timeouts.link,
        /* In a GPU step the floor is for NCCL, which may use quite another network. */
        .floor_gbps = layout->gpus ? 0 : site_floor(task),
        .ask = ask_hosts,
        .context = fleet,
        .node_gbps = rates,
    };
    if (listening)
        verdict->checks[LEVEL_HOST] = host_level_run(&level, &verdict->report.findings);
    else
        skip(verdict, LEVEL_HOST, LEVEL_HOST, "a node has no free port for it");
    for (size_t n = 0; n < fleet->roster.count; n++)
        verdict->report.nodes[n].host_gbps = rates[n];
    free(rates);
    free(nodes);
}

static const char *sharing(const struct task *task)
{
    if (task_env(task, "SLURM_SHARDS_ON_NODE"))
        return "the GPUs are shared, as shards";
    if (task_env(task, "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"))
        return "the GPUs are shared, through MPS";
    return NULL;
}

static void check_gpus(struct fleet *fleet, struct bridge *bridge, const struct layout *layout,
                       struct verdict *verdict)
{
    const struct task *task = fleet->roster.task;
    struct gpu_slot *slots = must_calloc((size_t)layout->gpus, sizeof(*slots));
    const char **names = must_calloc(fleet->roster.count, sizeof(char *));
    struct probe_rounds rounds = {.fleet = fleet, .bridge = bridge};
    struct gpu_levels levels = {
        .slots = slots,
        .node_names = names,
        .shared_reason = sharing(task),
        .seed = key_number(&task->key, "GPU data"),
        .full = task->request.options.check == CHECKS_FULL,
        .timeout = task->timeouts.gpu,
        .floor_gbps = site_floor(task),
        .ask = probe_round_ask,
        .context = &rounds,
    };
    for (size_t i = 0; i < fleet->roster.count; i++) {
        const struct roster_node *node = &fleet->roster.nodes[layout->order[i]];
        size_t before = levels.slot_count;
        for (size_t k = 0;
             k < node->inventory.slot_count && levels.slot_count < (size_t)layout->gpus; k++) {
            const struct gpu_assignment *gpu = &node->inventory.slots[k];
            if (gpu->rank >= 0 && gpu->rank < task->request.layout.world_size)
                slots[levels.slot_count++] =
                    (struct gpu_slot){(int)levels.node_count, gpu->rank, gpu->ordinal, gpu->pci};
        }
        if (levels.slot_count > before)
            names[levels.node_count++] = node->name;
    }
    json_t *software = gpu_levels_run(&levels, verdict->checks, &verdict->report.findings);
    wire_decode(&report_software_type, software, &verdict->report.software);
    json_decref(software);
    verdict->report.gpus_checked = levels.slot_count;
    verdict->report.nccl_id_via = rounds.nccl_id_via;
    free(names);
    free(slots);
}

/* Only if every node remembers the very same check. */
static bool reuse(const struct roster *roster, struct verdict *verdict)
{
    const struct passed_check *memo = &roster->nodes[0].hello.memo;
    for (size_t n = 0; n < roster->count; n++)
        if (!memo->id || roster->nodes[n].hello.memo.id != memo->id)
            return false;
    for (enum check_level level = LEVEL_HOST; level < LEVEL_COUNT; level++) {
        struct check_result *check = &verdict->checks[level];
        bool ran = memo->levels >> level & 1;
        check->status = ran ? CHECK_REUSED : CHECK_SKIPPED;
        snprintf(check->reason, sizeof(check->reason), "%s in step %s", ran ? "checked" : "skipped",
                 memo->step);
    }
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
        if (strcmp(findings->items[i]->kind, "gpu_kernels_unloadable") == 0)
            return true;
    return false;
}

static struct passed_check make_memo(const struct task *task, const struct verdict *verdict)
{
    unsigned levels = 0;
    for (enum check_level level = LEVEL_HOST; level < LEVEL_COUNT; level++)
        if (verdict->checks[level].status != CHECK_SKIPPED)
            levels |= 1U << level;
    const struct check_result *host = &verdict->checks[LEVEL_HOST];
    bool unverified = has_run(host) && !is_verified(host);
    if (!levels || unverified || kernels_did_not_load(&verdict->report.findings) ||
        !*task->request.slurm.memo_path || findings_errors(&verdict->report.findings, 0))
        return (struct passed_check){0};
    return (struct passed_check){
        (long)(key_number(&task->key, "memo") >> 1) | 1,
        must_format("%s.%s", task->request.slurm.job, task->request.slurm.step), levels};
}

static const char *why_no_gpu_levels(const struct roster *roster, const struct layout *layout)
{
    if (!task_checks_gpus(roster->task))
        return "--ddp-check=host";
    for (size_t n = 0; !layout->gpus && n < roster->count; n++)
        if (roster->nodes[n].inventory.foreign)
            return "the GPUs are not NVIDIA's";
    return layout->gpus ? NULL : "the step has no GPUs";
}

struct passed_check levels_run(struct fleet *fleet, struct bridge *bridge,
                               const struct layout *layout, struct verdict *verdict)
{
    if (fleet->roster.task->request.options.check == CHECKS_OFF) {
        skip(verdict, LEVEL_HOST, LEVEL_NCCL, "--ddp-check=off");
        return (struct passed_check){0};
    }
    if (reuse(&fleet->roster, verdict))
        return (struct passed_check){0};
    if (fleet->roster.count > 1)
        check_hosts(fleet, layout, verdict);
    else
        skip(verdict, LEVEL_HOST, LEVEL_HOST, "the step has one node");
    if (findings_errors(&verdict->report.findings, 0))
        return (struct passed_check){0};
    const char *reason = why_no_gpu_levels(&fleet->roster, layout);
    if (reason)
        skip(verdict, LEVEL_GPU, LEVEL_NCCL, reason);
    else
        check_gpus(fleet, bridge, layout, verdict);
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
