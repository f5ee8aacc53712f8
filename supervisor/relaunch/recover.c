/* recover.c - what the relauncher does when a step has ended: gather, decide, act, and sum up.
 *
 * supervisor/decision.h decides. */
#include "supervisor/relaunch/recover.h"
#include "common/base/clock.h"
#include "common/base/debug.h"
#include "common/base/hostlist.h"
#include "common/base/status.h"
#include "common/findings/print.h"
#include "common/launch/handover.h"
#include "supervisor/relaunch/child.h"
#include "supervisor/relaunch/command_line.h"
#include "supervisor/relaunch/postmortem.h"
#include "supervisor/relaunch/spares.h"
#include "supervisor/relaunch/start.h"

#include <stdlib.h>
#include <string.h>

#define LONG_STEP_SECONDS 60
#define RECHECK_SECONDS 3
/* Without a spare, a fault of the network may heal. In multiples of the longest outage. */
#define LINK_PATIENCE 1.5
#define NODE_PATIENCE 15 /* Slurm usually gives the node up before */

struct recovery {
    struct srun *srun;
    struct step_evidence evidence;
    struct situation situation;
    struct job job;
    struct strlist nodes; /* the step's */
    bool started;         /* the program */
    bool owns_job;        /* srun made the allocation itself, so another attempt gets a new one */
    double fence_end;
    struct examination fresh;
    const struct step_verdict *verdict; /* the fresh one, or else that of the launch */
    struct strlist blamed;
    char *no_spare; /* why none can serve */
};

/* The tasks that are ended after a failure have statuses of their own, which hide the cause. */
static int status_of(const struct recovery *recovery, bool failed)
{
    const struct step_evidence *evidence = &recovery->evidence;
    if (evidence->verdict.status)
        return evidence->verdict.status;
    if (evidence->ended_by_us == REASON_HANG)
        return STATUS_HANG;
    if (evidence->status && recovery->srun->options.env != ENV_NONE)
        return evidence->status;
    if (evidence->ended_by_us || (failed && recovery->srun->status == 0))
        return STATUS_FAULT;
    return recovery->srun->status;
}

/* srun exits with 0 if it gives up on a step that slurmctld does not answer for. */
static bool has_ended_well(const struct recovery *recovery)
{
    const struct step_evidence *evidence = &recovery->evidence;
    return recovery->srun->status == 0 && evidence->watched && !evidence->status;
}

/* Whether anything can follow a failure, as far as that is known without asking Slurm. */
static bool is_wanted(const struct recovery *recovery)
{
    const struct srun *srun = recovery->srun;
    const struct step_evidence *evidence = &recovery->evidence;
    if (has_ended_well(recovery) && !evidence->ended_by_us && !evidence->silent.count)
        return false;
    if (srun->options.restarts > 0 || evidence->ended_by_us == REASON_ASKED)
        return true;
    if (recovery->owns_job || !recovery->nodes.count)
        return false;
    if (!recovery->started)
        return srun_has_spares(srun) && !srun->last;
    if (evidence->verdict.given && !evidence->verdict.checked)
        return false;
    if (srun->options.postmortem != POSTMORTEM_AUTO)
        return srun->options.postmortem == POSTMORTEM_ON;
    return !(srun->facts & FACT_BY_DEFAULT) && evidence->seconds > LONG_STEP_SECONDS;
}

/* False if the job has begun to end, or a signal has come. */
static bool may_go_on(struct recovery *recovery)
{
    if (!child_pending_signal())
        job_load(&recovery->job, recovery->srun);
    recovery->situation.stopped |=
        child_pending_signal() || !(recovery->job.runs || recovery->owns_job);
    return !recovery->situation.stopped;
}

static bool has_failed(struct recovery *recovery)
{
    const struct step_evidence *evidence = &recovery->evidence;
    const struct options *options = &recovery->srun->options;
    if (!is_wanted(recovery) || !may_go_on(recovery))
        return false;
    if (recovery->started && !options->restarts && options->postmortem == POSTMORTEM_AUTO &&
        !recovery->job.batch)
        return false;
    /* A node whose tasks had ended well before it was lost has done its work. */
    struct strlist lost = {0};
    nodes_without(has_ended_well(recovery) ? &evidence->silent : &recovery->nodes,
                  &recovery->job.nodes, &lost);
    recovery->situation.node_lost = recovery->owns_job ? recovery->job.node_failed : lost.count > 0;
    strlist_clear(&lost);
    return decision_has_failed(&recovery->situation);
}

static char *find_objection(const struct recovery *recovery, const struct strlist *nodes)
{
    for (size_t i = 0; i < nodes->count; i++) {
        const char *need = start_needs_node(recovery->srun, nodes->items[i]);
        if (need)
            return must_strdup(need);
    }
    return recovery->owns_job ? NULL : spares_lack(recovery->srun, &recovery->job, nodes);
}

