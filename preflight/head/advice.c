/* advice.c - the mistakes in a launch that hang in silence or waste GPUs. */
#include "preflight/head/advice.h"
#include "common/text.h"

typedef bool node_test(const struct advice_node *node);

static bool is_crowded(const struct advice_node *node)
{
    return node->gpus > 0 && node->tasks > node->gpus;
}

static bool has_spare_gpus(const struct advice_node *node)
{
    return node->tasks < node->gpus;
}

static bool is_short_of_cpus(const struct advice_node *node)
{
    return node->cpus > 0 && node->cpus < node->gpus;
}

static bool has_several_tasks(const struct advice_node *node)
{
    return node->tasks > 1;
}

static const struct advice_node *first_that(const struct advice_input *input, node_test *test)
{
    for (size_t i = 0; i < input->node_count; i++)
        if (test(&input->nodes[i]))
            return &input->nodes[i];
    return NULL;
}

static struct finding *refuse(const struct advice_input *input, struct finding *finding)
{
    if (input->lenient)
        finding->severity = SEVERITY_WARNING;
    return finding;
}

static void forgotten_srun(const struct advice_input *input, struct findings *out)
{
    const char *name = input->nodes[0].name;
    long idle = input->job_nodes - 1;
    if (idle > 0)
        findings_raise(out, FINDING_FORGOTTEN_SRUN,
                       "the script never calls srun, so it runs on %s alone and %ld "
                       "node%s will sit idle",
                       name, idle, text_plural(idle));
    else if (input->job_tasks > 1)
        findings_raise(out, FINDING_FORGOTTEN_SRUN,
                       "the job has %ld tasks, but the script never calls srun, so its "
                       "program is started only once",
                       input->job_tasks);
}

/* Several copies of a launcher on a node are fine if each was given a share and a place to meet. */
static bool launcher_per_task(const struct advice_input *input, struct findings *out)
{
    const struct command *command = &input->launch.command;
    const struct advice_node *node = first_that(input, has_several_tasks);
    if (!node || !command_is_launcher(command))
        return false;
    bool fits = node->gpus ? node->tasks * command->procs <= node->gpus
                           : command->procs == 1 || command->standalone;
    if (command->own_rendezvous && command->procs > 0 && fits)
        return false;
    struct finding *finding = findings_raise(
        out, FINDING_LAUNCHER_PER_TASK,
        "%s starts a node's ranks itself, but %s runs %ld copies of it, one for each "
        "task",
        command->name, node->name, node->tasks);
    finding_complete_cure(refuse(input, finding), "%s", command->name);
    return true;
}

static void idle_gpus(const struct advice_input *input, struct findings *out)
{
    const struct advice_node *node = first_that(input, has_spare_gpus);
    if (!node || input->launch.command.kind != COMMAND_PROGRAM)
        return;
    struct finding *finding = findings_raise(
        out, FINDING_ONE_TASK_MANY_GPUS,
        "the one task on %s holds %ld GPUs, and most programs will use only the first", node->name,
        node->gpus);
    finding_complete_cure(finding, "%ld", node->gpus);
}

static void unequal_nodes(const struct advice_input *input, struct findings *out)
{
    const struct advice_node *first = &input->nodes[0], *end = first + input->node_count;
    const struct advice_node *other = first;
    while (other < end && other->tasks == first->tasks)
        other++;
    if (other == end)
        return;
    findings_raise(out, FINDING_UNEQUAL_NODES,
                   "%s has %ld rank%s and %s has %ld; some frameworks, such as Lightning, need "
                   "equal nodes",
                   first->name, first->tasks, text_plural(first->tasks), other->name, other->tasks);
}

static void rank_layout(const struct advice_input *input, struct findings *out)
{
    const struct advice_node *crowded = first_that(input, is_crowded);
    const struct advice_node *spare = first_that(input, has_spare_gpus);
    struct finding *finding;
    if (crowded && spare && !input->by_ddp_run) {
        finding = findings_raise(out, FINDING_UNEVEN_LAYOUT,
                                 "Slurm put %ld tasks on the %ld GPU%s of %s, and only %ld on the "
                                 "%ld of %s",
                                 crowded->tasks, crowded->gpus, text_plural(crowded->gpus),
                                 crowded->name, spare->tasks, spare->gpus, spare->name);
        finding_complete_cure(refuse(input, finding), "%ld", crowded->gpus);
        return;
    }
    if (crowded) {
        finding = findings_raise(
            out, FINDING_SHARED_GPUS,
            "%ld ranks share the %ld GPU%s of %s, so LOCAL_RANK is not a device "
            "number, and NCCL will refuse them",
            crowded->tasks, crowded->gpus, text_plural(crowded->gpus), crowded->name);
        finding_complete_cure(finding, "%ld", crowded->gpus);
    }
    unequal_nodes(input, out);
}

static void too_few_cpus(const struct advice_input *input, struct findings *out)
{
    const struct advice_node *node = first_that(input, is_short_of_cpus);
    if (!node)
        return;
    struct finding *finding = findings_raise(
        out, FINDING_FEW_CPUS, "%s has only %ld CPU%s for %ld GPUs, which will wait for their data",
        node->name, node->cpus, text_plural(node->cpus), node->gpus);
    long tasks = input->by_ddp_run ? 1 : node->tasks; /* Slurm's */
    finding_complete_cure(finding, "%ld", (node->gpus + tasks - 1) / tasks);
}

void advice_give(const struct advice_input *input, struct findings *out)
{
    const struct shape_input *launch = &input->launch;
    unsigned groups = shape_decide(launch).groups;
    bool by_shape = launch->mode == ENV_AUTO && !launch->submitit;
    if (launch->batch)
        forgotten_srun(input, out);
    else if (by_shape && launcher_per_task(input, out))
        return;
    else if (groups & VARS_RANKS)
        rank_layout(input, out);
    else if (by_shape)
        idle_gpus(input, out);
    too_few_cpus(input, out);
}
