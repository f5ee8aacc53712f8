/* layout.c - the step as a whole: its shape, each node's plan, and how both are shown. */
#include "agent/coordinator/advice.h"
#include "agent/coordinator/endpoint.h"
#include "agent/coordinator/layout.h"
#include "agent/task/variables.h"
#include "common/findings/print.h"

#include <stdlib.h>

/* Nodes that never came keep their own number, which is also what they will assume. */
static size_t *order_nodes(const struct node_table *node_table)
{
    size_t *order = must_calloc(node_table->count, sizeof(size_t)), next = 0;
    bool *placed = must_calloc(node_table->count, sizeof(bool));
    for (size_t n = 0; n < node_table->count; n++)
        order[n] = n;
    for (long rank = 0; rank < node_table->task->request.layout.world_size; rank++) {
        int node = node_table->node_of_rank[rank];
        if (node < 0 || placed[node] || !node_table->nodes[node].joined)
            continue;
        while (!node_table->nodes[next].joined)
            next++;
        order[next++] = (size_t)node;
        placed[node] = true;
    }
    free(placed);
    return order;
}

struct layout layout_describe(const struct node_table *node_table, bool joins)
{
    const struct task *task = node_table->task;
    struct layout layout = {.launch = task->launch, .order = order_nodes(node_table)};
    struct launch_mode_input *launch = &layout.launch;
    launch->nodes = (long)node_table->count;
    launch->most_tasks = (task->request.layout.world_size + launch->nodes - 1) / launch->nodes;
    for (const struct node_table_node *node = node_table->nodes;
         node < node_table->nodes + node_table->count; node++) {
        if ((long)node->hello.rank_count > launch->most_tasks)
            launch->most_tasks = (long)node->hello.rank_count;
        if (node->inventory.gpus > launch->most_gpus)
            launch->most_gpus = node->inventory.gpus;
        if (!node->inventory.foreign)
            layout.gpus += node->inventory.gpus;
    }
    if (launch->most_tasks * launch->nodes == task->request.layout.world_size)
        layout.tasks_per_node = launch->most_tasks;
    layout.program = variables_read_program(task, launch);
    if (joins)
        launch->mode = ENV_NONE;
    layout.launch_mode = launch_mode_decide(launch);
    if (joins)
        layout.launch_mode.why =
            "the step keeps your MASTER_ADDR and MASTER_PORT, to join other steps";
    return layout;
}

void layout_clear(struct layout *layout)
{
    program_clear(&layout->program);
    free(layout->order);
}

static enum endpoint_state try_endpoint(const struct launcher *launcher, struct master *master)
{
    const struct node_table *node_table = &master->connections->node_table;
    long port = launcher->endpoint.number;
    enum endpoint_state state = endpoint_try(node_table, launcher->host, port);
    bool others_dial = node_table->count > 1 && launcher->nodes.number > 1 && port > 0;
    if (state == ENDPOINT_HERE && others_dial && master_port_is_blocked(master, (int)port))
        return ENDPOINT_BLOCKED;
    return state;
}

/* Whether NCCL_SOCKET_IFNAME is set, and a script may well give the program another value. */
static bool doubts_nccl_interface(const struct layout *layout, const struct node_table *node_table)
{
    static const char name[] = "NCCL_SOCKET_IFNAME";
    bool doubted = strlist_has(&layout->program.changed, name);
    for (size_t i = 0; i < node_table->findings->count; i++)
        doubted |= finding_is(node_table->findings->items[i], FINDING_NCCL_INTERFACE);
    return doubted && layout->program.sets_up && task_env(node_table->task, name);
}

void layout_advise(const struct layout *layout, struct master *master, struct step_facts *facts)
{
    const struct node_table *node_table = &master->connections->node_table;
    const struct task *task = node_table->task;
    struct advice_node *nodes = must_calloc(node_table->count, sizeof(*nodes));
    for (size_t i = 0; i < node_table->count; i++) {
        const struct node_table_node *node = &node_table->nodes[layout->order[i]];
        nodes[i] = (struct advice_node){.name = node->name,
                                        .tasks = (long)node->hello.rank_count,
                                        .gpus = node->inventory.gpus,
                                        .cpus = node->inventory.cpus,
                                        .setup = node->inventory.setup,
                                        .address = *node->address ? node->address : NULL};
    }
    const struct request *request = &task->request;
    struct advice_input input = {
        .launch = layout->launch,
        .program = layout->program,
        .env = request->env.items,
        .nodes = nodes,
        .node_count = node_table->count,
        .tasks = request->layout.world_size,
        .inside_job =
            request->origin.inside_job || (request->origin.by_ddp_run && *request->slurm.job),
        .checks_nccl = task_checks_gpus(task),
        .by_ddp_run = request->origin.by_ddp_run,
        .heterogeneous = request->layout.heterogeneous,
        .advised = request->origin.by_ddp_run && request->origin.quiet,
        .watched = task_is_watched(task),
        .warn_only = request->origin.by_default,
    };
    text_to_long(task_env(task, "SLURM_JOB_NUM_NODES"), 1, REQUEST_MAX_RANKS, &input.job_nodes);
    text_to_long(task_env(task, "SLURM_NTASKS"), 1, REQUEST_MAX_RANKS, &input.job_tasks);
    struct launcher launcher;
    bool is_judged = advice_launcher(&input, &launcher);
    if (is_judged && !input.launch.batch && launcher_rules_need_endpoint(&launcher, input.tasks))
        input.endpoint = try_endpoint(&launcher, master);
    facts->judges_launchers = !is_judged;
    facts->launch = advice_launch_facts(&input);
    if (master->port_trouble == PORT_BLOCKED)
        facts->blocked_port = env_number(input.env, "MASTER_PORT", 65535, 0);
    advice_give(&input, node_table->findings);
    master->steer_nccl |= doubts_nccl_interface(layout, node_table);
    free(nodes);
}

