/* variables.c - the variables that one task's program gets. */
#include "agent/task/variables.h"
#include "common/base/hostlist.h"
#include "common/base/process.h"
#include "common/net/ports.h"
#include "gpu/tap/page.h"

#include <stdlib.h>
#include <string.h>

static void put(struct strlist *set, const char *name, const char *value)
{
    if (*value)
        strlist_addf(set, "%s=%s", name, value);
}

static void put_number(struct strlist *set, const char *name, long value)
{
    if (value >= 0)
        strlist_addf(set, "%s=%ld", name, value);
}

static void put_unless_set(const struct task *task, struct strlist *set, const char *name,
                           const char *value)
{
    if (!task_env(task, name))
        put(set, name, value);
}

static void put_number_unless_set(const struct task *task, struct strlist *set, const char *name,
                                  long value)
{
    if (!task_env(task, name))
        put_number(set, name, value);
}

/* Left alone, JAX dials the step's first NodeName, which need not resolve, nor hold rank 0. */
static void put_jax(const struct task *task, const struct plan *plan, struct strlist *set)
{
    const char *host = plan->master_addr;
    const char *users_port = task_env(task, "JAX_COORDINATOR_PORT");
    long port = plan->jax_port;
    put_number_unless_set(task, set, "JAX_COORDINATOR_PORT", port);
    if (users_port && !text_to_long(users_port, 1, 65535, &port))
        return;
    if (*host && port > 0 && !task_env(task, "JAX_COORDINATOR_ADDRESS"))
        strlist_addf(set,
                     strchr(host, ':') ? "JAX_COORDINATOR_ADDRESS=[%s]:%ld"
                                       : "JAX_COORDINATOR_ADDRESS=%s:%ld",
                     host, port);
}

/* CuPy takes JAX's port, since one program may well use it beside PyTorch. */
static void put_others_meetings(const struct task *task, const struct plan *plan,
                                struct strlist *set)
{
    put_unless_set(task, set, "CUPYX_DISTRIBUTED_HOST", plan->master_addr);
    if (plan->jax_port > 0)
        put_number_unless_set(task, set, "CUPYX_DISTRIBUTED_PORT", plan->jax_port);
    if (task->request.options.timeout[PHASE_ARRIVAL]) /* for ddp_nccl.h */
        put_number_unless_set(task, set, "DDP_ARRIVAL_TIMEOUT", (long)task->timeouts.arrival);
}

static void put_devices(const struct task *task, const struct plan *plan, struct strlist *set)
{
    put_unless_set(task, set, "GLOO_SOCKET_IFNAME", plan->gloo_interface);
    put_unless_set(task, set, "NCCL_SOCKET_IFNAME", plan->nccl_interface);
    if (task_orders_gpus(task))
        put(set, "CUDA_DEVICE_ORDER", "PCI_BUS_ID");
}

static void put_node(const struct task *task, const struct plan *plan, struct strlist *set,
                     struct strlist *unset)
{
    const struct request *request = &task->request;
    put_number(set, "NODE_RANK", plan->node_rank);
    put_number(set, "GROUP_RANK", plan->node_rank);
    put_number(set, "NNODES", request->layout.node_count);
    put_jax(task, plan, set);
    put_devices(task, plan, set);
    if (!*request->slurm.job)
        return;

    long tasks = plan->tasks_per_node;
    if (tasks == 0)
        strlist_add(unset, "SLURM_NTASKS_PER_NODE");
    else
        put_number(set, "SLURM_NTASKS_PER_NODE", tasks);

    /* With these, ddp-run in the task can place its ranks without meeting again. */
    if (task->checks)
        strlist_addf(set, "DDP_STEP=%s.%s", request->slurm.job, request->slurm.step);
    if (plan->gpu_total > 0 && task->local_count == 1) {
        put_number(set, "DDP_GPU_OFFSET", plan->gpu_offset);
        put_number(set, "DDP_GPU_TOTAL", plan->gpu_total);
    }
    if (request->options.bind != BIND_AUTO && task->local_count == 1)
        put(set, "DDP_STEP_BIND", request->options.text[OPTION_BIND]);
    if (*request->options.text[OPTION_GRACE] && task->local_count == 1)
        put(set, "DDP_STEP_GRACE", request->options.text[OPTION_GRACE]);
}

static void put_ranks(const struct task *task, int local_rank, struct strlist *set)
{
    const struct request *request = &task->request;
    put_number(set, "RANK", request->layout.rank);
    put_number(set, "WORLD_SIZE", request->layout.world_size);
    put_number(set, "LOCAL_RANK", local_rank >= 0 ? local_rank : request->layout.local_id);
    put_number(set, "LOCAL_WORLD_SIZE", task->local_count);
}

static void put_binding(const struct task *task, const struct binding *binding, struct strlist *set)
{
    if (binding->gpus.count > 0)
        put(set, "DDP_GPU_PCI", binding->gpus.items[0]);
    put_number(set, "DDP_NUMA_NODE", binding->numa_node);
    put(set, "DDP_NIC", binding->nic);
    /* Some thread pools count the machine's cores, whatever the mask says. */
    if (task->local_count > 1 && binding->threads > 0)
        put_number_unless_set(task, set, "OMP_NUM_THREADS", binding->threads);
}

