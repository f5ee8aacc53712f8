/* senses.c - what a watcher looks at from time to time. */
#include "agent/watch/senses.h"

#include <math.h>

#define FIRST_LOOK_SECONDS 0.5 /* the pauses then double, up to WATCH_LOOK_SECONDS */
#define LISTING_SECONDS 60     /* at most, between searches for all threads' children */
#define WASTE_LASTS_SECONDS 30 /* ranks do not come to their GPUs all at once */

void senses_open(struct senses *senses, const struct node *node)
{
    *senses =
        (struct senses){node, must_calloc(node->task_count, sizeof(*senses->views)),
                        .observer.node = node, .next_look = node->started + FIRST_LOOK_SECONDS};
    for (size_t id = 0; id < node->task_count; id++)
        senses->views[id].rank = node->tasks[id].rank;
    hardware_open(&senses->hardware, node);
}

/* A program starts most of its processes early, so they are sought more often then. */
static void look_at_tasks(struct senses *senses, const struct endings *endings, double now)
{
    const struct node *node = senses->node;
    bool list = now >= senses->next_listing;
    if (list)
        senses->next_listing = now + fmin(now - node->started, LISTING_SECONDS);
    for (size_t id = 0; id < node->task_count; id++) {
        struct task_view *view = &senses->views[id];
        if (endings->ends[id].time)
            proc_list_clear(&view->processes);
        else if (list)
            proc_list_tree(&view->processes, node->tasks[id].pid);
        else
            proc_list_refresh(&view->processes);
        if (!list)
            proc_list_extend(&view->processes);
        halts_follow(view, now);
    }
}

static void guess(struct senses *senses, struct node_status *status)
{
    struct findings copy;
    if (senses->guessed)
        return;
    wire_copy(&findings_type, &senses->node->plan.guess, &copy);
    findings_move(&status->events, &copy);
    senses->guessed = true;
}

/* A short run cannot be measured, nor can a program that refuses the very layout. */
static bool ended_unmeasured(const struct senses *senses, double now,
                             const struct node_status *status)
{
    return status->running == 0 && !failure_is_interrupt(status->first.status) &&
           now < senses->node->started + WATCH_WASTE_SECONDS;
}

static void measure_waste(struct senses *senses, double now, struct node_status *status)
{
    const struct node *node = senses->node;
    const struct gpu_sample *sample = &senses->hardware.sample;
    struct waste waste = waste_measure(sample, senses->views, node->task_count);
    if (waste.kind == WASTE_UNKNOWN)
        guess(senses, status);
    senses->guessed |= waste.kind == WASTE_NONE && waste.used > 1; /* it was wrong */
    if (waste.kind != senses->waste)
        senses->waste_since = now;
    senses->waste = waste.kind;
    bool lasts = now >= senses->waste_since + WASTE_LASTS_SECONDS;
    status->uses_gpus = waste.used > 0 && lasts;
    findings_clear(&status->waste);
    if (lasts && now >= node->started + WATCH_WASTE_SECONDS)
        waste_describe(&waste, node, &status->waste);
}

static bool has_changed(struct senses *senses, const struct node_status *status)
{
    struct node_status standing = {.halts = status->halts,
                                   .waste = status->waste,
                                   .moving = status->moving,
                                   .uses_gpus = status->uses_gpus};
    json_t *json = wire_encode(&node_status_type, &standing);
    bool changed = !json_equal(json, senses->told);
    json_decref(senses->told);
    senses->told = json;
    return changed || status->events.count;
}

/* A failure may have its cause in the hardware, and the last task's end is the last chance. */
static void look_after_endings(struct senses *senses, double now, struct node_status *status)
{
    int endings = status->failed + (status->first.rank >= 0) + (status->running == 0);
    if (endings != senses->endings)
        hardware_look_again(&senses->hardware, now, status);
    senses->endings = endings;
}

bool senses_look(struct senses *senses, const struct endings *endings, double now,
                 struct node_status *status)
{
    bool due = now >= senses->next_look;
    if (due) {
        senses->next_look = now + fmin(now - senses->node->started, WATCH_LOOK_SECONDS);
        look_at_tasks(senses, endings, now);
        findings_clear(&status->halts);
        status->moving = halts_describe(senses->views, senses->node, now, &status->halts);
    }
    if (due && now >= senses->node->started + WATCH_LOOK_SECONDS / 2.0)
        hardware_look(&senses->hardware, now, status);
    bool observed = observer_look(&senses->observer, due ? senses->views : NULL, status);
    look_after_endings(senses, now, status);
    bool periodic = !senses->hardware.samples_due;
    bool sampled = hardware_take_sample(&senses->hardware, now, status);
    if (sampled && periodic)
        measure_waste(senses, now, status);
    if (ended_unmeasured(senses, now, status))
        guess(senses, status);
    bool may_differ = due || sampled || status->events.count;
    return (may_differ && has_changed(senses, status)) || observed;
}

bool senses_are_busy(const struct senses *senses)
{
    return senses->hardware.samples_due > 0;
}

void senses_wake(const struct senses *senses, struct hub *hub)
{
    if (senses_are_busy(senses))
        hub_wake_on(hub, gpu_sampler_fd(senses->hardware.sampler));
}

void senses_close(struct senses *senses)
{
    gpu_sampler_stop(senses->hardware.sampler);
    senses->hardware.sampler = NULL;
}
