/* senses.c - what a watcher looks at from time to time. */
#include "agent/watch/senses.h"

#include <math.h>

#define LISTING_SECONDS 60     /* at most, between searches for the tasks' children */
#define WASTE_LASTS_SECONDS 30 /* ranks do not come to their GPUs all at once */

void senses_open(struct senses *senses, const struct node *node)
{
    *senses = (struct senses){node, must_calloc(node->orders.task_count, sizeof(*senses->views)),
                              .next_look = node->started + WATCH_LOOK_SECONDS};
    for (size_t id = 0; id < node->orders.task_count; id++)
        senses->views[id].rank = node->orders.tasks[id].rank;
    hardware_open(&senses->hardware, node);
}

/* A program starts most of its processes early, so they are sought more often then. */
static void look_at_tasks(struct senses *senses, const struct tasks *tasks, double now)
{
    const struct node *node = senses->node;
    bool list = now >= senses->next_listing;
    if (list)
        senses->next_listing = now + fmin(now - node->started, LISTING_SECONDS);
    for (size_t id = 0; id < node->orders.task_count; id++) {
        struct task_view *view = &senses->views[id];
        if (tasks->ends[id].ended)
            proc_list_clear(&view->processes);
        else if (list)
            proc_list_tree(&view->processes, node->orders.tasks[id].pid);
        else
            proc_list_refresh(&view->processes);
        halts_follow(view, now);
    }
}

static void guess(struct senses *senses, struct news *news)
{
    struct findings copy;
    if (senses->guessed)
        return;
    wire_copy(&findings_type, &senses->node->orders.plan.guess, &copy);
    findings_move(&news->events, &copy);
    senses->guessed = true;
}

/* A short run cannot be measured, nor can a program that refuses the very layout. */
static bool ended_unmeasured(const struct senses *senses, double now, const struct news *news)
{
    return news->running == 0 && !failure_is_interrupt(news->first.status) &&
           now < senses->node->started + WATCH_WASTE_SECONDS;
}

static void measure_waste(struct senses *senses, double now, struct news *news)
{
    const struct node *node = senses->node;
    const struct gpu_sample *sample = &senses->hardware.sample;
    struct waste waste = waste_measure(sample, senses->views, node->orders.task_count);
    if (waste.kind == WASTE_UNKNOWN)
        guess(senses, news);
    senses->guessed |= waste.kind == WASTE_NONE && waste.used > 1; /* it was wrong */
    if (waste.kind != senses->waste)
        senses->waste_since = now;
    senses->waste = waste.kind;
    bool lasts = now >= senses->waste_since + WASTE_LASTS_SECONDS;
    news->uses_gpus = waste.used > 0 && lasts;
    findings_clear(&news->waste);
    if (lasts && now >= node->started + WATCH_WASTE_SECONDS)
        waste_describe(&waste, node, &news->waste);
}

static bool has_changed(struct senses *senses, const struct news *news)
{
    struct news standing = {.halts = news->halts,
                            .waste = news->waste,
                            .moving = news->moving,
                            .looking = news->looking,
                            .uses_gpus = news->uses_gpus};
    json_t *json = wire_encode(&news_type, &standing);
    bool changed = !json_equal(json, senses->told);
    json_decref(senses->told);
    senses->told = json;
    return changed || news->events.count;
}

/* A failure may have its cause in the hardware, and the last task's end is the last chance. */
static void look_after_endings(struct senses *senses, double now, struct news *news)
{
    int endings = news->failed + (news->first.rank >= 0) + (news->running == 0);
    if (endings != senses->endings)
        hardware_look_again(&senses->hardware, now, news);
    senses->endings = endings;
}

bool senses_look(struct senses *senses, const struct tasks *tasks, double now, struct news *news)
{
    bool due = now >= senses->next_look;
    if (due) {
        senses->next_look = now + WATCH_LOOK_SECONDS;
        look_at_tasks(senses, tasks, now);
        findings_clear(&news->halts);
        news->moving = halts_describe(senses->views, senses->node, now, &news->halts);
        hardware_look(&senses->hardware, now, news);
    }
    look_after_endings(senses, now, news);
    bool was_looking = news->looking, periodic = !senses->hardware.samples_due;
    bool sampled = hardware_take_sample(&senses->hardware, now, news);
    news->looking = senses->hardware.samples_due > 0;
    if (sampled && periodic)
        measure_waste(senses, now, news);
    if (ended_unmeasured(senses, now, news))
        guess(senses, news);
    bool may_differ = due || sampled || news->looking != was_looking || news->events.count;
    return may_differ && has_changed(senses, news);
}

void senses_close(struct senses *senses)
{
    gpu_sampler_stop(senses->hardware.sampler);
}
