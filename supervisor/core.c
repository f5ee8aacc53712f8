/* core.c - every decision about a running step, as a pure function. */
#include "supervisor/core.h"

#include "common/base/hostlist.h"
#include "common/base/timing.h"
#include "common/launch/request.h"
#include "supervisor/launchers.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#define SETTLE_SECONDS 1      /* for an earlier failure to come in, and for those that fail alike */
#define SETTLE_KILL_SECONDS 4 /* for a cancel to reach all nodes */
#define ARRIVAL_SECONDS 3     /* after which a node that has not reported is taken to have ended */
#define REFUSED_KILL_SECONDS 2 /* a launcher that only waits has nothing to save */
#define CANCEL_SECONDS 2       /* for the step to end after the agents' SIGKILL */
#define FAILED_CHECK_SECONDS 4 /* for it to end after a failed check */
#define GRACE_PAUSE_SECONDS 30 /* in which no rank works, before a longer grace ends */
#define MOST_FINDINGS 256

/* The failures that follow these are our own doing. */
#define BY_SLURM (ACTION_SLURM_TERMINATE | ACTION_SLURM_CANCEL)
#define ENDING (ACTION_TERMINATE | ACTION_KILL | BY_SLURM)

/* Of all nodes together. */
struct tally {
    long running, ended, failed, alike;
    long confirmed; /* of those running, on nodes that have answered since they were asked */
    bool unheard, never_heard, unwatched, silent, moving, uses_gpus;
};

struct core core_create(struct core_settings settings)
{
    return (struct core){settings, .terminate_time = HUGE_VAL, .kill_time = HUGE_VAL,
                         .leave_time = HUGE_VAL, .first.rank = -1};
}

void core_destroy(struct core *core)
{
    for (long n = 0; n < core->step.node_count; n++) {
        wire_clear(&node_status_type, &core->nodes[n].status);
        wire_clear(&node_sight_type, &core->nodes[n].sight);
    }
    progress_clear(&core->progress);
    free(core->nodes);
    free((char *)core->first.node);
    findings_clear(&core->findings);
    strlist_clear(&core->dead);
}

static bool is_known(const struct core *core, const struct finding *finding)
{
    for (size_t i = 0; i < core->findings.count; i++)
        if (strcmp(core->findings.items[i]->message, finding->message) == 0)
            return true;
    return false;
}

/* Empties `list`. */
static void accept_findings(struct core *core, struct findings *list)
{
    size_t refused = 0;
    for (size_t i = 0; i < list->count; i++) {
        struct finding *finding = list->items[i];
        finding->severity = SEVERITY_WARNING; /* whatever fatal= says: the program is running */
        if (core->findings.count < MOST_FINDINGS && !is_known(core, finding))
            findings_append(&core->findings, finding);
        else
            list->items[refused++] = finding;
    }
    list->count = refused;
    findings_clear(list);
}

static void note_failure(struct core *core, const struct node_status *status, double now)
{
    double time = now - fmin(fmax(status->first.age, 0), 1e9);
    if (status->first.rank < 0 || status->fenced || (core->done & (ACTION_NAME_FAILURE | ENDING)))
        return;
    if (core->first.rank < 0)
        core->noticed = now;
    else if (time >= core->first.time)
        return;
    free((char *)core->first.node);
    core->first = (struct first_failure){status->first.rank,       must_strdup(status->name),
                                         status->first.status,     time,
                                         status->first.of_ddp_run, status->signalled};
}

bool core_accepts(const struct core *core, const struct node_status *status)
{
    long nodes = core->nodes ? core->step.node_count : status->step.node_count;
    return status->node >= 0 && status->node < nodes && nodes <= REQUEST_MAX_NODES &&
           status->running >= 0;
}

bool core_awaits_nodes(const struct core *core, bool unheard_too)
{
    for (long n = 0; n < core->step.node_count; n++) {
        enum node_state state = core->nodes[n].state;
        if (state == NODE_HEARD || (state == NODE_UNHEARD && unheard_too))
            return true;
    }
    return false;
}

static void give_up_on(struct core *core, const char *node)
{
    if (!strlist_has(&core->dead, node))
        strlist_add(&core->dead, node);
}

