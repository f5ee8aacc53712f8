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

static enum severity refusal(const struct advice_input *input)
{
    return input->lenient ? SEVERITY_WARNING : SEVERITY_REFUSAL;
}

/* The flag that sets the tasks on each node, ready for its number. */
static const char *layout_flag(const struct advice_input *input)
{
    return input->by_ddp_run ? "-n " : "--ntasks-per-node=";
}

static void forgotten_srun(const struct advice_input *input, struct findings *out)
{
    const char *name = input->nodes[0].name;
    long idle = input->job_nodes - 1;
    struct finding *finding = NULL;
    if (idle > 0)
        finding = findings_add(out, SEVERITY_WARNING, "forgotten_srun",
                               "the script never calls srun, so it runs on %s alone and %ld "
                               "node%s will sit idle",
                               name, idle, text_plural(idle));
    else if (input->job_tasks > 1)
        finding = findings_add(out, SEVERITY_WARNING, "forgotten_srun",
                               "the job has %ld tasks, but the script never calls srun, so its "
                               "program is started only once",
                               input->job_tasks);
    if (finding)
        finding_set_cure(finding,
                         "put srun in front of the training command: srun python train.py");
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
    struct finding *finding =
        findings_add(out, refusal(input), "launcher_per_task",
                     "%s starts a node's ranks itself, but %s runs %ld copies of it, one for each "
                     "task",
                     command->name, node->name, node->tasks);
    finding_set_cure(finding,
                     "run one task per node, with %s1; or leave %s out, and each task is a rank",
                     layout_flag(input), command->name);
    return true;
}

static void idle_gpus(const struct advice_input *input, struct findings *out)
{
    const struct advice_node *node = first_that(input, has_spare_gpus);
    if (!node || input->launch.command.kind != COMMAND_PROGRAM)
        return;
    struct finding *finding =
        findings_add(out, SEVERITY_WARNING, "one_task_many_gpus",
                     "the one task on %s holds %ld GPUs, and most programs will use only the first",
                     node->name, node->gpus);
    finding_set_cure(finding,
                     "for one rank per GPU, run with --ntasks-per-node=%ld, or put ddp-run in "
                     "front of the program",
                     node->gpus);
}

static void unequal_nodes(const struct advice_input *input, struct findings *out)
{
    const struct advice_node *first = &input->nodes[0], *end = first + input->node_count;
    const struct advice_node *other = first;
    while (other < end && other->tasks == first->tasks)
        other++;
    if (other == end)
        return;
    struct finding *finding = findings_add(
        out, SEVERITY_WARNING, "unequal_nodes",
        "%s has %ld rank%s and %s has %ld; some frameworks, such as Lightning, need "
        "equal nodes",
        first->name, first->tasks, text_plural(first->tasks), other->name, other->tasks);
    finding_set_cure(finding, "if yours does, ask for equal nodes with %s",
                     input->by_ddp_run ? "-n" : "--ntasks-per-node");
}

static void rank_layout(const struct advice_input *input, struct findings *out)
{
    const struct advice_node *crowded = first_that(input, is_crowded);
    const struct advice_node *spare = first_that(input, has_spare_gpus);
    struct finding *finding;
    if (crowded && spare && !input->by_ddp_run) {
        finding = findings_add(out, refusal(input), "uneven_layout",
                               "Slurm put %ld tasks on the %ld GPU%s of %s, and only %ld on the "
                               "%ld of %s",
                               crowded->tasks, crowded->gpus, text_plural(crowded->gpus),
                               crowded->name, spare->tasks, spare->gpus, spare->name);
        finding_set_cure(finding, "run with --ntasks-per-node=%ld", crowded->gpus);
        return;
    }
    if (crowded) {
        finding =
            findings_add(out, SEVERITY_WARNING, "shared_gpus",
                         "%ld ranks share the %ld GPU%s of %s, so LOCAL_RANK is not a device "
                         "number, and NCCL will refuse them",
                         crowded->tasks, crowded->gpus, text_plural(crowded->gpus), crowded->name);
        finding_set_cure(finding, "unless that is meant, run with %s%ld", layout_flag(input),
                         crowded->gpus);
    }
    unequal_nodes(input, out);
}

static void too_few_cpus(const struct advice_input *input, struct findings *out)
{
    const struct advice_node *node = first_that(input, is_short_of_cpus);
    if (!node)
        return;
    struct finding *finding =
        findings_add(out, SEVERITY_WARNING, "few_cpus",
                     "%s has only %ld CPU%s for %ld GPUs, which will wait for their data",
                     node->name, node->cpus, text_plural(node->cpus), node->gpus);
    long tasks = input->by_ddp_run ? 1 : node->tasks; /* Slurm's */
    finding_set_cure(finding, "ask for a CPU or more for each GPU: --cpus-per-task=%ld at least",
                     (node->gpus + tasks - 1) / tasks);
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
