/* launcher_rules.c - compare what a launcher is told with what the step is.
 *
 * Each task runs one copy of the launcher, which counts each copy as a node. A world that is larger
 * than the step may be completed by other steps, so less is certain about it. */
#include "common/step/launcher_rules.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/net/net.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool meets_by_address(const struct launcher *launcher)
{
    return launcher->meeting == MEETING_STATIC || launcher->meeting == MEETING_C10D;
}

/* "is told --nnodes 2", or "is told no --nnodes". */
static struct finding *raise_told(struct findings *out, enum finding_id id,
                                  const struct launcher *launcher,
                                  const struct launcher_option *told, char *consequence)
{
    bool is_told = *told->words;
    struct finding *finding =
        findings_raise(out, id, "%s is told %s%s, %s", launcher->name, is_told ? "" : "no --",
                       is_told ? told->words : told->flag, consequence);
    free(consequence);
    return finding;
}

static bool same_node_rank(const struct launcher_step *step, const struct launcher *launcher,
                           struct findings *out)
{
    if (launcher->meeting != MEETING_STATIC || launcher->nodes.number < 2 || step->tasks < 2 ||
        launcher->node_rank.number < 0 || (launcher->place_varies && !launcher->meets_alone))
        return false;
    struct finding *finding =
        raise_told(out, FINDING_SAME_NODE_RANK, launcher, &launcher->node_rank,
                   must_format("so all %ld copies of it are node %ld, and wait for the other nodes",
                               step->tasks, launcher->node_rank.number));
    finding_complete_cure(finding, "--%s=$%s", launcher->node_rank.flag,
                          step->facts.by_ddp_run ? "NODE_RANK" : "SLURM_PROCID");
    return true;
}

static void blocked_port(const struct launcher_step *step, const struct launcher *launcher,
                         struct findings *out)
{
    const char *flag = launcher->port_flag;
    struct finding *finding =
        findings_raise(out, FINDING_BAD_RENDEZVOUS,
                       "%s will meet on port %ld of %s (--%s), which not every node can reach",
                       launcher->name, launcher->endpoint.number, step->nodes[0].name, flag);
    finding_complete_cure(finding, "--%s=%s$MASTER_PORT", flag,
                          strcmp(flag, "rdzv_endpoint") == 0 ? "$MASTER_ADDR:" : "");
}

/* A new string: why the copies cannot meet at that place. NULL if they may. */
static char *why_nobody_meets(const struct launcher_step *step, const struct launcher *launcher)
{
    long most_tasks = 0;
    for (size_t n = 0; n < step->node_count; n++)
        if (step->nodes[n].tasks > most_tasks)
            most_tasks = step->nodes[n].tasks;
    if (launcher->meets_alone && launcher->nodes.number > most_tasks && step->node_count > 1)
        return must_format("so each node waits on its own for a world of %ld",
                           launcher->nodes.number);
    if (step->endpoint == ENDPOINT_UNNAMED)
        return must_format("but that name does not resolve on %s", step->nodes[0].name);
    if (step->endpoint == ENDPOINT_DEAF)
        return must_format("but %s is not a node of this step, and nothing listens on its port %ld",
                           launcher->host, launcher->endpoint.number);
    return NULL;
}

static bool bad_rendezvous(const struct launcher_step *step, const struct launcher *launcher,
                           struct findings *out)
{
    if (step->endpoint == ENDPOINT_BLOCKED) {
        blocked_port(step, launcher, out);
        return true;
    }
    char *why = meets_by_address(launcher) ? why_nobody_meets(step, launcher) : NULL;
    if (!why)
        return false;
    const char *flag = launcher->endpoint.flag;
    enum finding_id id = launcher->standalone ? FINDING_STANDALONE_WAITS : FINDING_BAD_RENDEZVOUS;
    struct finding *finding = raise_told(out, id, launcher, &launcher->endpoint, why);
    if (!launcher->standalone)
        finding_complete_cure(finding, "--%s=$MASTER_ADDR%s", flag,
                              strcmp(flag, "rdzv_endpoint") == 0 ? ":$MASTER_PORT" : "");
    return true;
}

/* A script that also forms a larger world knows what it does, and so does one whose nodes have
 * their own work. */
static bool means_separate_worlds(const struct launcher_step *step, const struct launcher *launcher)
{
    return !step->facts.automatic || step->facts.several_launchers || launcher->arguments_vary;
}

static void separate_worlds(const struct launcher_step *step, const struct launcher *launcher,
                            struct findings *out)
{
    bool by_flags =
        launcher->family == FAMILY_TORCHRUN && (launcher->own_rendezvous || *launcher->nodes.words);
    struct finding *finding =
        raise_told(out, by_flags ? FINDING_SEPARATE_TORCHRUNS : FINDING_SEPARATE_WORLDS, launcher,
                   launcher->standalone ? &launcher->endpoint : &launcher->nodes,
                   must_format("so the step's %zu nodes do not train together", step->node_count));
    if (!by_flags)
        finding_complete_cure(finding, "%s", launcher->name);
}