static void take_sight(struct core *core, struct core_node *node, struct node_sight *sight,
                       double now)
{
    if (sight->question == 0 && sight->rank_count == 0)
        return;
    wire_clear(&node_sight_type, &node->sight);
    node->sight = *sight;
    *sight = (struct node_sight){0};
    if (node->sight.arrivals.count && node->sight.question == core->progress.question.number)
        clock_offset_narrow(&node->offset, &node->sight.arrivals, core->progress.asked, now);
}

static void hear_node(struct core *core, struct node_status *status, double now)
{
    if (!core->nodes) {
        core->step = status->step;
        core->nodes = must_calloc((size_t)core->step.node_count, sizeof(*core->nodes));
        core->started = now;
    }
    struct core_node *node = &core->nodes[status->node];
    if (!node->status.moving)
        node->moving_since = now;
    if (status->lost_gpu || status->fenced)
        give_up_on(core, status->name);
    if (!status->signalled)
        node->interrupted = 0;
    else if (!node->interrupted && !(core->done & BY_SLURM))
        node->interrupted = now;
    core->has_new_launchers |= status->launcher_count > 0;
    note_failure(core, status, now);
    accept_findings(core, &status->events);
    take_sight(core, node, &status->sight, now);
    if (status->restart && core->settings.recovers && !core->reason && core->first.rank < 0) {
        core->reason = REASON_ASKED;
        memcpy(core->without, status->without, sizeof(core->without));
    }

    wire_clear(&node_status_type, &node->status);
    node->status = *status;
    node->state = status->leaving ? NODE_LEFT : NODE_HEARD;
    node->due = 0;
    *status = (struct node_status){0};
}

static void lose_node(struct core *core, const struct event *event)
{
    struct core_node *node = &core->nodes[event->node];
    if (node->state != NODE_HEARD)
        return;
    /* Slurm may kill an agent as soon as its last task has ended. */
    if (node->status.running == 0 && event->loss == NODE_UNWATCHED) {
        node->state = NODE_LEFT;
        return;
    }
    node->state = event->loss;
    node->last_heard = event->time - event->quiet;
    node->due = fmax(node->last_heard + core->settings.fence.silence, event->time + SETTLE_SECONDS);
    /* To cancel a step, Slurm kills its agents with the rest. */
    if (event->loss == NODE_UNWATCHED && event->quiet == 0 && !node->interrupted &&
        !(core->done & ACTION_SLURM_CANCEL))
        node->interrupted = event->time;
    node->stalled = event->loss == NODE_UNWATCHED && event->quiet > 0;
    if (node->stalled)
        node->due += WATCH_LOOK_SECONDS; /* for the others to stall too */
}

/* To suspend a job, Slurm stops its agents with the rest. */
static void excuse_suspension(struct core *core)
{
    if (core_awaits_nodes(core, false))
        return;
    for (long n = 0; n < core->step.node_count; n++)
        if (core->nodes[n].stalled)
            core->nodes[n].due = 0;
}

static struct tally count(struct core *core, double now)
{
    struct tally tally = {0};
    for (long n = 0; n < core->step.node_count; n++) {
        const struct core_node *node = &core->nodes[n];
        const struct node_status *status = &node->status;
        tally.unheard |= node->state == NODE_UNHEARD && now < core->started + ARRIVAL_SECONDS;
        tally.never_heard |= node->state == NODE_UNHEARD;
        tally.unwatched |= node->state == NODE_UNWATCHED;
        tally.silent |= node->state == NODE_SILENT;
        tally.ended += status->ended;
        tally.failed += status->failed;
        if (status->first.status == core->first.status)
            tally.alike += status->alike;
        if (node->state != NODE_HEARD)
            continue;
        tally.running += status->running;
        if (status->answered)
            tally.confirmed += status->running;
        tally.uses_gpus |= status->uses_gpus;
        /* Nodes resume, and tell of it, at different moments. */
        tally.moving |= status->moving && now - node->moving_since >= 2 * WATCH_LOOK_SECONDS + 1;
    }
    core->failed = tally.failed;
    return tally;
}

static bool is_kill(int status)
{
    return failure_exit_status(status) == 128 + SIGKILL;
}

