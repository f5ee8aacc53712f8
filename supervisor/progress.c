/* progress.c - when the supervisor asks the nodes what their ranks do, and what it makes of that.
 */
#include "supervisor/progress.h"

#include "supervisor/core.h"
#include "supervisor/detectors/scene.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>

#define NODES_PER_SECOND 80 /* whose answers it takes in, on average */
#define ANSWER_SECONDS 10
#define HURRIED_SECONDS 2 /* for the answers after a failure */
#define CLOSER_SECONDS 30 /* into a stall */
#define CLOSER_LEAD 5     /* before a finding is due, so that it has the stacks */
#define VICTIM_SECONDS 3  /* a rank that failed had waited at least so long */
#define SHORTEST_PAUSE 0.5
#define ANSWER_DELAY 0.1 /* until the first node has looked */

struct pulses {
    bool collectives, stalls, unanswered;
};

static struct pulses take_pulses(const struct core *core)
{
    struct pulses pulses = {0};
    for (const struct core_node *node = core->nodes; node < core->nodes + core->step.node_count;
         node++) {
        if (node->state != NODE_HEARD || node->status.running == 0)
            continue;
        pulses.collectives |= node->status.pulse == PULSE_COLLECTIVES;
        pulses.stalls |= node->status.pulse == PULSE_STALLS;
        pulses.unanswered |= node->sight.question != core->progress.question.number;
    }
    return pulses;
}

struct answers {
    struct scene scene;
    bool moving;    /* a node has left its ranks out, as they enqueue collectives */
    bool looking;   /* one is still reading stacks */
    bool unwatched; /* one's agent is gone, and its ranks may well be at work */
};

static struct answers gather(const struct core *core)
{
    struct answers answers = {0};
    for (const struct core_node *node = core->nodes; node < core->nodes + core->step.node_count;
         node++) {
        const struct node_sight *sight = &node->sight;
        bool has_ended = node->state != NODE_UNHEARD && node->status.running == 0;
        bool is_fresh =
            node->state == NODE_HEARD && sight->question == core->progress.question.number;
        if (has_ended || is_fresh)
            scene_add(&answers.scene, node->status.name, sight);
        answers.scene.partial |= !has_ended && !is_fresh;
        answers.scene.holds_gpus |= is_fresh && node->status.gpus > 0;
        answers.moving |= !has_ended && is_fresh && sight->rank_count == 0;
        answers.looking |= is_fresh && sight->looking;
        answers.unwatched |=
            !has_ended && !is_fresh && node->state != NODE_SILENT && node->state != NODE_UNHEARD;
    }
    return answers;
}

/* True the first time for those words, which it frees. */
static bool is_news(struct progress *progress, char *words)
{
    bool is_new = !strlist_has(&progress->told, words);
    if (is_new)
        strlist_add(&progress->told, words);
    free(words);
    return is_new;
}

static void tell(struct core *core, const struct suspicion *suspicion, const char *when,
                 struct findings *found)
{
    bool is_proof = suspicion->id == FINDING_COLLECTIVE_MISMATCH;
    char *ranks = group_ranks(&suspicion->ranks), *nodes = strlist_join(&suspicion->nodes, ",");
    if (is_news(&core->progress, must_format("%d %s %s", is_proof, ranks, nodes))) {
        struct finding *finding =
            is_proof ? findings_raise(found, FINDING_COLLECTIVE_MISMATCH, "collective mismatch: %s",
                                      suspicion->message)
                     : findings_raise(found, FINDING_HANG, "hang %s: %s", when, suspicion->message);
        strlist_add_all(&finding->nodes, &suspicion->nodes);
        if (!is_proof && (core->settings.hang > 0 || core->first.rank >= 0)) {
            free(finding->cure); /* the step ends by itself */
            finding->cure = NULL;
        }
    }
    free(ranks);
    free(nodes);
}

static void judge_speed(struct core *core, struct findings *found)
{
    struct slow_watch *slow = &core->progress.slow;
    size_t count = (size_t)core->step.node_count;
    struct timed_node *nodes = must_calloc(count, sizeof(*nodes));
    for (size_t n = 0; n < count; n++) {
        const struct core_node *node = &core->nodes[n];
        nodes[n] = (struct timed_node){node->status.name, &node->sight.arrivals, node->offset};
    }
    if (slow_watch_add(slow, nodes, count) &&
        is_news(&core->progress, must_format("slow %ld", slow->rank))) {
        struct finding *finding = findings_raise(
            found, FINDING_SLOW_RANK,
            "slow rank: rank %ld on %s keeps coming last, and the others wait for it %.0f%% of the "
            "time",
            slow->rank, slow->node, 100 * slow->lateness / slow->seconds);
        if (*core->settings.job)
            finding_complete_cure(
                finding, "; to give its place to a spare, run ddp-doctor restart %s --without %s",
                core->settings.job, slow->node);
        else
            finding_complete_cure(finding, "%s", "");
        strlist_add(&finding->nodes, slow->node);
    }
    free(nodes);
}