/* Slurm may have given the old list under several names. */
static void put_gpu_list(const struct task *task, const struct binding *binding,
                         struct strlist *set, struct strlist *unset)
{
    if (binding->vendor >= VENDOR_COUNT || !*binding->visible)
        return;
    const struct vendor *vendor = &vendors[binding->vendor];
    const char *old = task_env(task, vendor->variable);
    put(set, vendor->variable, binding->visible);
    for (const char *const *name = vendor->further_variables; *name && old; name++)
        if (task_env(task, *name) && strcmp(task_env(task, *name), old) == 0)
            strlist_add(unset, *name);
}

static void put_pet(const struct task *task, const struct plan *plan, struct strlist *set)
{
    int gpus = plan->gpus;
    put_number(set, "PET_NNODES", task->request.layout.node_count);
    put_number(set, "PET_NODE_RANK", plan->node_rank);
    put(set, "PET_MASTER_ADDR", plan->master_addr);
    put_number(set, "PET_MASTER_PORT", plan->master_port);
    put_number_unless_set(task, set, "PET_NPROC_PER_NODE", gpus > 0 ? gpus : 1);
}

/* The tap itself stands aside for a profiler that is chosen in any other way. */
static void put_tap(const struct task *task, struct strlist *set)
{
    const struct request *request = &task->request;
    if (!task_is_watched(task) || request->origin.by_default)
        return;
    char *installed = process_installed(NULL, TAP_LIBRARY);
    put_unless_set(task, set, TAP_VARIABLE,
                   *request->starter.tap ? request->starter.tap : installed);
    free(installed);
}

/* Lists what we changed, so a value of the user's that we kept stays the user's. */
static void put_marker(const struct task *task, struct strlist *set)
{
    struct strlist ours = {0};
    for (size_t i = 0; i < set->count; i++)
        if (!strlist_has(&task->request.env, set->items[i]) && !strchr(set->items[i], ' '))
            strlist_add(&ours, set->items[i]);
    char *joined = strlist_join(&ours, " ");
    put(set, EXPORTED_VARIABLE, joined);
    free(joined);
    strlist_clear(&ours);
}

void variables_decide(const struct task *task, const struct plan *plan, struct strlist *set,
                      struct strlist *unset)
{
    unsigned groups = plan->groups;
    const struct binding *binding = &plan->binding;
    if (groups == 0)
        return;
    for (size_t i = 0; i < task->inherited.count; i++)
        strlist_add(unset, task->inherited.items[i]);
    if (groups & VARS_MASTER) {
        put(set, "MASTER_ADDR", plan->master_addr);
        put_number(set, "MASTER_PORT", plan->master_port);
        put_others_meetings(task, plan, set);
    }
    if (groups & VARS_NODE)
        put_node(task, plan, set, unset);
    if (groups & VARS_DEVICES)
        put_devices(task, plan, set);
    if (groups & VARS_RANKS)
        put_ranks(task, binding->local_rank, set);
    if (groups & VARS_BOUND)
        put_binding(task, binding, set);
    if (groups & VARS_PET)
        put_pet(task, plan, set);
    put_tap(task, set);
    put_marker(task, set);

    /* Not in the marker: Slurm gives every step a list of its own. */
    if (groups & VARS_BOUND)
        put_gpu_list(task, binding, set, unset);
}

struct program variables_read_program(const struct task *task, struct launch_mode_input *launch)
{
    const struct request *request = &task->request;
    long nodes = request->layout.node_count;
    struct program program = program_read(request->argv.items, request->env.items, nodes);
    program.sets_up |= request->origin.batch && !request->origin.by_doctor;
    /* The script of a user who has not asked for us keeps its worlds as they were. */
    launch->bare_torchrun = program.bare_torchrun && (launch->command.kind == COMMAND_TORCHRUN ||
                                                      !request->origin.by_default);
    return program;
}

struct plan variables_guess_plan(const struct task *task, const struct contact *contact)
{
    const struct request *request = &task->request;
    struct strlist gpus = {0}, nodes = {0};
    strlist_split(&gpus, request->grant.step_gpus, ",");
    hostlist_expand(request->layout.node_list, &nodes);

    struct launch_mode_input launch = task->launch;
    launch.nodes = request->layout.node_count;
    launch.most_tasks = request->layout.world_size > request->layout.node_count ? 2 : 1;
    launch.most_gpus = (long)gpus.count;
    struct program program = variables_read_program(task, &launch);
    program_clear(&program);
    const char *master = task_env(task, "MASTER_ADDR");
    if (!master && contact && contact->addresses.count > 0)
        master = contact->addresses.items[0];
    if (!master)
        master = *request->rendezvous.coordinator_host || !nodes.count
                     ? request->rendezvous.coordinator_host
                     : nodes.items[0];
    long port = ports_first_for_program(request->options.ports, &task->key);
    text_to_long(task_env(task, "MASTER_PORT"), 1, 65535, &port);
    bool even = request->layout.world_size == request->layout.node_count * task->local_count;

    struct plan plan, guess = {
                          .groups = launch_mode_decide(&launch).groups,
                          .master_addr = master,
                          .master_port = contact ? contact->master_port : (int)port,
                          .jax_port = contact ? contact->jax_port : -1,
                          .node_rank = (int)request->layout.node,
                          .tasks_per_node = even ? task->local_count : 0,
                          .gpus = (int)gpus.count,
                          .binding = NO_BINDING,
                      };
    wire_copy(&plan_type, &guess, &plan);
    strlist_clear(&gpus);
    strlist_clear(&nodes);
    return plan;
}