/* The kernel's SIGKILL, when memory runs out, may hit several ranks; but hardly all. A cancel may
 * kill some agents before they can tell. */
static bool is_cancellation(const struct core *core, const struct tally *tally)
{
    bool all = tally->alike >= core->step.task_count;
    bool all_known = tally->running == 0 && tally->alike == tally->ended;
    int number = failure_exit_status(core->first.status) - 128;
    if (number == SIGUSR1 || number == SIGUSR2)
        return tally->alike > 1;
    if (failure_is_interrupt(core->first.status))
        return all || tally->alike > 1;
    /* With restarts the agents get the step's signals, so they would not have lived to tell. */
    return number == SIGKILL && (all || all_known) && !core->settings.restarts;
}

/* Whether it has had time to turn out a cancel, or not the first. */
static bool has_settled(const struct core *core, const struct tally *tally, double now)
{
    if (!is_kill(core->first.status) || core->settings.restarts)
        return now >= core->noticed + SETTLE_SECONDS;
    /* When Slurm gives a node up, it kills the tasks on all others. So until a task is known to
     * have outlived the SIGKILL, or the silent nodes are lost, nobody has failed. */
    bool may_be_cancel = tally->alike == tally->ended && tally->running > 0 && !tally->confirmed;
    return now >= core->noticed + SETTLE_KILL_SECONDS && !may_be_cancel;
}

static unsigned judge_failure(struct core *core, const struct tally *tally, double now, bool over)
{
    if (core->first.rank < 0)
        return 0;
    bool ended = over || (tally->running == 0 && !tally->unheard && !tally->unwatched);
    bool settled = has_settled(core, tally, now);
    if (!(core->done & ENDING) && WIFEXITED(core->first.status))
        core->unanimous = tally->alike >= core->step.task_count;

    unsigned actions = ACTION_ASK;
    if (!(core->done & ACTION_NAME_FAILURE) && (ended || settled)) {
        core->cancelled = is_cancellation(core, tally);
        actions |= ACTION_NAME_FAILURE;
    }
    /* A rank of ddp-run's has its grace from ddp-run, whose own end then counts as the failure. */
    double worked = core->progress.worked - core->first.time;
    core->grace = fmax(core->settings.grace,
                       fmin(worked + GRACE_PAUSE_SECONDS, core->settings.longest_grace));
    bool grace_is_over = settled && tally->failed > 0 && now >= core->first.time + core->grace;
    if (ended || grace_is_over)
        actions |= ACTION_SUM_UP;
    if (grace_is_over && !(core->done & ACTION_SUM_UP))
        core->expired = !ended;
    /* Also if all seem to have ended, as srun may be waiting for a node that is not heard. */
    if (grace_is_over && core->settings.ends_step && !over)
        core->terminate_time = fmin(core->terminate_time, ended ? now + SETTLE_SECONDS : now);
    return actions;
}

static void name_lost_nodes(struct core *core, enum node_state state, double now)
{
    bool due = false;
    for (long n = 0; n < core->step.node_count; n++)
        due |= core->nodes[n].state == state && core->nodes[n].due && core->nodes[n].due <= now;
    if (!due)
        return;
    struct strlist names = {0};
    for (long n = 0; n < core->step.node_count; n++) {
        struct core_node *node = &core->nodes[n];
        if (node->state == state && node->due && node->due <= now + SETTLE_SECONDS) {
            strlist_add(&names, node->status.name);
            node->due = 0;
        }
    }

    struct findings found = {0};
    char *list = hostlist_compress(&names);
    if (state == NODE_SILENT) {
        findings_raise(&found, FINDING_SILENT_NODE,
                       "%s %s been silent for %.0f s: down, or cut off from %s", list,
                       names.count > 1 ? "have" : "has", core->settings.fence.silence,
                       core->settings.host);
    } else {
        findings_raise(&found, FINDING_LOST_WATCHER,
                       "the agent on %s has been silent for %.0f s, so the tasks there are no "
                       "longer watched",
                       list, core->settings.fence.silence);
    }
    found.items[0]->nodes = names;
    accept_findings(core, &found);
    free(list);
}