static void note_suspect(struct suspect *suspect, const struct suspicion *suspicion, double now)
{
    if (suspicion->ranks.count != 1 || suspicion->seconds < VICTIM_SECONDS)
        return;
    free(suspect->message);
    *suspect = (struct suspect){must_strdup(suspicion->message),
                                suspicion->ranks.items[0].seen->rank, now - suspicion->seconds};
}

/* Victims that take long to exit no longer look like ranks that wait. The suspect of an earlier
 * look still counts, if it has been idle ever since. */
static void recall_suspect(const struct suspect *suspect, const struct scene *scene, double now,
                           struct suspicion *out)
{
    for (size_t i = 0; suspect->message && i < scene->live.count; i++) {
        const struct seen_rank *rank = scene->live.items[i].seen;
        if (rank->rank != suspect->rank || rank->idle < now - suspect->since - WATCH_LOOK_SECONDS ||
            rank->idle < VICTIM_SECONDS)
            continue;
        suspicion_clear(out);
        *out = (struct suspicion){FINDING_HANG, .message = must_strdup(suspect->message),
                                  .seconds = rank->idle};
        group_add(&out->ranks, scene->live.items[i]);
        suspicion_complete(out);
    }
}

/* A rank that fails after a long wait has run into a timeout of its own, and is only a victim. */
static void judge_failure(struct core *core, struct scene *scene, double now,
                          struct findings *found)
{
    scene->after_failure = true;
    struct suspicion suspicion = scene_judge(scene);
    scene->after_failure = false;
    if (suspicion.ranks.count == 0 && suspicion.id != FINDING_COLLECTIVE_MISMATCH)
        recall_suspect(&core->progress.suspect, scene, now, &suspicion);
    bool had_stalled = suspicion.ranks.count > 0 && suspicion.seconds >= VICTIM_SECONDS &&
                       core->first.status != SIGKILL;
    for (size_t i = 0; i < suspicion.ranks.count; i++) {
        const struct seen_rank *rank = suspicion.ranks.items[i].seen;
        if (rank->state == PROC_GONE && core->step.ranks && rank->rank == core->first.rank)
            had_stalled = false;
        if (rank->state == PROC_GONE && rank->idle < VICTIM_SECONDS && !core->step.ranks)
            had_stalled = false;
    }
    if (suspicion.message && (had_stalled || suspicion.id == FINDING_COLLECTIVE_MISMATCH))
        tell(core, &suspicion, "before the failure", found);
    suspicion_clear(&suspicion);
}

/* Seconds until the user's limit ends the step. A rank that writes may be saving. */
static double time_left(const struct core *core, const struct suspicion *suspicion)
{
    double limit = core->settings.hang > 0 ? core->settings.hang : HUGE_VAL;
    for (size_t i = 0; i < suspicion->ranks.count; i++)
        if (suspicion->ranks.items[i].seen->activity == ACTIVITY_WRITING &&
            suspicion->ranks.items[i].seen->state != PROC_GONE)
            limit = fmax(limit, WAIT_FOR_BUSY);
    return limit - (suspicion->seconds - suspicion->unsure);
}

/* Returns the seconds until the next question is needed. */
static double plan_closer_look(struct core *core, double stalled, double due, double now)
{
    struct progress *progress = &core->progress;
    double hang = core->settings.hang;
    double first = hang > 0 ? fmin(hang / 2, CLOSER_SECONDS) : CLOSER_SECONDS;
    progress->stalled = stalled;
    double until = due - CLOSER_LEAD;
    if (progress->closer_time <= now - stalled)
        until = stalled > 0 ? first - stalled : HUGE_VAL;
    else if (now + due < progress->closer_time + CLOSER_SECONDS)
        until = HUGE_VAL;
    progress->question.closer = until <= 0;
    return fmin(until, due);
}

