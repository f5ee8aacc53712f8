/* layout.c - the step as a whole: its shape, each node's plan, and how both are shown. */
#include "preflight/head/layout.h"
#include "preflight/head/advice.h"
#include "wire/json.h"
#include "findings/print.h"

#include <stdlib.h>

static long tasks_on(const struct fleet_node *node)
{
    return (long)json_array_size(json_object_get(node->hello, "ranks"));
}

static long gpus_on(const struct fleet_node *node)
{
    return json_int(node->inventory, "gpus", 0);
}

/* Nodes that never came keep their own number, which is also what they will assume. */
static size_t *order_nodes(const struct fleet *fleet)
{
    size_t *order = must_calloc(fleet->count, sizeof(size_t)), next = 0;
    bool *placed = must_calloc(fleet->count, sizeof(bool));
    for (size_t n = 0; n < fleet->count; n++)
        order[n] = n;
    for (long rank = 0; rank < fleet->task->request.world_size; rank++) {
        int node = fleet->node_of_rank[rank];
        if (node < 0 || placed[node] || !fleet->nodes[node].hello)
            continue;
        while (!fleet->nodes[next].hello)
            next++;
        order[next++] = (size_t)node;
        placed[node] = true;
    }
    free(placed);
    return order;
}

struct layout layout_describe(const struct fleet *fleet)
{
    const struct task *task = fleet->task;
    struct layout layout = {.launch = task->launch, .order = order_nodes(fleet)};
    struct shape_input *launch = &layout.launch;
    launch->nodes = (long)fleet->count;
    launch->most_tasks = (task->request.world_size + launch->nodes - 1) / launch->nodes;
    for (const struct fleet_node *node = fleet->nodes; node < fleet->nodes + fleet->count; node++) {
        if (tasks_on(node) > launch->most_tasks)
            launch->most_tasks = tasks_on(node);
        if (gpus_on(node) > launch->most_gpus)
            launch->most_gpus = gpus_on(node);
        layout.gpus += gpus_on(node);
    }
    if (launch->most_tasks * launch->nodes == task->request.world_size)
        layout.tasks_per_node = launch->most_tasks;
    layout.shape = shape_decide(launch);
    return layout;
}

void layout_clear(struct layout *layout)
{
    free(layout->order);
}

void layout_advise(const struct layout *layout, const struct fleet *fleet)
{
    const struct task *task = fleet->task;
    struct advice_node *nodes = must_calloc(fleet->count, sizeof(*nodes));
    for (size_t i = 0; i < fleet->count; i++) {
        const struct fleet_node *node = &fleet->nodes[layout->order[i]];
        nodes[i] = (struct advice_node){node->name, tasks_on(node), gpus_on(node),
                                        json_int(node->inventory, "cpus", 0)};
    }
    struct advice_input input = {.launch = layout->launch,
                                 .nodes = nodes,
                                 .node_count = fleet->count,
                                 .by_ddp_run = task->request.by_ddp_run,
                                 .lenient = task->request.by_default};
    text_to_long(task_env(task, "SLURM_JOB_NUM_NODES"), 1, REQUEST_MAX_RANKS, &input.job_nodes);
    text_to_long(task_env(task, "SLURM_NTASKS"), 1, REQUEST_MAX_RANKS, &input.job_tasks);
    advice_give(&input, fleet->findings);
    free(nodes);
}

void layout_send_plans(const struct layout *layout, struct fleet *fleet,
                       const struct master *master)
{
    json_t *plan = json_pack("{ss si so si si sI sI sb}", "op", "plan", "groups",
                             layout->shape.groups, "master_addr", json_of_text(master->address),
                             "master_port", master->port, "jax_port", master->jax_port,
                             "tasks_per_node", (json_int_t)layout->tasks_per_node, "gpu_total",
                             (json_int_t)layout->gpus, "steer_nccl", master->steer_nccl);
    long gpus_before = 0;
    for (size_t node_rank = 0; node_rank < fleet->count; node_rank++) {
        const struct fleet_node *node = &fleet->nodes[layout->order[node_rank]];
        json_object_set_new(plan, "node_rank", json_integer((json_int_t)node_rank));
        json_object_set_new(plan, "gpu_offset", json_integer(gpus_before));
        connection_send(node->link, plan);
        gpus_before += gpus_on(node);
    }
    json_decref(plan);
}