void layout_send_plans(const struct layout *layout, struct connections *connections,
                       const struct master *master)
{
    struct message message = {MESSAGE_PLAN, .plan = {
                                                .groups = layout->launch_mode.groups,
                                                .master_addr = master->address,
                                                .master_port = master->port,
                                                .jax_port = master->jax_port,
                                                .tasks_per_node = layout->tasks_per_node,
                                                .gpu_total = layout->gpus,
                                                .steer_nccl = master->steer_nccl,
                                                .binding = NO_BINDING,
                                            }};
    for (size_t i = 0; i < connections->node_table.count; i++) {
        size_t node = layout->order[i];
        message_send(connections->peers[node].connection, &message);
        message.plan.node_rank++;
        message.plan.gpu_offset += connections->node_table.nodes[node].inventory.gpus;
    }
}

static struct report_rank describe_rank(const struct layout *layout, long rank,
                                        const struct node_table_node *node)
{
    struct binding binding = NO_BINDING;
    for (size_t i = 0; i < node->inventory.rank_count; i++)
        if (node->inventory.ranks[i].rank == rank)
            binding = node->inventory.ranks[i];
    /* Only ranks are bound; any other task keeps what Slurm gave it. */
    struct binding applied = layout->launch_mode.groups & VARS_BOUND ? binding : NO_BINDING;
    return (struct report_rank){
        .rank = rank,
        .node = node->name,
        .local_rank = layout->launch_mode.groups & VARS_RANKS ? binding.local_rank : -1,
        .numa_node = applied.numa_node,
        .gpu_pci = binding.gpus.count ? binding.gpus.items[0] : NULL,
        .visible_devices = applied.visible,
        .cpus = applied.cpus,
        .nic = applied.nic,
        .gpus = binding.gpus,
    };
}

void layout_report_ranks(const struct layout *layout, const struct node_table *node_table,
                         struct report *report)
{
    long size = node_table->task->request.layout.world_size;
    report->ranks = must_calloc((size_t)size, sizeof(*report->ranks));
    for (long rank = 0; rank < size; rank++)
        if (node_table->node_of_rank[rank] >= 0)
            report->ranks[report->rank_count++] =
                describe_rank(layout, rank, &node_table->nodes[node_table->node_of_rank[rank]]);
}

static void add_text(struct text *line, const char *label, const char *value)
{
    if (value && *value)
        text_printf(line, ", %s%s", label, value);
}

static void add_number(struct text *line, const char *label, int value)
{
    if (value >= 0)
        text_printf(line, ", %s%d", label, value);
}

static void explain_group(const struct layout *layout, unsigned group, const char *names)
{
    print_line("explain: %s %s", layout->launch_mode.groups & group ? "set" : "withheld", names);
}

void layout_explain(const struct layout *layout, const struct report *report,
                    const struct master *master)
{
    char *meeting = must_format("MASTER_ADDR=%s MASTER_PORT=%d", master->address, master->port);
    print_line("explain: %s", layout->launch_mode.why);
    explain_group(layout, VARS_MASTER,
                  layout->launch_mode.groups & VARS_MASTER ? meeting : "MASTER_ADDR MASTER_PORT");
    explain_group(layout, VARS_NODE,
                  "NODE_RANK GROUP_RANK NNODES JAX_COORDINATOR_PORT JAX_COORDINATOR_ADDRESS");
    explain_group(layout, VARS_RANKS, "RANK WORLD_SIZE LOCAL_RANK LOCAL_WORLD_SIZE");
    explain_group(layout, VARS_PET,
                  "PET_NNODES PET_NODE_RANK PET_MASTER_ADDR PET_MASTER_PORT PET_NPROC_PER_NODE");
    if ((layout->launch_mode.groups & VARS_NODE) && layout->tasks_per_node == 0)
        print_line("explain: withheld SLURM_NTASKS_PER_NODE, as the nodes differ");
    if (master->steer_nccl && !task_env(master->connections->node_table.task, "NCCL_SOCKET_IFNAME"))
        print_line("explain: set NCCL_SOCKET_IFNAME to each node's interface towards rank 0");
    free(meeting);

    for (size_t i = 0; i < report->rank_count; i++) {
        const struct report_rank *rank = &report->ranks[i];
        struct text line = {0};
        text_printf(&line, "rank %ld on %s", rank->rank, rank->node);
        add_number(&line, "LOCAL_RANK=", rank->local_rank);
        add_text(&line, "CUDA_VISIBLE_DEVICES=", rank->visible_devices);
        add_text(&line, "GPU ", rank->gpu_pci);
        add_text(&line, "CPUs ", rank->cpus);
        add_number(&line, "memory node ", rank->numa_node);
        add_text(&line, "NIC ", rank->nic);
        print_line("explain: %s", line.data);
        free(line.data);
    }
}