static void weigh_evidence(struct recovery *recovery)
{
    const struct step_evidence *evidence = &recovery->evidence;
    struct strlist all = {0}, suspect = {0};
    if (recovery->verdict->status == STATUS_FAULT) {
        print_blamed_nodes(&recovery->verdict->findings, &all);
        hostlist_expand(recovery->verdict->blamed ? recovery->verdict->blamed : "", &all);
    }
    for (size_t i = 0; i < evidence->hardware.count; i++)
        strlist_add_all(&all, &evidence->hardware.items[i]->exclude);
    strlist_clear(&recovery->blamed);
    nodes_within(&recovery->nodes, &all, &recovery->blamed);

    /* A new job has no spare for a mere suspect. */
    if (*evidence->node && !recovery->owns_job &&
        strcmp(evidence->node, recovery->srun->history.node) == 0)
        strlist_add(&suspect, evidence->node);
    const struct strlist *needy = recovery->blamed.count ? &recovery->blamed : &suspect;
    free(recovery->no_spare);
    recovery->no_spare = needy->count ? find_objection(recovery, needy) : NULL;
    recovery->situation.blamed = recovery->blamed.count > 0;
    recovery->situation.spares_serve = needy->count && !recovery->no_spare;
    /* Two nodes that Slurm still reaches are a contrast to the one that cannot. */
    recovery->situation.host_lost =
        recovery->fresh.alone && recovery->job.batch && recovery->job.nodes.count > 2;
    strlist_clear(&all);
    strlist_clear(&suspect);
}

static void examine(struct recovery *recovery)
{
    examination_clear(&recovery->fresh);
    recovery->fresh =
        postmortem_examine(recovery->srun, &recovery->job, &recovery->nodes, &recovery->evidence);
    recovery->situation.stopped |= recovery->fresh.cancelled;
    recovery->verdict = &recovery->fresh.verdict;
}

/* A launch has just been checked. But if it missed a node, that may be dead. */
static void examine_launch(struct recovery *recovery)
{
    const struct step_verdict *verdict = &recovery->evidence.verdict;
    if (!verdict->given && recovery->srun->status == STATUS_FAULT) {
        examine(recovery);
    } else if (verdict->status != STATUS_REFUSED) {
        recovery->fresh = postmortem_seek_dead(recovery->srun, &recovery->job, &recovery->nodes,
                                               &recovery->evidence);
        if (recovery->fresh.dead || recovery->fresh.alone)
            recovery->verdict = &recovery->fresh.verdict;
    }
}

/* With only two nodes, a bad link fits either end. */
static void compare_with_spare(struct recovery *recovery)
{
    const struct strlist *spares = &recovery->job.pool.spares;
    if (recovery->verdict->status != STATUS_FAULT || recovery->blamed.count ||
        recovery->nodes.count != 2 || !spares->count)
        return;
    struct examination wider =
        postmortem_compare(recovery->srun, &recovery->nodes, spares->items[0]);
    recovery->situation.stopped |= wider.cancelled;
    if (wider.verdict.status != STATUS_FAULT || !*wider.verdict.blamed) {
        examination_clear(&wider);
        return;
    }
    examination_clear(&recovery->fresh);
    recovery->fresh = wider;
    recovery->verdict = &recovery->fresh.verdict;
    weigh_evidence(recovery);
}

/* How long to wait for the fault to heal; 0 if it will not, or something better can be done. */
static double patience(const struct recovery *recovery)
{
    const struct examination *fresh = &recovery->fresh;
    const struct findings *findings = &recovery->verdict->findings;
    const struct srun *srun = recovery->srun;
    bool is_hardware = recovery->evidence.hardware.count > 0;
    for (size_t i = 0; i < findings->count; i++)
        is_hardware |= findings->items[i]->gpus.count > 0;
    if (srun->history.restarts >= srun->options.restarts || is_hardware || fresh->given_up ||
        (recovery->situation.blamed && recovery->situation.spares_serve))
        return 0;
    if (recovery->situation.host_lost)
        return recovery->evidence.silent.count ? 0 : LINK_PATIENCE * srun->timeouts.outage;
    if (fresh->dead || fresh->alone)
        return NODE_PATIENCE * srun->timeouts.outage;
    return recovery->verdict->status == STATUS_FAULT ? LINK_PATIENCE * srun->timeouts.outage : 0;
}

static void await_healing(struct recovery *recovery)
{
    double start = clock_awake();
    if (patience(recovery) > 0)
        print_timed("the nodes fail the check; waiting up to %.0f s for that to heal",
                    patience(recovery));
    while (clock_awake() < start + patience(recovery) &&
           child_pause(clock_awake() + RECHECK_SECONDS) && may_go_on(recovery)) {
        examine(recovery);
        weigh_evidence(recovery);
    }
}