static void node_count(const struct launcher_step *step, const struct launcher *launcher,
                       struct findings *out)
{
    long least = launcher->nodes.number;
    bool too_few = least > step->tasks && step->facts.job_nodes <= (long)step->node_count;
    bool too_many = least > 1 && launcher->most_nodes < step->tasks && !launcher->place_varies;
    if (least == 1 && step->node_count > 1 &&
        (launcher->most_nodes == 1 || launcher->meets_alone)) {
        if (!means_separate_worlds(step, launcher))
            separate_worlds(step, launcher, out);
    } else if (least > 1 && launcher->meeting == MEETING_SSH) {
        if (step->tasks > 1)
            findings_raise(out, FINDING_LAUNCHER_LOGS_IN,
                           "%s logs in to every node of its --hostfile, and the step runs %ld "
                           "copies of it",
                           launcher->name, step->tasks);
    } else if (too_few || too_many) {
        struct finding *finding =
            raise_told(out, FINDING_LAUNCHER_NODES, launcher, &launcher->nodes,
                       must_format("but the step runs %ld %s of it, so %s", step->tasks,
                                   step->tasks == 1 ? "copy" : "copies",
                                   too_few ? "it will wait for more" : "some are left over"));
        finding_complete_cure(
            finding, "--%s=%ld",
            launcher->family == FAMILY_DEEPSPEED ? "num_nodes" : launcher->nodes.flag, step->tasks);
    }
}

static void rank_count(const struct launcher_step *step, const struct launcher *launcher,
                       struct findings *out)
{
    long procs = launcher->procs.number;
    for (const struct launcher_node *node = step->nodes;
         procs > 0 && node < step->nodes + step->node_count; node++) {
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
static bool launcher_per_task(const struct launcher_step *step, const struct launcher *launcher,
                              struct findings *out)
{
    const struct launcher_node *node = step->nodes, *end = node + step->node_count;
    while (node < end && node->tasks == 1)
        node++;
    long procs = launcher->procs.number;
    if (node == end || !step->facts.automatic || (step->observed && procs <= 0))
        return false;
    bool fits = node->gpus ? node->tasks * procs <= node->gpus : procs == 1 || launcher->standalone;
    /* A script may have handed each copy a GPU of its own. */
    if (launcher->own_rendezvous && procs > 0 && (fits || step->observed))
        return false;

    struct finding *finding = findings_raise(
        out, FINDING_LAUNCHER_PER_TASK,
        "%s starts a node's ranks itself, but %s runs %ld copies of it, one for each task",
        launcher->name, node->name, node->tasks);
    struct text rest = {0};
    if (!step->facts.by_ddp_run && node->cpus > 0)
        text_printf(&rest, " --cpus-per-task=%ld", node->cpus);
    if (!step->facts.by_ddp_run)
        text_printf(&rest, " (for %s, in place of any -n)",
                    step->facts.inside_job ? "sbatch or salloc" : "srun");
    finding_complete_cure(finding, "1%s; or leave %s out, and each task is a rank",
                          rest.data ? rest.data : "", launcher->name);
    if (step->observed && (fits || !node->gpus)) /* they may well run side by side */
        finding->severity = SEVERITY_WARNING;
    free(rest.data);
    return true;
}

bool launcher_rules_need_endpoint(const struct launcher *launcher, long tasks)
{
    return meets_by_address(launcher) && launcher->nodes.number > 0 &&
           launcher->most_nodes <= tasks && *launcher->host && !launcher->meets_alone &&
           (launcher->family == FAMILY_TORCHRUN || launcher->nodes.number > 1);
}

bool launcher_rules_apply(const struct launcher_step *step, const struct launcher *launcher,
                          struct findings *out)
{
    if (launcher_per_task(step, launcher, out))
        return true;
    if (launcher->opaque || step->facts.only_layout)
        return false;
    bool hangs = false;
    if (!step->facts.batch) {
        hangs = !launcher->standalone && same_node_rank(step, launcher, out);
        hangs |= bad_rendezvous(step, launcher, out);
    }
    if (step->facts.warn_only)
        return false;
    if (!hangs && !step->facts.batch)
        node_count(step, launcher, out);
    rank_count(step, launcher, out);
    return false;
}

enum endpoint_state endpoint_try_outside(const struct strlist *addresses, long port,
                                         double deadline)
{
    bool deaf = port > 0;
    for (size_t i = 0; deaf && i < addresses->count; i++) {
        int error = net_reach(addresses->items[i], (int)port, fmax(deadline - clock_awake(), 0));
        if (!error)
            return ENDPOINT_ANSWERS;
        deaf = error == ECONNREFUSED || error == EHOSTUNREACH || error == ENETUNREACH;
    }
    return deaf ? ENDPOINT_DEAF : ENDPOINT_OUTSIDE;
}