/* Returns the seconds until the next question is needed. */
static double judge_stall(struct core *core, const struct answers *answers, double now,
                          struct findings *found)
{
    struct progress *progress = &core->progress;
    struct suspicion suspicion = scene_judge(&answers->scene);
    if (!suspicion.message) {
        /* The stacks may show what the processes alone do not. */
        double blocked = 0;
        for (size_t i = 0; i < answers->scene.live.count; i++)
            if (rank_waits(answers->scene.live.items[i].seen))
                blocked = fmax(blocked, answers->scene.live.items[i].seen->blocked);
        double still = scene_still(&answers->scene);
        return plan_closer_look(core, isfinite(still) ? still : blocked, HUGE_VAL, now);
    }

    note_suspect(&progress->suspect, &suspicion, now);
    double left = answers->unwatched ? HUGE_VAL : time_left(core, &suspicion);
    double due = fmin(suspicion.due, left);
    bool is_proof = suspicion.id == FINDING_COLLECTIVE_MISMATCH;
    bool has_looked = progress->closer_time > now - suspicion.seconds && !answers->looking;
    if (due <= 0 && (has_looked || is_proof)) {
        char *when = must_format("for %.0f s", suspicion.seconds);
        tell(core, &suspicion, when, found);
        if (left <= 0 && !progress->hang) {
            progress->hang = must_strdup(suspicion.message);
            progress->hang_node =
                must_strdup(suspicion.nodes.count == 1 ? suspicion.nodes.items[0] : "");
        }
        due = left;
        free(when);
    }
    double pause = plan_closer_look(core, suspicion.seconds, due, now);
    suspicion_clear(&suspicion);
    return pause;
}

/* A long stall is asked about less and less often. */
static double usual_pause(const struct core *core)
{
    double pause = fmax(watch_look_seconds(core->settings.hang),
                        (double)core->step.node_count / NODES_PER_SECOND);
    return core->first.rank >= 0 ? pause : fmax(pause, core->progress.stalled / 8);
}

static void judge(struct core *core, double now, bool over, struct findings *found)
{
    struct progress *progress = &core->progress;
    struct answers answers = gather(core);
    double pause = HUGE_VAL;
    bool has_failed = core->first.rank >= 0;
    progress->question.closer = false;
    if (has_failed)
        progress->worked =
            fmax(progress->worked, answers.moving ? now : now - scene_idle(&answers.scene));
    if (has_failed && (progress->after_failure || over) && !progress->has_judged_failure) {
        progress->has_judged_failure = true;
        if (!core->first.signalled && !failure_is_interrupt(core->first.status))
            judge_failure(core, &answers.scene, now, found);
    }
    /* After a failure, the grace takes over. */
    if (answers.moving)
        progress->stalled = 0;
    else if (!(has_failed && core->settings.ends_step))
        pause = judge_stall(core, &answers, now, found);

    bool had_differed = progress->slow.differs;
    if (!answers.scene.partial && !has_failed && !over)
        judge_speed(core, found);
    progress->question.ranks = progress->slow.differs && !had_differed;
    if (progress->question.ranks)
        pause = 0;
    /* The answers tell how things stood when it asked, and many take a while to come in. */
    pause -= fmax(now - progress->asked - ANSWER_DELAY, 0);
    progress->next = now + fmax(fmin(pause, usual_pause(core)), SHORTEST_PAUSE);
    scene_clear(&answers.scene);
}

bool progress_advance(struct core *core, double now, bool over, struct findings *found)
{
    struct progress *progress = &core->progress;
    struct pulses pulses = take_pulses(core);
    bool has_failed = core->first.rank >= 0;
    double patience = has_failed ? HURRIED_SECONDS : ANSWER_SECONDS;
    if (progress->is_open && pulses.unanswered && now < progress->asked + patience && !over)
        return false;
    if (progress->is_open || over)
        judge(core, now, over, found);
    progress->is_open = false;

    bool stalls = pulses.stalls && !pulses.collectives;
    if (stalls && !progress->stalls)
        progress->next = fmin(progress->next, progress->asked + usual_pause(core) / 4);
    progress->stalls = stalls;
    bool is_due = now >= progress->next || (has_failed && !progress->after_failure);
    if (over || !is_due || !(pulses.stalls || pulses.collectives || has_failed))
        return false;

    progress->question.number++;
    progress->question.ranks |= has_failed;
    progress->after_failure = has_failed;
    progress->is_open = true;
    progress->asked = now;
    if (progress->question.closer)
        progress->closer_time = now;
    return true;
}

void progress_clear(struct progress *progress)
{
    strlist_clear(&progress->told);
    free(progress->hang);
    free(progress->hang_node);
    free(progress->suspect.message);
}