static void compare_nodes(struct core *core, const struct tally *tally)
{
    for (long n = 0; n < core->step.node_count; n++) {
        struct node_status *status = &core->nodes[n].status;
        if (core->nodes[n].state != NODE_HEARD)
            continue;
        if (tally->moving && status->stalls.count)
            accept_findings(core, &status->stalls);
        /* The GPU of a task that has ended is idle for a good reason. */
        if (tally->uses_gpus && !tally->ended && !core->told_of_idle_gpus &&
            status->idle_gpus.count) {
            core->told_of_idle_gpus = true;
            accept_findings(core, &status->idle_gpus);
        }
    }
}

static bool is_sure_to_hang(const struct finding *finding)
{
    return finding->severity == SEVERITY_REFUSAL &&
           (finding_is(finding, FINDING_SAME_NODE_RANK) ||
            finding_is(finding, FINDING_BAD_RENDEZVOUS) ||
            finding_is(finding, FINDING_LAUNCHER_PER_TASK));
}

static void judge_launchers(struct core *core, double now)
{
    if (!core->has_new_launchers || !core->step.judges_launchers || core->refused ||
        core->first.rank >= 0)
        return;
    struct findings found = {0};
    core->has_new_launchers = false;
    launchers_judge(core, &found);
    bool may_refuse = core->settings.refuses && !core->step.launch.only_layout;
    for (size_t i = 0; i < found.count; i++)
        core->refused |= may_refuse && is_sure_to_hang(found.items[i]);
    if (!core->refused) {
        accept_findings(core, &found);
        return;
    }
    findings_move(&core->findings, &found);
    core->terminate_time = now;
    core->kill_time = now + REFUSED_KILL_SECONDS;
}

/* Slurm's cancel also makes srun stop waiting for a dead node, which reports no task's end. */
static unsigned end_through_slurm(struct core *core, const struct tally *tally, double now)
{
    if (now < core->terminate_time)
        return 0;
    bool only_dead_left = tally->silent && tally->running == 0 && !tally->unwatched;
    core->kill_time = fmin(core->kill_time, only_dead_left ? now : now + core->settings.kill_wait);
    return now >= core->kill_time ? BY_SLURM : ACTION_SLURM_TERMINATE;
}

/* Returns whether a silent node may yet come back. */
static bool await_silent_nodes(struct core *core, double now)
{
    bool awaits = false;
    for (long n = 0; n < core->step.node_count; n++) {
        const struct core_node *node = &core->nodes[n];
        if (node->state == NODE_SILENT && now >= node->last_heard + core->settings.fence.end)
            give_up_on(core, node->status.name);
        else
            awaits |= node->state == NODE_SILENT;
    }
    return awaits;
}

/* The agents need no controller for this, and their signals are not mistaken for a cancel.
 * `awaits`: a silent node may yet come back. */
static unsigned end_for_restart(struct core *core, const struct tally *tally, bool awaits,
                                double now)
{
    unsigned actions = 0;
    if (now < core->terminate_time)
        return 0;
    if (!(core->done & ENDING)) {
        bool by_agents = core->nodes && !tally->unwatched && !tally->never_heard;
        actions |= by_agents ? ACTION_TERMINATE : ACTION_SLURM_TERMINATE;
        core->kill_time = fmin(core->kill_time, now + core->settings.kill_wait);
    }
    bool is_lost = tally->silent && !awaits;
    if (is_lost)
        core->kill_time = fmin(core->kill_time, now + core->settings.fence.kill_wait);
    if (now >= core->kill_time)
        actions |= ACTION_KILL;
    bool is_overdue = now >= core->kill_time + CANCEL_SECONDS;
    if (is_lost && (is_overdue || (tally->running == 0 && !tally->unwatched)))
        core->leave_time = fmin(core->leave_time, now + SETTLE_SECONDS); /* for their last output */
    return is_overdue && !tally->silent ? actions | ACTION_SLURM_CANCEL : actions;
}

