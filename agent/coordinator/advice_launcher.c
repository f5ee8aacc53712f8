/* advice_launcher.c - compare what a launcher is told with what the step is.
 *
 * Each task runs one copy of the launcher, which counts each copy as a node. A world that is larger
 * than the step may be completed by other steps, so less is certain about it. */
#include "agent/coordinator/advice.h"
#include "common/base/text.h"
#include "common/net/net.h"

#include <stdlib.h>
#include <string.h>

/* The launcher as it will run, with what the PET variables add to its flags. */
static struct launcher completed(const struct advice_input *input, const struct launcher *written)
{
    struct launcher launcher = *written;
    if (launcher.family != FAMILY_TORCHRUN || !(shape_decide(&input->launch).groups & VARS_PET))
        return launcher;
    if (!*launcher.nodes.words)
        launcher.nodes.number = launcher.most_nodes = input->launch.nodes;
    if (!*launcher.node_rank.words)
        launcher.node_rank.number = -1;
    if (!*launcher.procs.words)
        launcher.procs.number = -1;
    if (!*launcher.endpoint.words && launcher.meeting == MEETING_STATIC)
        strcpy(launcher.host, SHELL_UNKNOWN);
    return launcher;
}

static bool is_certain(const struct launcher *launcher)
{
    return launcher->reach == REACH_ALWAYS && !launcher->opaque;
}

static bool meets_by_address(const struct launcher *launcher)
{
    return launcher->meeting == MEETING_STATIC || launcher->meeting == MEETING_C10D;
}

static bool is_own_host(const char *host)
{
    return word_among(host, " localhost 0.0.0.0 :: " SHELL_OWN_HOST " ") || net_is_loopback(host);
}

/* "is told --nnodes 2", or "is told no --nnodes". */
static struct finding *raise_told(struct findings *out, enum finding_id id,
                                  const struct launcher *launcher, const struct told *told,
                                  char *consequence)
{
    struct text words = {0};
    for (const char *at = told->words; *at; at++)
        text_printf(&words,
                    *at == *SHELL_OWN_HOST   ? "$(hostname)"
                    : *at > *SHELL_NEXT_ITEM ? "%c"
                                             : "...",
                    *at);
    struct finding *finding =
        findings_raise(out, id, "%s is told %s%s, %s", launcher->name, words.data ? "" : "no --",
                       words.data ? words.data : told->flag, consequence);
    free(words.data);
    free(consequence);
    return finding;
}

static bool same_node_rank(const struct advice_input *input, const struct launcher *launcher,
                           struct findings *out)
{
    if (launcher->meeting != MEETING_STATIC || launcher->nodes.number < 2 || input->tasks < 2 ||
        launcher->node_rank.number < 0 ||
        (shell_differs_by_node(launcher->host) && launcher->nodes.number > input->tasks))
        return false;
    struct finding *finding =
        raise_told(out, FINDING_SAME_NODE_RANK, launcher, &launcher->node_rank,
                   must_format("so all %ld copies of it are node %ld, and wait for the other nodes",
                               input->tasks, launcher->node_rank.number));
    finding_complete_cure(finding, "--%s=$%s", launcher->node_rank.flag,
                          input->by_ddp_run ? "NODE_RANK" : "SLURM_PROCID");
    return true;
}

static void blocked_port(const struct advice_input *input, const struct launcher *launcher,
                         struct findings *out)
{
    const char *flag = launcher->port_flag;
    struct finding *finding =
        findings_raise(out, FINDING_BAD_RENDEZVOUS,
                       "%s will meet on port %ld of %s (--%s), which not every node can reach",
                       launcher->name, launcher->endpoint.number, input->nodes[0].name, flag);
    finding_complete_cure(finding, "--%s=%s$MASTER_PORT", flag,
                          strcmp(flag, "rdzv_endpoint") == 0 ? "$MASTER_ADDR:" : "");
}