/* A new string. */
static char *describe_cause(const struct recovery *recovery)
{
    const struct step_evidence *evidence = &recovery->evidence;
    const struct findings *fresh = &recovery->verdict->findings,
                          *launch = &evidence->verdict.findings;
    const char *fault = print_cause(fresh);
    if (!*fault && evidence->hardware.count)
        fault = evidence->hardware.items[0]->message;
    if (!*fault && (fresh->count || launch->count))
        fault = (fresh->count ? fresh : launch)->items[0]->message;
    if (*fault && evidence->status)
        return must_format("%s; %s", evidence->cause, fault);
    if (*fault || *evidence->cause)
        return must_strdup(*fault ? fault : evidence->cause);
    return must_format("srun ended with status %d", recovery->srun->status);
}

static void print_answer(const struct recovery *recovery, const char *cause)
{
    const struct step_verdict *verdict = recovery->verdict;
    char *blamed = hostlist_compress(&recovery->blamed);
    if (*blamed)
        print_timed("postmortem: the culprit is %s: %s", blamed, cause);
    else if (!verdict->given)
        print_timed("postmortem: %s; the nodes could not be checked: %s", cause,
                    recovery->fresh.trouble);
    else if (verdict->status)
        print_timed("postmortem: the check fails now, but no one node is to blame: %s", cause);
    else if (verdict->complete)
        print_timed("postmortem: %s pass now, after %s",
                    verdict->gpus ? "GPUs and links" : "the nodes and links", cause);
    else
        print_timed("postmortem: not all could be checked, but the rest passes now, after %s",
                    cause);
    free(blamed);
}

static void gather(struct recovery *recovery)
{
    recovery->verdict = &recovery->evidence.verdict;
    if (decision_was_asked(&recovery->situation))
        return;
    if (recovery->owns_job) {
        weigh_evidence(recovery);
        return;
    }
    if (recovery->started) {
        char *list = hostlist_compress(&recovery->nodes);
        print_timed("the step has failed; checking %.300s", list);
        free(list);
        examine(recovery);
    } else {
        examine_launch(recovery);
    }
    weigh_evidence(recovery);
    compare_with_spare(recovery);
    await_healing(recovery);
}

/* The new job also leaves out what the user did. */
static void exclude_from_new_job(struct recovery *recovery)
{
    struct srun *srun = recovery->srun;
    hostlist_expand(srun->args.exclude ? srun->args.exclude : "", &recovery->blamed);
    char *list = hostlist_compress(&recovery->blamed);
    command_line_add(&srun->words, "--exclude=%s", list);
    print_line("  the new job leaves out %s", list);
    free(list);
}

/* False if no spare could be had after all. */
static bool take_spares(struct recovery *recovery, enum next_action action, const char *cause)
{
    struct srun *srun = recovery->srun;
    if (action == NEXT_REPLACE && recovery->owns_job) {
        exclude_from_new_job(recovery);
    } else if (action == NEXT_REPLACE) {
        recovery->no_spare = spares_take(srun, &recovery->job, &recovery->blamed,
                                         recovery->fresh.dead ? POOL_DEAD : "", cause);
    } else if (action == NEXT_REPLACE_SUSPECT) {
        char *node = (char *)recovery->evidence.node;
        const char *why =
            decision_was_asked(&recovery->situation)
                ? "ddp-doctor restart has asked for that"
                : "it has hung or failed first twice in a row, though it passes the check";
        char *lack =
            spares_take(srun, &recovery->job, &(struct strlist){&node, 1}, POOL_SUSPECT, why);
        if (lack)
            print_line("warning: no spare can take the place of %s: %s", node, lack);
        free(lack);
    }
    return action != NEXT_REPLACE || !recovery->no_spare;
}

/* Returns only if the step must not start again, with the reason. */
static const char *restart(struct recovery *recovery, enum next_action action, const char *cause)
{
    struct srun *srun = recovery->srun;
    if (srun->input_lost)
        return "its standard input was too large to keep; read it from a file";
    if (!take_spares(recovery, action, cause))
        return "no spare can serve";
    if (clock_awake() < recovery->fence_end - RECHECK_SECONDS)
        print_timed("waiting %.0f s, until the tasks on a node that may only be cut off have ended",
                    recovery->fence_end - clock_awake());
    if (!child_pause(recovery->fence_end) || !may_go_on(recovery))
        return "it was cancelled";

    srun->history = decision_remember(&recovery->situation, action);
    srun->history.cause = cause;
    srun->starts += recovery->started;
    srun->last = !srun_has_spares(srun) && srun->options.on_fail == ON_FAIL_WARN;
    if (!srun_has_spares(srun) && !recovery->owns_job && recovery->nodes.count)
        srun_confine(srun, &recovery->nodes, &recovery->job.nodes);
    size_t spares = recovery->job.pool.spares.count;
    long restarts = srun->options.restarts - srun->history.restarts;
    print_timed(
        "  starting the step again; the job has %zu spare%s left, and the step %ld restart%s",
        spares, text_plural((long)spares), restarts, text_plural(restarts));
    start_again(srun, &recovery->job);
}

