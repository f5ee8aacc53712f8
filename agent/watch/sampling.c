/* sampling.c - what an agent looks at from time to time. */
#include "agent/watch/sampling.h"

#include "common/base/clock.h"

#include <math.h>

#define FIRST_LOOK_SECONDS 0.5 /* the pauses then double, up to watch_look_seconds() */
#define FRESH_SECONDS 1        /* an answer rests on a look that is no older */
#define CLOSER_SECONDS 8
#define LISTING_SECONDS 60    /* at most, between searches for all threads' children */
#define IDLE_LASTS_SECONDS 30 /* ranks do not come to their GPUs all at once */

void sampling_open(struct sampling *sampling, const struct node *node)
{
    *sampling =
        (struct sampling){node, must_calloc(node->task_count, sizeof(*sampling->views)),
                          .observer.node = node, .next_look = node->started + FIRST_LOOK_SECONDS};
    for (size_t id = 0; id < node->task_count; id++)
        sampling->views[id].rank = node->tasks[id].rank;
    hardware_open(&sampling->hardware, node);
}

/* A program starts most of its processes early, so they are sought more often then. */
static void look_at_tasks(struct sampling *sampling, const struct endings *endings, double now,
                          struct node_status *status)
{
    const struct node *node = sampling->node;
    bool list = now >= sampling->next_listing;
    if (list)
        sampling->next_listing = now + fmin(now - node->started, LISTING_SECONDS);
    for (size_t id = 0; id < node->task_count; id++) {
        struct task_view *view = &sampling->views[id];
        if (endings->ends[id].time)
            proc_list_clear(&view->processes);
        else if (list)
            proc_list_tree(&view->processes, node->tasks[id].pid);
        else
            proc_list_refresh(&view->processes);
        if (!list)
            proc_list_extend(&view->processes);
        stalls_follow(view, now);
    }
    ranks_look(&sampling->ranks, sampling->views, node->task_count, &sampling->hardware.sample,
               now);
    status->pulse = sampling->ranks.pulse;
    findings_clear(&status->stalls);
    status->moving = stalls_describe(sampling->views, node, now, &status->stalls);
}

static void guess(struct sampling *sampling, struct node_status *status)
{
    struct findings copy;
    if (sampling->guessed)
        return;
    wire_copy(&findings_type, &sampling->node->plan.guess, &copy);
    findings_move(&status->events, &copy);
    sampling->guessed = true;
}

/* A short run cannot be measured, nor can a program that refuses the very layout. */
static bool ended_unmeasured(const struct sampling *sampling, double now,
                             const struct node_status *status)
{
    return status->running == 0 && !failure_is_interrupt(status->first.status) &&
           now < sampling->node->started + WATCH_IDLE_SECONDS;
}

static void measure_idle_gpus(struct sampling *sampling, double now, struct node_status *status)
{
    const struct node *node = sampling->node;
    const struct gpu_sample *sample = &sampling->hardware.sample;
    struct idle_gpus idle_gpus = idle_gpus_measure(sample, sampling->views, node->task_count);
    if (idle_gpus.kind == IDLE_UNKNOWN)
        guess(sampling, status);
    sampling->guessed |= idle_gpus.kind == IDLE_NONE && idle_gpus.used > 1; /* it was wrong */
    if (idle_gpus.kind != sampling->idle_gpus)
        sampling->idle_since = now;
    sampling->idle_gpus = idle_gpus.kind;
    bool lasts = now >= sampling->idle_since + IDLE_LASTS_SECONDS;
    status->uses_gpus = idle_gpus.used > 0 && lasts;
    findings_clear(&status->idle_gpus);
    if (lasts && now >= node->started + WATCH_IDLE_SECONDS)
        idle_gpus_describe(&idle_gpus, node, &status->idle_gpus);
}

static bool has_changed(struct sampling *sampling, const struct node_status *status)
{
    struct node_status standing = {.stalls = status->stalls,
                                   .idle_gpus = status->idle_gpus,
                                   .pulse = status->pulse,
                                   .moving = status->moving,
                                   .uses_gpus = status->uses_gpus};
    json_t *json = wire_encode(&node_status_type, &standing);
    bool changed = !json_equal(json, sampling->told);
    json_decref(sampling->told);
    sampling->told = json;
    return changed || status->events.count;
}

/* A failure may have its cause in the hardware, and the last task's end is the last chance. */
static void look_after_endings(struct sampling *sampling, double now, struct node_status *status)
{
    int endings = status->failed + (status->first.rank >= 0) + (status->running == 0);
    if (endings != sampling->endings)
        hardware_look_again(&sampling->hardware, now, status);
    sampling->endings = endings;
}

bool sampling_look(struct sampling *sampling, const struct endings *endings, double now,
                   struct node_status *status)
{
    bool due = now >= sampling->next_look;
    if (due) {
        double hang = (double)sampling->node->request.options.hang;
        sampling->next_look = now + fmin(now - sampling->node->started, watch_look_seconds(hang));
        look_at_tasks(sampling, endings, now, status);
    }
    if (due && now >= sampling->node->started + WATCH_LOOK_SECONDS / 2.0)
        hardware_look(&sampling->hardware, now, status);
    bool observed = observer_look(&sampling->observer, due ? sampling->views : NULL, status);
    look_after_endings(sampling, now, status);
    bool periodic = !sampling->hardware.samples_due;
    bool sampled = hardware_take_sample(&sampling->hardware, now, status);
    if (sampled && periodic)
        measure_idle_gpus(sampling, now, status);
    if (ended_unmeasured(sampling, now, status))
        guess(sampling, status);
    bool may_differ = due || sampled || status->events.count;
    return (may_differ && has_changed(sampling, status)) || observed;
}

void sampling_answer(struct sampling *sampling, const struct endings *endings,
                     const struct question *question, struct node_status *status)
{
    struct ranks *ranks = &sampling->ranks;
    struct node_sight *sight = &status->sight;
    wire_clear(&node_sight_type, sight);
    sight->question = question->number;
    bool describes = question->ranks || status->running == 0 ||
                     (ranks->pulse != PULSE_COLLECTIVES && !ranks_have_enqueued(ranks));
    if (!describes) {
        ranks_describe_arrivals(ranks, sight);
        return;
    }
    double now = clock_awake();
    if (status->ended || now >= ranks->looked + FRESH_SECONDS)
        look_at_tasks(sampling, endings, now, status);
    if (question->closer)
        closer_start(&sampling->closer, ranks, now + CLOSER_SECONDS);
    closer_collect(&sampling->closer, ranks);
    ranks_describe(ranks, sight);
    closer_describe(&sampling->closer, ranks, sight);
    if (status->running > 0)
        ranks_describe_arrivals(ranks, sight);
}

bool sampling_are_busy(const struct sampling *sampling)
{
    return sampling->hardware.samples_due > 0;
}

void sampling_wake(const struct sampling *sampling, struct hub *hub)
{
    if (sampling_are_busy(sampling))
        hub_wake_on(hub, gpu_sampler_fd(sampling->hardware.sampler));
}

void sampling_close(struct sampling *sampling)
{
    gpu_sampler_stop(sampling->hardware.sampler);
    sampling->hardware.sampler = NULL;
}