static bool bad_rendezvous(const struct advice_input *input, const struct launcher *launcher,
                           enum endpoint_state state, struct findings *out)
{
    bool local = is_own_host(launcher->host) && launcher->nodes.number > input->launch.most_tasks &&
                 input->node_count > 1;
    if (state == ENDPOINT_BLOCKED) {
        blocked_port(input, launcher, out);
        return true;
    }
    bool absent = state == ENDPOINT_UNNAMED || state == ENDPOINT_DEAF;
    if (!meets_by_address(launcher) || !(local || absent))
        return false;
    const char *flag = launcher->endpoint.flag;
    struct finding *finding = raise_told(
        out, launcher->standalone ? FINDING_STANDALONE_WAITS : FINDING_BAD_RENDEZVOUS, launcher,
        &launcher->endpoint,
        local ? must_format("so each node waits on its own for a world of %ld",
                            launcher->nodes.number)
        : state == ENDPOINT_UNNAMED
            ? must_format("but that name does not resolve on %s", input->nodes[0].name)
            : must_format("but %s is not a node of this step, and nothing listens on its port %ld",
                          launcher->host, launcher->endpoint.number));
    if (!launcher->standalone)
        finding_complete_cure(finding, "--%s=$MASTER_ADDR%s", flag,
                              strcmp(flag, "rdzv_endpoint") == 0 ? ":$MASTER_PORT" : "");
    return true;
}

/* A script that also forms a larger world knows what it does, and so does one whose nodes have
 * their own work. */
static bool means_separate_worlds(const struct advice_input *input)
{
    for (size_t i = 0; i < input->program.launcher_count; i++) {
        const struct launcher *launcher = &input->program.launchers[i];
        if (launcher->nodes.number != 1 || launcher->own_arguments)
            return true;
    }
    return input->launch.mode != ENV_AUTO;
}

static void separate_worlds(const struct advice_input *input, const struct launcher *launcher,
                            struct findings *out)
{
    bool by_flags =
        launcher->family == FAMILY_TORCHRUN && (launcher->own_rendezvous || *launcher->nodes.words);
    struct finding *finding =
        raise_told(out, by_flags ? FINDING_SEPARATE_TORCHRUNS : FINDING_SEPARATE_WORLDS, launcher,
                   launcher->standalone ? &launcher->endpoint : &launcher->nodes,
                   must_format("so the step's %zu nodes do not train together", input->node_count));
    if (!by_flags)
        finding_complete_cure(finding, "%s", launcher->name);
}

static void node_count(const struct advice_input *input, const struct launcher *launcher,
                       struct findings *out)
{
    long least = launcher->nodes.number;
    bool too_few = least > input->tasks && input->job_nodes <= input->launch.nodes;
    bool too_many =
        least > 1 && launcher->most_nodes < input->tasks && !shell_differs_by_node(launcher->host);
    if (least == 1 && input->node_count > 1 &&
        (launcher->most_nodes == 1 || is_own_host(launcher->host))) {
        if (!means_separate_worlds(input))
            separate_worlds(input, launcher, out);
    } else if (least > 1 && launcher->meeting == MEETING_SSH) {
        if (input->tasks > 1)
            findings_raise(out, FINDING_LAUNCHER_LOGS_IN,
                           "%s logs in to every node of its --hostfile, and the step runs %ld "
                           "copies of it",
                           launcher->name, input->tasks);
    } else if (too_few || too_many) {
        struct finding *finding =
            raise_told(out, FINDING_LAUNCHER_NODES, launcher, &launcher->nodes,
                       must_format("but the step runs %ld %s of it, so %s", input->tasks,
                                   input->tasks == 1 ? "copy" : "copies",
                                   too_few ? "it will wait for more" : "some are left over"));
        finding_complete_cure(finding, "--%s=%ld",
                              launcher->family == FAMILY_DEEPSPEED ? "num_nodes"
                                                                   : launcher->nodes.flag,
                              input->tasks);
    }
}

