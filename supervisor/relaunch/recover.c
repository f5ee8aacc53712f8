/* recover.c - what the relauncher does when a step has failed. ending.h decides. */
#include "common/base/debug.h"
#include "common/base/hostlist.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/findings/print.h"
#include "common/launch/handover.h"
#include "common/launch/recovery.h"
#include "common/slurm/requeue.h"
#include "supervisor/relaunch/child.h"
#include "supervisor/relaunch/ending.h"
#include "supervisor/relaunch/postmortem.h"
#include "supervisor/relaunch/recover.h"
#include "supervisor/relaunch/spares.h"
#include "supervisor/relaunch/start.h"

#include <stdlib.h>

struct recovery {
    struct srun *srun;
    const struct options *options;
    struct step_evidence evidence;
    struct job job;
    struct strlist nodes; /* the step's */
    bool started;         /* the program */
};

/* The tasks that Slurm ends after a failure have statuses of their own, which hide the cause. */
static int status_of(const struct step_evidence *evidence, int slurms)
{
    if (evidence->verdict.status)
        return evidence->verdict.status;
    if (evidence->first_failure)
        return evidence->first_failure;
    return *evidence->dead ? STATUS_FAULT : slurms;
}

static enum launch_result launch_result(const struct recovery *recovery)
{
    const struct step_verdict *verdict = &recovery->evidence.verdict;
    if (verdict->status)
        return LAUNCH_STOPPED;
    if (!recovery->started)
        return LAUNCH_UNHEARD;
    return verdict->given && !verdict->checked ? LAUNCH_UNCHECKED : LAUNCH_PASSED;
}

/* As if slurmctld had nothing against any sequel. */
static struct ending describe(const struct recovery *recovery)
{
    const struct srun *srun = recovery->srun;
    const struct step_evidence *evidence = &recovery->evidence;
    bool asked = !(srun->facts & FACT_BY_DEFAULT);
    return (struct ending){
        .status = srun->status,
        .launch = launch_result(recovery),
        .first_failure = evidence->first_failure,
        .ended_for_fault = *evidence->dead,
        .only_slurm_knows =
            !options_watch(recovery->options, asked) && (srun->facts & FACT_KILL_ON_BAD_EXIT),
        .seconds = srun->seconds,
        .time_limit = ending_time_limit(
            srun->args.time ? srun->args.time : env_get(srun->env.items, "SLURM_TIMELIMIT")),
        .asked = asked,
        .has_spares = env_get(srun->env.items, JOB_NODES_VARIABLE) && !srun->last,
        .restarts = recovery->options->restarts,
        .postmortem = recovery->options->postmortem,
        .job_runs = srun->facts & FACT_INSIDE_JOB,
        .batch = true,
        .node_lost = true,
    };
}

/* slurmctld is asked only if its answer can matter. */
static enum sequel decide(struct recovery *recovery)
{
    struct ending ending = describe(recovery);
    if (!recovery->nodes.count || ending_decide(&ending) == SEQUEL_NONE)
        return SEQUEL_NONE;
    struct strlist lost = {0};
    job_load(&recovery->job, recovery->srun);
    nodes_without(&recovery->nodes, &recovery->job.nodes, &lost);
    ending.job_runs = recovery->job.runs && !child_pending_signal();
    ending.batch = recovery->job.batch;
    ending.node_lost = lost.count > 0;
    strlist_clear(&lost);
    return ending_decide(&ending);
}

/* A check during which the job began to end says nothing about its nodes. */
static bool may_go_on(struct recovery *recovery)
{
    if (!child_pending_signal())
        job_load(&recovery->job, recovery->srun);
    return recovery->job.runs && !child_pending_signal();
}

static char *find_objection(struct recovery *recovery, const struct strlist *blamed,
                            const char *cause)
{
    struct srun *srun = recovery->srun;
    if (!recovery->job.pool.all.count)
        return must_strdup("the job has none; submit it with --ddp-spares");
    if (recovery->started && srun->starts >= recovery->options->restarts)
        return must_format("the step has been restarted %ld time%s, which is all that "
                           "--ddp-restarts allows",
                           srun->starts, text_plural(srun->starts));
    for (size_t i = 0; i < blamed->count; i++) {
        const char *need = start_needs_node(srun, blamed->items[i]);
        if (need)
            return must_strdup(need);
    }
    return spares_take(srun, &recovery->job, blamed, cause);
}

static void apply_on_fail(struct recovery *recovery, const struct step_verdict *verdict,
                          const struct strlist *blamed)
{
    enum fail_mode mode = recovery->options->on_fail;
    bool has_dead =
        verdict->findings.count && finding_is(verdict->findings.items[0], FINDING_NODE_DEAD);
    if (mode == ON_FAIL_REQUEUE && verdict->status == STATUS_FAULT) {
        strlist_add_all(&recovery->srun->bad, blamed);
        requeue_job(recovery->srun->job, blamed->count ? &recovery->srun->bad : blamed,
                    print_cause(&verdict->findings));
    } else if (mode == ON_FAIL_WARN && !recovery->started && !has_dead) {
        print_line("  starting the step again on the same nodes, because of --ddp-on-fail=warn");
        recovery->srun->last = true;
        start_again(recovery->srun, &recovery->job);
    }
}

