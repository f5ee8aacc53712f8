/* advice.c - mistakes in a step's layout, and which of all the advice applies to a step. */
#include "agent/coordinator/advice.h"
#include "common/base/text.h"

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

static const struct advice_node *first_that(const struct advice_input *input, node_test *test)
{
    for (size_t i = 0; i < input->node_count; i++)
        if (test(&input->nodes[i]))
            return &input->nodes[i];
    return NULL;
}

static void forgotten_srun(const struct advice_input *input, struct findings *out)
{
    const char *name = input->nodes[0].name;
    const char *fault = input->launch.script == SCRIPT_UTILITY_STEPS
                            ? "calls srun only for utilities"
                            : "never calls srun";
    long idle = input->job_nodes - 1;
    if (idle > 0)
        findings_raise(out, FINDING_FORGOTTEN_SRUN,
                       "the script %s, so it runs on %s alone and %ld node%s will sit idle", fault,
                       name, idle, text_plural(idle));
    else if (input->job_tasks > 1)
        findings_raise(
            out, FINDING_FORGOTTEN_SRUN,
            "the job has %ld tasks, but the script %s, so its program is started only once",
            input->job_tasks, fault);
}

static void idle_gpus(const struct advice_input *input, struct findings *out)
{
    const struct advice_node *node = first_that(input, has_spare_gpus);
    if (!node || input->launch.command.kind != COMMAND_PROGRAM || input->program.spreads)
        return;
    /* A world that is larger than the step has tasks that start workers. */
    long world;
    if (text_to_long(advice_variable(input, "WORLD_SIZE"), input->tasks + 1, 1 << 30, &world))
        return;
    struct finding *finding = findings_raise(
        out, FINDING_ONE_TASK_MANY_GPUS,
        "the one task on %s holds %ld GPUs, and most programs will use only the first", node->name,
        node->gpus);
    advice_cure_tasks(input, finding, node->gpus);
}

static void unequal_nodes(const struct advice_input *input, struct findings *out)
{
    const struct advice_node *first = &input->nodes[0], *end = first + input->node_count;
    const struct advice_node *other = first;
    while (other < end && other->tasks == first->tasks)
        other++;
    if (other == end)
        return;
    struct finding *finding = findings_raise(
        out, FINDING_UNEQUAL_NODES,
        "%s has %ld rank%s and %s has %ld; some frameworks, such as Lightning, need "
        "equal nodes",
        first->name, first->tasks, text_plural(first->tasks), other->name, other->tasks);
    advice_cure_tasks(input, finding, first->tasks < other->tasks ? first->tasks : other->tasks);
}

/* The cure evens out whichever Slurm was left free to spread: tasks, GPUs or both. */
static void uneven_layout(const struct advice_input *input, const struct advice_node *crowded,
                          const struct advice_node *spare, struct findings *out)
{
    bool equal_tasks = true, equal_gpus = true;
    for (size_t i = 0; i < input->node_count; i++) {
        equal_tasks &= input->nodes[i].tasks == crowded->tasks;
        equal_gpus &= input->nodes[i].gpus == crowded->gpus;
    }
    struct finding *finding = findings_raise(
        out, equal_gpus ? FINDING_UNEVEN_LAYOUT : FINDING_UNEVEN_GPUS,
        "Slurm put %ld tasks on the %ld GPU%s of %s, and %s%ld on the %ld of %s", crowded->tasks,
        crowded->gpus, text_plural(crowded->gpus), crowded->name,
        spare->tasks < crowded->tasks ? "only " : "", spare->tasks, spare->gpus, spare->name);
    long nodes = input->launch.nodes, each = (input->tasks + nodes - 1) / nodes;
    if (equal_gpus)
        advice_cure_tasks(input, finding, crowded->gpus);
    else if (equal_tasks)
        finding_complete_cure(finding, "--gpus-per-node=%ld (for %s, in place of --gpus)", each,
                              advice_allocator(input));
    else
        finding_complete_cure(
            finding,
            "--ntasks-per-node=%ld --gpus-per-node=%ld (for %s, in place of -n and --gpus)", each,
            each, advice_allocator(input));
}