static void give_up(struct recovery *recovery, const char *cause)
{
    struct srun *srun = recovery->srun;
    enum fail_mode mode = srun->options.on_fail;
    if (recovery->blamed.count && recovery->no_spare)
        spares_tell_lack(&recovery->job, &recovery->blamed, recovery->no_spare);
    if (mode == ON_FAIL_REQUEUE &&
        (recovery->blamed.count || recovery->verdict->status == STATUS_FAULT)) {
        spares_requeue_without(srun, &recovery->job, &recovery->blamed, cause);
    } else if (mode == ON_FAIL_WARN && !recovery->started && !recovery->fresh.dead && !srun->last &&
               !srun->input_lost) {
        print_line("  starting the step again on the same nodes, because of --ddp-on-fail=warn");
        srun->last = true;
        start_again(srun, &recovery->job);
    }
}

/* Returns why the step does not start again. */
static const char *act(struct recovery *recovery, const char *cause)
{
    struct decision decision = decision_make(&recovery->situation);
    debug_log("the decision is action %d", (int)decision.action);
    if (decision.action == NEXT_NOTHING)
        return "it was cancelled";
    if (decision.action == NEXT_REQUEUE) {
        struct strlist host = {&recovery->job.batch_host, 1};
        spares_requeue_without(recovery->srun, &recovery->job, &host,
                               "the batch host was cut off from the other nodes");
        return "the batch host is cut off from the other nodes";
    }
    const char *why =
        decision.action == NEXT_STOP ? decision.why : restart(recovery, decision.action, cause);
    if (!recovery->situation.stopped && !child_pending_signal())
        give_up(recovery, cause);
    return why;
}

/* `why` it is not started again is NULL if it did not fail. */
static void sum_up(const struct recovery *recovery, const char *cause, const char *why)
{
    const struct srun *srun = recovery->srun;
    long attempts = srun->starts + recovery->started, spares = srun->history.spares;
    char *counts = must_format("%ld attempt%s, with %ld spare%s used", attempts,
                               text_plural(attempts), spares, text_plural(spares));
    if (why)
        print_timed("summary: the step failed after %s: %s; it is not started again, as %s", counts,
                    cause, why);
    else
        print_timed("summary: the step %s after %s; the last failure: %s",
                    srun->status ? "was cancelled" : "finished", counts, cause);
    free(counts);
}

int recover(struct srun *srun)
{
    static struct recovery recovery;
    const struct step_evidence *evidence = &recovery.evidence;
    recovery = (struct recovery){srun, srun_read_evidence(srun->evidence),
                                 .owns_job = !(srun->facts & FACT_INSIDE_JOB)};
    recovery.started = decision_program_started(evidence);
    recovery.fence_end = clock_awake() + evidence->fence_seconds;
    recovery.situation = (struct situation){
        evidence, &srun->history, srun->status, srun->options.restarts,
        .only_slurm_knows = !evidence->watched && (srun->facts & FACT_KILL_ON_BAD_EXIT)};
    if (evidence->verdict.given)
        hostlist_expand(evidence->verdict.nodes, &recovery.nodes);
    else
        strlist_add_all(&recovery.nodes, &srun->nodes);
    if (srun->history.first_step < 0)
        srun->history.first_step = srun->step;

    bool failed = has_failed(&recovery);
    debug_log("srun ended with status %d; recovery %s", srun->status,
              failed ? "follows" : "has nothing to do");
    srun->status = status_of(&recovery, failed);
    if (!failed) {
        if (*srun->history.cause)
            sum_up(&recovery, srun->history.cause, NULL);
        return srun->status;
    }

    gather(&recovery);
    char *cause = describe_cause(&recovery);
    if (may_go_on(&recovery) && recovery.verdict != &evidence->verdict) {
        print_expects_spare = srun->options.restarts > 0 || !recovery.started;
        print_findings(&recovery.verdict->findings);
        if (recovery.started)
            print_answer(&recovery, cause);
        else if (recovery.verdict->status)
            srun->status = recovery.verdict->status;
    }
    const char *why = act(&recovery, cause);
    sum_up(&recovery, cause, why);
    free(cause);
    return srun->status;
}