static unsigned end_step(struct core *core, const struct tally *tally, double now)
{
    const struct core_settings *settings = &core->settings;
    bool awaits = settings->restarts && await_silent_nodes(core, now);
    unsigned actions = 0;
    if (!core->reason && core->dead.count && (settings->restarts || settings->ends_for_gpu))
        core->reason = REASON_DEAD;
    if (!core->reason && core->progress.hang)
        core->reason = REASON_HANG;
    if (core->reason && !(core->done & ENDING)) {
        actions |= ACTION_ANNOUNCE_END;
        core->terminate_time = now;
    }
    actions |= settings->restarts ? end_for_restart(core, tally, awaits, now)
                                  : end_through_slurm(core, tally, now);
    return now >= core->leave_time ? actions | ACTION_LEAVE : actions;
}

static unsigned decide(struct core *core, double now, bool over)
{
    struct tally tally = count(core, now);
    unsigned actions = judge_failure(core, &tally, now, over);
    /* A failed step may be about to end. */
    bool hurry = over || ((core->done | actions) & ACTION_NAME_FAILURE);
    name_lost_nodes(core, NODE_SILENT, hurry ? now + SETTLE_SECONDS : now);
    excuse_suspension(core);
    name_lost_nodes(core, NODE_UNWATCHED, now);
    compare_nodes(core, &tally);
    struct findings found = {0};
    bool asks = core->nodes && !(core->done & ENDING) && progress_advance(core, now, over, &found);
    accept_findings(core, &found);
    if (!over) {
        judge_launchers(core, now);
        actions |= end_step(core, &tally, now);
    }
    actions &= ~core->done;
    core->done |= actions;
    return asks ? actions | ACTION_QUESTION : actions;
}

unsigned core_advance(struct core *core, const struct event *event)
{
    switch (event->kind) {
    case EVENT_ALARM:
        if (core->settings.ends_step)
            core->terminate_time =
                fmin(core->terminate_time, event->time + SECONDS(SUPERVISOR_AFTER_ALARM_MS));
        return 0;
    case EVENT_CHECK_FAILED:
        if (core->settings.recovers)
            core->leave_time = fmin(core->leave_time, event->time + FAILED_CHECK_SECONDS);
        return 0;
    case EVENT_NODE_STATUS:
        hear_node(core, event->status, event->time);
        return 0;
    case EVENT_NODE_LOST:
        lose_node(core, event);
        return 0;
    default:
        return decide(core, event->time, event->kind == EVENT_STEP_ENDED);
    }
}

/* Whether the signal or the kill that came to a node's tasks was a user's or Slurm's cancel. */
static bool is_cancelled_at(const struct core *core, const struct core_node *node, int status)
{
    if (!node->interrupted)
        return false;
    /* An agent that was only slow is killed too, after its tasks. Memory that runs out hides 137.
     */
    if (!node->status.signalled && status < 128 + SIGKILL && !is_kill(core->first.status))
        return false;
    bool failed_before = core->first.rank >= 0 && !core->first.signalled;
    return !failed_before || core->settings.slurm_wait < 0 ||
           node->interrupted < core->first.time + core->settings.slurm_wait - SETTLE_SECONDS;
}

void core_give_evidence(const struct core *core, int status, double now,
                        struct step_evidence *evidence)
{
    evidence->watched = core->nodes != NULL;
    evidence->cancelled = core->cancelled;
    evidence->ended_by_us = core->done & ACTION_ANNOUNCE_END ? core->reason : REASON_NONE;
    evidence->node = core->reason == REASON_HANG ? core->progress.hang_node : core->without;
    evidence->seconds = (core->first.rank >= 0 ? core->first.time : now) - core->started;
    if (core->first.rank >= 0 && !core->cancelled && !core->first.signalled) {
        evidence->status = failure_exit_status(core->first.status);
        evidence->node = core->first.node;
        evidence->unanimous = core->unanimous;
    }
    for (long n = 0; evidence->watched && n < core->step.node_count; n++) {
        const struct core_node *node = &core->nodes[n];
        evidence->cancelled |= is_cancelled_at(core, node, status);
        if (node->state != NODE_SILENT)
            continue;
        strlist_add(&evidence->silent, node->status.name);
        evidence->fence_seconds =
            fmax(evidence->fence_seconds, node->last_heard + core->settings.fence.passed - now);
    }
    for (size_t i = 0; i < core->findings.count; i++)
        if (core->findings.items[i]->exclude.count)
            findings_append(&evidence->hardware, core->findings.items[i]);
}