static void rank_count(const struct advice_input *input, const struct launcher *launcher,
                       struct findings *out)
{
    long procs = launcher->procs.number;
    for (const struct advice_node *node = input->nodes;
         procs > 0 && node < input->nodes + input->node_count; node++) {
        /* Fewer ranks than GPUs may well be meant, if the user has said so. */
        bool forgotten = !*launcher->procs.words && node->tasks == 1 && node->gpus > procs;
        if (node->gpus < node->tasks || (procs * node->tasks <= node->gpus && !forgotten))
            continue;
        struct finding *finding =
            raise_told(out, FINDING_LAUNCHER_RANKS, launcher, &launcher->procs,
                       must_format("so it starts %ld rank%s on the %ld GPU%s of %s",
                                   procs * node->tasks, text_plural(procs * node->tasks),
                                   node->gpus, text_plural(node->gpus), node->name));
        long copies = launcher->family == FAMILY_ACCELERATE ? launcher->nodes.number : 1;
        finding_complete_cure(finding, "--%s=%ld", launcher->procs.flag,
                              node->gpus / node->tasks * copies);
        return;
    }
}

/* Several copies of a launcher on a node are fine if each was given a share and a place to meet. */
static bool launcher_per_task(const struct advice_input *input, const struct launcher *launcher,
                              struct findings *out)
{
    const struct advice_node *node = input->nodes, *end = node + input->node_count;
    while (node < end && node->tasks == 1)
        node++;
    long procs = launcher->procs.number;
    /* A script may hand its launcher more than can be read here, such as a GPU of its own. */
    bool evident =
        command_is_launcher(&input->launch.command) || (procs > 0 && is_certain(launcher));
    if (node == end || !evident || input->launch.mode != ENV_AUTO || input->launch.submitit)
        return false;
    bool fits = node->gpus ? node->tasks * procs <= node->gpus : procs == 1 || launcher->standalone;
    if ((launcher->own_rendezvous || launcher->opaque) && procs > 0 &&
        (fits || !command_is_launcher(&input->launch.command)))
        return false;
    struct finding *finding = findings_raise(
        out, FINDING_LAUNCHER_PER_TASK,
        "%s starts a node's ranks itself, but %s runs %ld copies of it, one for each task",
        launcher->name, node->name, node->tasks);
    struct text rest = {0};
    if (!input->by_ddp_run && node->cpus > 0)
        text_printf(&rest, " --cpus-per-task=%ld", node->cpus);
    if (!input->by_ddp_run)
        text_printf(&rest, " (for %s, in place of any -n)", advice_allocator(input));
    finding_complete_cure(finding, "1%s; or leave %s out, and each task is a rank",
                          rest.data ? rest.data : "", launcher->name);
    free(rest.data);
    return true;
}

const struct launcher *advice_endpoint_to_try(const struct advice_input *input)
{
    for (size_t i = 0; !input->launch.batch && i < input->program.launcher_count; i++) {
        const struct launcher *written = &input->program.launchers[i];
        struct launcher launcher = completed(input, written);
        if (is_certain(&launcher) && meets_by_address(&launcher) && launcher.nodes.number > 0 &&
            launcher.most_nodes <= input->tasks && shell_is_known(launcher.host) &&
            *launcher.host && !is_own_host(launcher.host) &&
            (launcher.family == FAMILY_TORCHRUN || launcher.nodes.number > 1))
            return written;
    }
    return NULL;
}

/* True if the layout is at fault. */
static bool advise_on_launcher(const struct advice_input *input, const struct launcher *written,
                               struct findings *out)
{
    struct launcher launcher = completed(input, written);
    if (launcher_per_task(input, &launcher, out))
        return true;
    if (!is_certain(&launcher) || input->advised || input->heterogeneous)
        return false;
    bool hangs = false;
    if (!input->launch.batch) {
        bool tried = written == advice_endpoint_to_try(input);
        hangs = !launcher.standalone && same_node_rank(input, &launcher, out);
        hangs |= bad_rendezvous(input, &launcher, tried ? input->endpoint : ENDPOINT_POSSIBLE, out);
    }
    if (input->lenient)
        return false;
    if (!hangs && !input->launch.batch)
        node_count(input, &launcher, out);
    rank_count(input, &launcher, out);
    return false;
}

bool advice_on_launchers(const struct advice_input *input, struct findings *out)
{
    size_t first = out->count;
    bool bad_layout = false;
    for (size_t i = 0; i < input->program.launcher_count && out->count == first; i++) {
        const struct launcher *launcher = &input->program.launchers[i];
        bad_layout = advise_on_launcher(input, launcher, out);
        if (launcher->guessed || input->heterogeneous)
            findings_demote(out, first);
    }
    return bad_layout;
}
