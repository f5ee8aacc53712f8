/* levels.c - run levels 2 to 5 over the fleet, or reuse an earlier step's result. */
#include "agent/coordinator/levels.h"
#include "agent/coordinator/probe_round.h"
#include "checks/driver.h"
#include "checks/remainder.h"
#include "common/findings/print.h"
#include "common/launch/recovery.h"

#include <stdlib.h>

static double site_floor(const struct task *task)
{
    return options_floor(&task->request.options, task_env(task, "SLURM_JOB_PARTITION"));
}

static bool ask_hosts(void *context, json_t *const *orders, json_t **bodies, double seconds,
                      const char *what)
{
    struct connections *connections = context;
    size_t count = connections->node_table.count;
    struct message *answers = must_calloc(count, sizeof(*answers));
    for (size_t n = 0; n < count; n++)
        if (orders[n])
            connections_ask(connections, n,
                            &(struct message){MESSAGE_HOST_ORDER, .host = {orders[n], seconds}},
                            MESSAGE_HOST_ANSWER, &answers[n]);
    /* A node that has gone silent should be reported as that, and not those who wait for it. */
    bool answered = connections_wait(
        connections, seconds + connections->node_table.task->timeouts.silence, what);
    for (size_t n = 0; n < count; n++)
        bodies[n] = answers[n].host.body;
    free(answers);
    return answered;
}

/* The caller frees the nodes and the rates. */
static struct host_level offer_network(struct connections *connections, const struct layout *layout)
{
    const struct node_table *node_table = &connections->node_table;
    const struct task *task = node_table->task;
    struct host_node *nodes = must_calloc(node_table->count, sizeof(*nodes));
    for (size_t n = 0; n < node_table->count; n++) {
        const struct node_table_node *node = &node_table->nodes[n];
        nodes[n] = (struct host_node){node->name, node->address, node->hello.port};
    }
    return (struct host_level){
        .nodes = nodes,
        .node_count = node_table->count,
        .seed = key_number(&task->key, "host data"),
        .full = task->request.options.check == CHECKS_FULL,
        .patience = task->timeouts.link,
        /* In a GPU step the floor is for NCCL, which may use quite another network. */
        .floor_gbps = layout->gpus ? 0 : site_floor(task),
        .ask = ask_hosts,
        .context = connections,
        .node_gbps = must_calloc(node_table->count, sizeof(double)),
    };
}

/* Also tells `nodes` how many slots each has. The caller frees the slots and the names. */
static struct gpu_levels offer_gpus(struct probe_rounds *rounds, const struct layout *layout,
                                    struct coverage_node *nodes)
{
    const struct node_table *node_table = &rounds->connections->node_table;
    const struct task *task = node_table->task;
    struct gpu_slot *slots = must_calloc((size_t)layout->gpus, sizeof(*slots));
    const char **names = must_calloc(node_table->count, sizeof(char *));
    struct gpu_levels levels = {
        .slots = slots,
        .node_names = names,
        .seed = key_number(&task->key, "GPU data"),
        .full = task->request.options.check == CHECKS_FULL,
        .before_script = layout->program.sets_up,
        .timeout = task->timeouts.gpu,
        .floor_gbps = site_floor(task),
        .ask = probe_round_ask,
        .context = rounds,
    };
    for (size_t i = 0; i < node_table->count; i++) {
        const struct node_table_node *node = &node_table->nodes[layout->order[i]];
        size_t before = levels.slot_count;
        for (size_t k = 0;
             k < node->inventory.slot_count && levels.slot_count < (size_t)layout->gpus; k++) {
            const struct gpu_assignment *gpu = &node->inventory.slots[k];
            if (gpu->rank >= 0 && gpu->rank < task->request.layout.world_size)
                slots[levels.slot_count++] =
                    (struct gpu_slot){(int)levels.node_count, gpu->rank, gpu->ordinal, gpu->pci};
        }
        nodes[layout->order[i]].gpus = levels.slot_count - before;
        if (levels.slot_count > before)
            names[levels.node_count++] = node->name;
    }
    return levels;
}

static struct coverage_step describe_step(const struct node_table *node_table,
                                          struct coverage_node *nodes)
{
    const struct task *task = node_table->task;
    for (size_t n = 0; n < node_table->count; n++) {
        const struct node_table_node *node = &node_table->nodes[n];
        nodes[n] = (struct coverage_node){node->name, .listening = node->hello.port > 0,
                                          .granted = node->inventory.granted,
                                          .foreign = node->inventory.foreign};
    }
    struct coverage_step step = {task->request.options.check, nodes,
                                 .node_count = node_table->count};
    step.unspoken = task->request.origin.by_doctor;
    if (task_env(task, "SLURM_SHARDS_ON_NODE"))
        step.sharing = "the GPUs are shared, as shards";
    else if (task_env(task, "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"))
        step.sharing = "the GPUs are shared, through MPS";
    return step;
}