static json_t *describe_rank(const struct layout *layout, long rank, json_t *name, json_t *binding)
{
    /* Only ranks are bound; any other task keeps what Slurm gave it. */
    json_t *applied = layout->shape.groups & VARS_RANKS ? binding : NULL;
    return json_pack("{sI sO sO? sO? sO? sO? sO? sO? sO?}", "rank", (json_int_t)rank, "node", name,
                     "local_rank", json_object_get(applied, "local_rank"), "gpu_pci",
                     json_object_get(binding, "gpu_pci"), "gpus", json_object_get(binding, "gpus"),
                     "visible_devices", json_object_get(applied, "visible"), "cpus",
                     json_object_get(applied, "cpus"), "numa_node",
                     json_object_get(applied, "numa_node"), "nic", json_object_get(applied, "nic"));
}

json_t *layout_ranks(const struct layout *layout, const struct fleet *fleet)
{
    json_t *ranks = json_array();
    for (long rank = 0; rank < fleet->task->request.world_size; rank++) {
        if (fleet->node_of_rank[rank] < 0)
            continue;
        const struct fleet_node *node = &fleet->nodes[fleet->node_of_rank[rank]];
        json_t *bindings = json_object_get(node->inventory, "ranks"), *binding = NULL;
        for (size_t i = 0; !binding && i < json_array_size(bindings); i++)
            if (json_int(json_array_get(bindings, i), "rank", -1) == rank)
                binding = json_array_get(bindings, i);
        json_array_append_new(
            ranks, describe_rank(layout, rank, json_object_get(node->hello, "name"), binding));
    }
    return ranks;
}

static void add_detail(struct text *line, const json_t *rank, const char *key, const char *label)
{
    if (json_int(rank, key, -1) >= 0)
        text_printf(line, ", %s%d", label, json_int(rank, key, -1));
    else if (*json_text(rank, key))
        text_printf(line, ", %s%s", label, json_text(rank, key));
}

static void explain_group(const struct layout *layout, unsigned group, const char *names)
{
    print_line("explain: %s %s", layout->shape.groups & group ? "set" : "withheld", names);
}

void layout_explain(const struct layout *layout, const struct fleet *fleet,
                    const struct master *master)
{
    char *meeting = must_format("MASTER_ADDR=%s MASTER_PORT=%d", master->address, master->port);
    print_line("explain: %s", layout->shape.why);
    explain_group(layout, VARS_MASTER,
                  layout->shape.groups & VARS_MASTER ? meeting : "MASTER_ADDR MASTER_PORT");
    explain_group(layout, VARS_NODE,
                  "NODE_RANK GROUP_RANK NNODES JAX_COORDINATOR_PORT JAX_COORDINATOR_ADDRESS");
    explain_group(layout, VARS_RANKS, "RANK WORLD_SIZE LOCAL_RANK LOCAL_WORLD_SIZE");
    explain_group(layout, VARS_PET,
                  "PET_NNODES PET_NODE_RANK PET_MASTER_ADDR PET_MASTER_PORT PET_NPROC_PER_NODE");
    if ((layout->shape.groups & VARS_NODE) && layout->tasks_per_node == 0)
        print_line("explain: withheld SLURM_NTASKS_PER_NODE, as the nodes differ");
    if (master->steer_nccl)
        print_line("explain: set NCCL_SOCKET_IFNAME to each node's interface towards rank 0");
    free(meeting);

    json_t *ranks = layout_ranks(layout, fleet);
    for (size_t i = 0; i < json_array_size(ranks); i++) {
        const json_t *rank = json_array_get(ranks, i);
        struct text line = {0};
        text_printf(&line, "rank %d on %s", json_int(rank, "rank", 0), json_text(rank, "node"));
        add_detail(&line, rank, "local_rank", "LOCAL_RANK=");
        add_detail(&line, rank, "visible_devices", "CUDA_VISIBLE_DEVICES=");
        add_detail(&line, rank, "gpu_pci", "GPU ");
        add_detail(&line, rank, "cpus", "CPUs ");
        add_detail(&line, rank, "numa_node", "memory node ");
        add_detail(&line, rank, "nic", "NIC ");
        print_line("explain: %s", line.data);
        free(line.data);
    }
    json_decref(ranks);
}
