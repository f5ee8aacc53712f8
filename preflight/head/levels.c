/* levels.c - run levels 2 to 5 over the fleet, or reuse an earlier step's result. */
#include "preflight/head/levels.h"
#include "common/clock.h"
#include "checks/host/level.h"
#include "wire/json.h"
#include "findings/print.h"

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

static bool ask_hosts(void *context, json_t *const *orders, json_t **answers, double seconds,
                      const char *what)
{
    struct fleet *fleet = context;
    json_t **messages = must_calloc(fleet->count, sizeof(json_t *));
    for (size_t n = 0; n < fleet->count; n++)
        if (orders[n])
            messages[n] =
                json_pack("{ss sO sf}", "op", "host", "order", orders[n], "seconds", seconds);
    /* A node that has gone silent should be reported as that, and not those who wait for it. */
    bool answered =
        fleet_ask(fleet, messages, answers, seconds + fleet->task->timeouts.silence, what);
    for (size_t n = 0; n < fleet->count; n++)
        json_decref(messages[n]);
    free(messages);
    return answered;
}

static void check_hosts(struct fleet *fleet, const struct layout *layout, struct verdict *verdict)
{
    const struct task *task = fleet->task;
    struct host_node *nodes = must_calloc(fleet->count, sizeof(*nodes));
    double *rates = must_calloc(fleet->count, sizeof(double));
    bool listening = true;
    for (size_t n = 0; n < fleet->count; n++) {
        const struct fleet_node *node = &fleet->nodes[n];
        nodes[n] = (struct host_node){node->name, node->address, json_int(node->hello, "port", 0)};
        listening &= nodes[n].port > 0;
    }
    struct host_level level = {
        .nodes = nodes,
        .node_count = fleet->count,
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
        verdict->checks[LEVEL_HOST] = host_level_run(&level, &verdict->findings);
    else
        skip(verdict, LEVEL_HOST, LEVEL_HOST, "a node has no free port for it");
    const json_t *report = json_object_get(verdict->details, "nodes");
    for (size_t n = 0; n < fleet->count; n++)
        if (rates[n] > 0)
            json_object_set_new(json_array_get(report, n), "host_gbps", json_real(rates[n]));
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

static void check_gpus(struct fleet *fleet, const struct layout *layout, struct verdict *verdict)
{
    const struct task *task = fleet->task;
    struct gpu_slot *slots = must_calloc((size_t)layout->gpus, sizeof(*slots));
    const char **names = must_calloc(fleet->count, sizeof(char *));
    struct gpu_levels levels = {
        .slots = slots,
        .node_names = names,
        .shared_reason = sharing(task),
        .seed = key_number(&task->key, "GPU data"),
        .full = task->request.options.check == CHECKS_FULL,
        .timeout = task->timeouts.gpu,
        .floor_gbps = site_floor(task),
        .ask = fleet_ask_probes,
        .context = fleet,
    };
    for (size_t i = 0; i < fleet->count; i++) {
        const struct fleet_node *node = &fleet->nodes[layout->order[i]];
        const json_t *list = json_object_get(node->inventory, "slots");
        size_t before = levels.slot_count;
        for (size_t k = 0; k < json_array_size(list) && levels.slot_count < (size_t)layout->gpus;
             k++) {
            const json_t *slot = json_array_get(list, k);
            int rank = json_int(slot, "rank", -1);
            if (rank >= 0 && rank < task->request.world_size)
                slots[levels.slot_count++] =
                    (struct gpu_slot){(int)levels.node_count, rank, json_int(slot, "ordinal", 0),
                                      json_text(slot, "pci")};
        }
        if (levels.slot_count > before)
            names[levels.node_count++] = node->name;
    }
    json_object_set_new(verdict->details, "software",
                        gpu_levels_run(&levels, verdict->checks, &verdict->findings));
    json_object_set_new(verdict->details, "gpus_checked",
                        json_integer((json_int_t)levels.slot_count));
    if (fleet->nccl_id_via)
        json_object_set_new(verdict->details, "nccl_id_via", json_string(fleet->nccl_id_via));
    free(names);
    free(slots);
}

/* Only if every node remembers the very same check. */
static bool reuse(const struct fleet *fleet, struct verdict *verdict)
{
    const json_t *memo = json_object_get(fleet->nodes[0].hello, "memo");
    for (size_t n = 0; memo && n < fleet->count; n++)
        if (!json_equal(memo, json_object_get(fleet->nodes[n].hello, "memo")))
            return false;
    if (!memo)
        return false;
    for (enum check_level level = LEVEL_HOST; level < LEVEL_COUNT; level++) {
        struct check_result *check = &verdict->checks[level];
        bool ran = json_int(memo, "levels", 0) >> level & 1;
        check->status = ran ? CHECK_REUSED : CHECK_SKIPPED;
        snprintf(check->reason, sizeof(check->reason), "%s in step %s", ran ? "checked" : "skipped",
                 json_text(memo, "step"));
    }
    json_object_set(verdict->details, "reused_step", json_object_get(memo, "step"));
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

static json_t *make_memo(const struct task *task, const struct verdict *verdict)
{
    int levels = 0;
    for (enum check_level level = LEVEL_HOST; level < LEVEL_COUNT; level++)
        if (verdict->checks[level].status != CHECK_SKIPPED)
            levels |= 1 << level;
    const struct check_result *host = &verdict->checks[LEVEL_HOST];
    bool unverified = has_run(host) && !is_verified(host);
    if (!levels || unverified || !*task->request.memo_path ||
        findings_errors(&verdict->findings, 0))
        return NULL;
    char *step = must_format("%s.%s", task->request.job, task->request.step);
    json_t *memo = json_pack("{so si sI}", "step", json_of_text(step), "levels", levels, "id",
                             (json_int_t)(key_number(&task->key, "memo") >> 1));
    free(step);
    return memo;
}

static const char *why_no_gpu_levels(const struct fleet *fleet, const struct layout *layout)
{
    if (!task_checks_gpus(fleet->task))
        return "--ddp-check=host";
    for (size_t n = 0; !layout->gpus && n < fleet->count; n++)
        if (json_flag(fleet->nodes[n].inventory, "foreign"))
            return "the GPUs are not NVIDIA's";
    return layout->gpus ? NULL : "the step has no GPUs";
}

json_t *levels_run(struct fleet *fleet, const struct layout *layout, struct verdict *verdict)
{
    if (fleet->task->request.options.check == CHECKS_OFF) {
        skip(verdict, LEVEL_HOST, LEVEL_NCCL, "--ddp-check=off");
        return NULL;
    }
    if (reuse(fleet, verdict))
        return NULL;
    if (fleet->count > 1)
        check_hosts(fleet, layout, verdict);
    else
        skip(verdict, LEVEL_HOST, LEVEL_HOST, "the step has one node");
    if (findings_errors(&verdict->findings, 0))
        return NULL;
    const char *reason = why_no_gpu_levels(fleet, layout);
    if (reason)
        skip(verdict, LEVEL_GPU, LEVEL_NCCL, reason);
    else
        check_gpus(fleet, layout, verdict);
    return make_memo(fleet->task, verdict);
}

static void describe_gpus(const struct fleet *fleet, const struct verdict *verdict,
                          struct text *line)
{
    int count = json_int(verdict->details, "gpus_checked", 0);
    const char *name = NULL;
    for (size_t n = 0; n < fleet->count; n++) {
        const json_t *inventory = fleet->nodes[n].inventory;
        if (json_int(inventory, "gpus", 0) > 0)
            name = !name || strcmp(name, json_text(inventory, "gpu_name")) == 0
                       ? json_text(inventory, "gpu_name")
                       : "";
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

void levels_print_summary(const struct fleet *fleet, const struct layout *layout,
                          const struct verdict *verdict)
{
    const struct task *task = fleet->task;
    const struct check_result *checks = verdict->checks;
    long tasks = task->request.world_size;
    struct text line = {0};
    if (task->request.batch)
        text_printf(&line, "batch script on %s", task->request.node_name);
    else
        text_printf(&line, "%ld %s%s on %zu node%s", tasks,
                    layout->shape.groups & VARS_RANKS ? "rank" : "task", text_plural(tasks),
                    fleet->count, text_plural((long)fleet->count));
    if (has_run(&checks[LEVEL_GPU]))
        describe_gpus(fleet, verdict, &line);
    if (*json_text(verdict->details, "reused_step")) {
        text_printf(&line, ", roll call passed, reused the check of step %s",
                    json_text(verdict->details, "reused_step"));
    } else {
        describe_all_reduce(checks, &line);
        if (layout->gpus && task_checks_gpus(task) && !has_run(&checks[LEVEL_NCCL]))
            text_printf(&line, ", %s skipped (%s)", has_run(&checks[LEVEL_GPU]) ? "NCCL" : "GPUs",
                        checks[has_run(&checks[LEVEL_GPU]) ? LEVEL_NCCL : LEVEL_GPU].reason);
    }
    print_line("ok: %s, %.1f s", line.data, clock_awake() - task->started);
    free(line.data);
}
