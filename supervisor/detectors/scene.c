/* scene.c - what the detectors share. */
#include "supervisor/detectors/scene.h"

#include "supervisor/detectors/comms.h"

#include <math.h>
#include <stdlib.h>

void scene_add(struct scene *scene, const char *name, const struct node_sight *sight)
{
    scene->stacks |= scene->node_count == 0;
    scene->nodes = must_grow(scene->nodes, scene->node_count, sizeof(*scene->nodes));
    scene->nodes[scene->node_count++] = (struct scene_node){name, sight};
    for (size_t i = 0; i < sight->rank_count; i++) {
        const struct seen_rank *rank = &sight->ranks[i];
        group_add(&scene->all, (struct placed_rank){rank, name});
        if (rank->state != PROC_GONE)
            group_add(&scene->live, (struct placed_rank){rank, name});
        if (rank->state == PROC_ALIVE && !*rank_stack_text(rank))
            scene->stacks = false;
    }
}

void scene_clear(struct scene *scene)
{
    free(scene->nodes);
    free(scene->all.items);
    free(scene->live.items);
    *scene = (struct scene){0};
}

double scene_still(const struct scene *scene)
{
    const struct rank_group *ranks = scene->after_failure ? &scene->all : &scene->live;
    double least = HUGE_VAL;
    for (size_t i = 0; i < ranks->count; i++)
        if (ranks->items[i].seen->comm_count > 0)
            least = fmin(least, ranks->items[i].seen->still);
    return least;
}

double scene_idle(const struct scene *scene)
{
    struct waits waits = waits_find(scene);
    double least = HUGE_VAL;
    for (size_t i = 0; i < scene->all.count; i++) {
        const struct seen_rank *rank = scene->all.items[i].seen;
        if (rank->state == PROC_GONE)
            continue;
        bool spins = waits.ranks[i].waits && rank->activity != ACTIVITY_WRITING;
        least = fmin(least, spins ? rank->still : rank->idle);
    }
    free(waits.ranks);
    return least;
}

bool rank_waits(const struct seen_rank *rank)
{
    static const char *const own_waits[] = {"nanosleep", "pipe", "do_wait", "pause", "sig", "tty"};
    if (rank->blocked <= 0 || rank->state > PROC_ALIVE)
        return false;
    if (rank->activity == ACTIVITY_SPINNING || (rank->stack.steady && rank->stack.in_collective))
        return true;
    /* Newer kernels name the wait for a lock futex_do_wait, which is no wait for a child. */
    for (size_t i = 0; i < COUNT_OF(own_waits) && !strstr(rank->wchan, "futex"); i++)
        if (strstr(rank->wchan, own_waits[i]))
            return false;
    return rank->connected;
}

void suspicion_complete(struct suspicion *suspicion)
{
    double idle = HUGE_VAL;
    bool is_held = suspicion->ranks.count > 0;
    for (size_t i = 0; i < suspicion->ranks.count; i++) {
        const struct placed_rank *rank = &suspicion->ranks.items[i];
        if (rank->seen->state != PROC_GONE)
            idle = fmin(idle, rank->seen->idle);
        is_held &= rank->seen->state == PROC_STOPPED || rank->seen->state == PROC_TRACED;
        /* A node's ranks come together. */
        if (*rank->node && (i == 0 || rank->node != rank[-1].node))
            strlist_add(&suspicion->nodes, rank->node);
    }
    suspicion->due =
        fmin(WAIT_FOR_IDLE - fmin(idle, suspicion->seconds), WAIT_FOR_BUSY - suspicion->seconds);
    /* The one has a finding of its own, and the other is meant. */
    if (is_held)
        suspicion->due = HUGE_VAL;
}

void suspicion_clear(struct suspicion *suspicion)
{
    free(suspicion->message);
    free(suspicion->ranks.items);
    strlist_clear(&suspicion->nodes);
    *suspicion = (struct suspicion){0};
}