/* Ties a check to the GPUs that it ran on, since two steps with one grant may see different ones,
 * or see them apart. A sum, because the order of the ranks does not matter. */
static long check_cache_id(const char *step, const struct gpu_levels *gpus)
{
    struct key key = key_from_secret(step);
    uint64_t sum = key_number(&key, "");
    for (const struct gpu_slot *slot = gpus->slots; slot < gpus->slots + gpus->slot_count; slot++) {
        char *gpu = must_format("%s %s %d", gpus->node_names[slot->node], slot->pci, slot->ordinal);
        sum += key_number(&key, gpu);
        free(gpu);
    }
    return (long)(sum >> 1) | 1;
}

/* Only if every node remembers the very same check, and nothing is amiss now. */
static bool reuse(const struct node_table *node_table, struct check *check, struct verdict *verdict)
{
    const struct passed_check *check_cache = &node_table->nodes[0].hello.check_cache;
    for (size_t n = 0; n < node_table->count; n++)
        if (!check_cache->id || node_table->nodes[n].hello.check_cache.id != check_cache->id)
            return false;
    if (check->coverage.gap_count || findings_errors(check->findings, 0) ||
        check_cache->id != check_cache_id(check_cache->step, check->gpus))
        return false;
    checks_reuse(check_cache->levels, check_cache->step, verdict->checks);
    check->coverage.needless |= ~check_cache->levels; /* only a complete check is remembered */
    verdict->report.reused_step = check_cache->step;
    return true;
}

static struct passed_check make_check_cache(const struct task *task, const struct gpu_levels *gpus,
                                            unsigned levels)
{
    if (!levels || !*task->request.slurm.check_cache_path)
        return (struct passed_check){0};
    char *step = must_format("%s.%s", task->request.slurm.job, task->request.slurm.step);
    return (struct passed_check){check_cache_id(step, gpus), step, levels};
}

static const char *unseen_runtime(const struct task *task, const struct layout *layout)
{
    if (*task->request.origin.container)
        return NULL;
    return task_env(task, "SLURM_CONTAINER") ? "--container" : layout->program.runtime;
}

/* When NCCL refuses to work, the cause is most often among these. */
static void show_nccl_variables(const struct task *task, struct findings *findings)
{
    struct text set = {0};
    for (size_t i = 0; i < task->request.env.count; i++)
        if (text_after(task->request.env.items[i], "NCCL_"))
            text_printf(&set, " %.100s", task->request.env.items[i]);
    for (size_t i = 0; set.data && i < findings->count; i++) {
        struct finding *finding = findings->items[i];
        if (!finding_is(finding, FINDING_NCCL_UNEXPLAINED) &&
            !finding_is(finding, FINDING_NCCL_UNUSABLE) &&
            !finding_is(finding, FINDING_NCCL_LONE_GPU) &&
            !finding_is(finding, FINDING_FAILS_BEFORE_SCRIPT))
            continue;
        char *cure = must_format("%s; the job has%.600s", finding->cure, set.data);
        free(finding->cure);
        finding->cure = text_make_printable(cure);
    }
    free(set.data);
}

struct checked_scope levels_run(struct connections *connections, struct bridge *bridge,
                                const struct layout *layout, struct verdict *verdict,
                                struct passed_check *check_cache)
{
    const struct node_table *node_table = &connections->node_table;
    struct report *report = &verdict->report;
    struct probe_rounds rounds = {.connections = connections, .bridge = bridge};
    struct coverage_node *nodes = must_calloc(node_table->count, sizeof(*nodes));
    struct coverage_step step = describe_step(node_table, nodes);
    struct host_level network = offer_network(connections, layout);
    struct gpu_levels gpus = offer_gpus(&rounds, layout, nodes);
    struct check check = {
        .network = &network,
        .gpus = &gpus,
        .head = node_table->task->request.layout.node_name,
        .before_script = task_env(node_table->task, BEFORE_SCRIPT_VARIABLE),
        .findings = &report->findings,
        .software = &report->software,
    };
    coverage_open(&step, check.lacking, &check.coverage);
    bool reused = reuse(node_table, &check, verdict);
    if (!reused)
        checks_run(&check, verdict->checks);
    show_nccl_variables(node_table->task, &report->findings);
    coverage_note_runtime(unseen_runtime(node_table->task, layout), verdict->checks,
                          &report->findings);
    struct checked_scope checked =
        coverage_settle(&step, &check.coverage, verdict->checks, &report->findings);
    *check_cache = make_check_cache(node_table->task, &gpus, reused ? 0 : checked.reusable);

    for (size_t n = 0; n < network.node_count; n++)
        report->nodes[n].host_gbps = network.node_gbps[n];
    report->gpus_checked = rounds.number > 0 ? gpus.slot_count : 0;
    report->nccl_id_via = rounds.nccl_id_via;
    coverage_clear(&check.coverage);
    remainder_clear(&network, &gpus);
    free(network.node_gbps);
    free(nodes);
    return checked;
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