static void rank_layout(const struct advice_input *input, struct findings *out)
{
    const struct advice_node *crowded = first_that(input, is_crowded);
    const struct advice_node *spare = first_that(input, has_spare_gpus);
    if (crowded && spare && !input->by_ddp_run) {
        uneven_layout(input, crowded, spare, out);
        return;
    }
    if (crowded) {
        struct finding *finding = findings_raise(
            out, FINDING_SHARED_GPUS,
            "%ld ranks share the %ld GPU%s of %s, so LOCAL_RANK is not a device "
            "number, and NCCL will refuse them",
            crowded->tasks, crowded->gpus, text_plural(crowded->gpus), crowded->name);
        advice_cure_tasks(input, finding, crowded->gpus);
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
    /* Some releases of Slurm do not pass this one flag on from the job to its steps. */
    bool step_in_job = input->inside_job && !input->launch.batch && !input->by_ddp_run;
    finding_complete_cure(finding, "%ld (for %s%s)", (node->gpus + tasks - 1) / tasks,
                          advice_allocator(input), step_in_job ? ", and for srun too" : "");
}

bool advice_launcher(const struct advice_input *input, struct launcher *launcher)
{
    const struct command *command = &input->launch.command;
    /* Behind a shell's -c, the words are not the launcher's own yet. */
    if (!command_is_launcher(command) || command_unwrap(command->argv).kind == COMMAND_SHELL)
        return false;
    *launcher = launcher_describe(command, input->env, "");
    if (launcher->family == FAMILY_TORCHRUN &&
        (launch_mode_decide(&input->launch).groups & VARS_PET)) {
        if (!launcher_is_told(&launcher->nodes))
            launcher->nodes.number = launcher->most_nodes = input->launch.nodes;
        if (!launcher_is_told(&launcher->node_rank))
            launcher->node_rank.number = -1;
        if (!*launcher->procs.words)
            launcher->procs.number = -1;
        if (!launcher_is_told(&launcher->endpoint) && launcher->meeting == MEETING_STATIC) {
            *launcher->host = '\0';
            launcher->meets_alone = false;
        }
    }
    return !(launcher->from_file && input->watched);
}

struct launch_facts advice_launch_facts(const struct advice_input *input)
{
    return (struct launch_facts){
        .job_nodes = input->job_nodes,
        .automatic = input->launch.mode == ENV_AUTO && !input->launch.submitit,
        .inside_job = input->inside_job || input->launch.batch,
        .by_ddp_run = input->by_ddp_run,
        .only_layout = input->advised || input->heterogeneous,
        .batch = input->launch.batch,
        .warn_only = input->warn_only,
        .several_launchers = input->program.launchers > 1,
    };
}

/* True if the layout is at fault. */
static bool advise_on_launcher(const struct advice_input *input, struct findings *out)
{
    struct launcher launcher;
    if (!advice_launcher(input, &launcher))
        return false;
    struct launcher_node *nodes = must_calloc(input->node_count, sizeof(*nodes));
    for (size_t n = 0; n < input->node_count; n++) {
        const struct advice_node *node = &input->nodes[n];
        nodes[n] = (struct launcher_node){node->name, node->tasks, node->gpus, node->cpus};
    }
    struct launcher_step step = {advice_launch_facts(input), nodes, input->node_count, input->tasks,
                                 .endpoint = input->endpoint};
    size_t first = out->count;
    bool bad_layout = launcher_rules_apply(&step, &launcher, out);
    /* Other nodes may have another file, or another command. */
    if (launcher.from_file || input->heterogeneous)
        findings_demote(out, first);
    free(nodes);
    return bad_layout;
}

static void advise_on_work(const struct advice_input *input, bool computes, struct findings *out)
{
    const struct launch_mode_input *launch = &input->launch;
    size_t first = out->count;
    if (advise_on_launcher(input, out))
        return;
    if (launch_mode_decide(launch).groups & VARS_RANKS)
        rank_layout(input, out);
    else if (computes && launch->mode == ENV_AUTO && !launch->submitit && !launch->batch)
        idle_gpus(input, out);
    /* The cure for a refused layout changes the CPUs too. */
    if (computes && findings_errors(out, first) == 0)
        too_few_cpus(input, out);
    if (computes && !launch->batch && !input->advised && !input->warn_only)
        advice_on_variables(input, out);
}

void advice_give(const struct advice_input *input, struct findings *out)
{
    const struct launch_mode_input *launch = &input->launch;
    enum command_purpose purpose =
        input->program.chores_only ? PURPOSE_CHORE : launch->command.purpose;
    size_t first = out->count;
    if (launch->batch) {
        forgotten_srun(input, out);
        findings_demote(out, first);
    }
    if (purpose != PURPOSE_CHORE)
        advise_on_work(input, purpose == PURPOSE_WORK, out);
    if (!launch->batch && !input->advised)
        advice_on_interfaces(input, out);
    if (input->warn_only)
        findings_demote(out, first);
}