/* Returns only if the step cannot start again. */
static void replace(struct recovery *recovery, const struct step_verdict *verdict)
{
    struct srun *srun = recovery->srun;
    struct strlist blamed = {0};
    hostlist_expand(verdict->status == STATUS_FAULT ? verdict->blamed : "", &blamed);
    char *why_not =
        blamed.count ? find_objection(recovery, &blamed, print_cause(&verdict->findings)) : NULL;
    if (blamed.count && !why_not) {
        size_t left = recovery->job.pool.spares.count;
        print_line("  starting the step again; the job has %zu spare%s left", left,
                   text_plural((long)left));
        srun->starts += recovery->started;
        start_again(srun, &recovery->job);
    }
    if (why_not && !child_pending_signal()) {
        print_line("error: no spare can take the place of %s: %s", verdict->blamed, why_not);
        print_line("  submit the job again with --exclude=%s", verdict->blamed);
    }
    if (!child_pending_signal())
        apply_on_fail(recovery, verdict, &blamed);
    free(why_not);
    strlist_clear(&blamed);
}

static struct step_verdict seek_dead(const struct recovery *recovery)
{
    return postmortem_seek_dead(recovery->srun, &recovery->job, &recovery->nodes,
                                recovery->evidence.dead);
}

/* A node may also die during the check, which then blames nobody. */
static struct step_verdict examine(struct recovery *recovery, char **trouble)
{
    struct step_verdict verdict = seek_dead(recovery);
    if (verdict.given || child_pending_signal())
        return verdict;
    verdict = postmortem_check(recovery->srun, &recovery->job, &recovery->nodes,
                               !recovery->evidence.verdict.complete, trouble);
    if ((verdict.given && (!verdict.status || *verdict.blamed)) || !may_go_on(recovery))
        return verdict;
    struct step_verdict dead = seek_dead(recovery);
    if (dead.given)
        wire_clear(&step_verdict_type, &verdict);
    return dead.given ? dead : verdict;
}

static void print_answer(const struct step_verdict *verdict, const char *trouble)
{
    if (!verdict->given)
        print_line("postmortem: the nodes could not be checked: %s", trouble);
    else if (verdict->status == STATUS_FAULT && *verdict->blamed)
        print_line("postmortem: the culprit is %s", verdict->blamed);
    else if (verdict->status)
        print_line("postmortem: the check fails now, but no one node is to blame");
    else if (verdict->complete)
        print_line("postmortem: %s pass now, so the cause is probably in the program",
                   verdict->gpus ? "GPUs and links" : "the nodes and links");
    else
        print_line("postmortem: not all could be checked, but the rest passes now, so the cause is "
                   "probably in the program");
}

static void run_postmortem(struct recovery *recovery)
{
    char *trouble = NULL, *list = hostlist_compress(&recovery->nodes);
    bool restarts = recovery->options->restarts > 0;
    print_line("the step has failed; checking %.300s", list);
    struct step_verdict verdict = examine(recovery, &trouble);
    if (may_go_on(recovery)) {
        print_expects_spare = restarts;
        print_findings(&verdict.findings);
        print_answer(&verdict, trouble);
        if (restarts && verdict.status == STATUS_FAULT && *verdict.blamed)
            replace(recovery, &verdict);
    }
    wire_clear(&step_verdict_type, &verdict);
    free(trouble);
    free(list);
}

/* For a launch without a verdict that blames a node. */
static void inquire(struct recovery *recovery, enum sequel sequel)
{
    char *trouble = NULL;
    struct step_verdict verdict =
        sequel == SEQUEL_REPEAT_CHECK ? examine(recovery, &trouble) : seek_dead(recovery);
    if (verdict.status && may_go_on(recovery)) {
        recovery->srun->status = verdict.status;
        print_expects_spare = true;
        print_findings(&verdict.findings);
        replace(recovery, &verdict);
    } else if (sequel == SEQUEL_REPLACE && may_go_on(recovery)) {
        replace(recovery, &recovery->evidence.verdict);
    }
    wire_clear(&step_verdict_type, &verdict);
    free(trouble);
}

int recover(struct srun *srun)
{
    static struct recovery recovery;
    const struct step_evidence *evidence = &recovery.evidence;
    recovery.srun = srun;
    recovery.options = &srun->options;
    recovery.evidence = srun_read_evidence(srun->evidence);
    recovery.started = evidence->verdict.given ? evidence->verdict.status == 0
                                               : evidence->first_failure || *evidence->dead;
    if (evidence->verdict.given)
        hostlist_expand(evidence->verdict.nodes, &recovery.nodes);
    else
        strlist_add_all(&recovery.nodes, &srun->nodes);

    static const char *const sequels[] = {[SEQUEL_NONE] = "nothing",
                                          [SEQUEL_REPLACE] = "a spare",
                                          [SEQUEL_SEEK_DEAD] = "a search for dead nodes",
                                          [SEQUEL_REPEAT_CHECK] = "the check, once more",
                                          [SEQUEL_POSTMORTEM] = "a postmortem"};
    enum sequel sequel = decide(&recovery);
    debug_log("srun ended with status %d after %ld s; next comes %s", srun->status, srun->seconds,
              sequels[sequel]);
    srun->status = status_of(evidence, srun->status);
    if (sequel == SEQUEL_POSTMORTEM) {
        /* Slurm counts the tasks of a node that it gives up as done. */
        srun->status = srun->status ? srun->status : STATUS_FAULT;
        run_postmortem(&recovery);
    } else if (sequel == SEQUEL_REPLACE &&
               (*evidence->verdict.blamed || srun->status != STATUS_FAULT)) {
        replace(&recovery, &evidence->verdict);
    } else if (sequel != SEQUEL_NONE) {
        inquire(&recovery, sequel);
    }
    return srun->status;
}
