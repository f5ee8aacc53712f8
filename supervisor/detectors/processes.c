/* processes.c - the detectors that need no tap. */
#include "supervisor/detectors/scene.h"

#include <math.h>
#include <stdlib.h>

static const struct scene_node *node_with(const struct scene *scene, const char *address)
{
    for (size_t i = 0; i < scene->node_count; i++)
        if (strlist_has(&scene->nodes[i].sight->addresses, address))
            return &scene->nodes[i];
    return NULL;
}

/* Seconds for which the step has stood still, as far as its waiting ranks show. */
static double longest_wait(const struct scene *scene, const struct rank_group *ranks)
{
    double longest = 0;
    for (size_t i = 0; i < ranks->count; i++)
        if (rank_waits(ranks->items[i].seen))
            longest = fmax(longest, ranks->items[i].seen->blocked);
    return fmin(longest, scene_still(scene));
}

bool detect_cut_link(const struct scene *scene, struct suspicion *out)
{
    for (size_t n = 0; n < scene->node_count; n++) {
        const struct scene_node *node = &scene->nodes[n];
        for (size_t i = 0; i < node->sight->unanswered.count; i++) {
            const struct scene_node *other = node_with(scene, node->sight->unanswered.items[i]);
            if (!other || other == node)
                continue;
            const char *peer = other->name;
            bool is_first = strverscmp(node->name, peer) < 0;
            strlist_add(&out->nodes, is_first ? node->name : peer);
            strlist_add(&out->nodes, is_first ? peer : node->name);
            out->id = FINDING_LINK_SILENT;
            out->message = must_format(
                "the link between %s and %s is cut: what the ranks on %s send there gets no answer",
                out->nodes.items[0], out->nodes.items[1], node->name);
            out->seconds = isfinite(scene_still(scene)) ? scene_still(scene)
                                                        : longest_wait(scene, &scene->live);
            out->due = WAIT_FOR_IDLE - out->seconds;
            return true;
        }
    }
    return false;
}

enum sign { SIGN_ENDED, SIGN_COLLECTIVE, SIGN_BLOCKED, SIGN_MAJORITY };

/* If more than half the ranks stand at one place, this is one of them (Boyer and Moore's vote). */
static const struct seen_rank *most_usual(const struct rank_group *ranks, bool stacks)
{
    const struct seen_rank *candidate = NULL;
    for (size_t i = 0, votes = 0; i < ranks->count; i++) {
        if (votes == 0)
            candidate = ranks->items[i].seen;
        votes = rank_same_place(candidate, ranks->items[i].seen, stacks) ? votes + 1 : votes - 1;
    }
    return candidate;
}

/* Parts the ranks into those that wait for others, by that sign, and the rest. A rank that wakes
 * every few seconds, as in a data loader, is blocked for much less time than they. */
static void part_by(const struct scene *scene, enum sign sign, struct rank_group *waiting,
                    struct rank_group *rest)
{
    const struct rank_group *ranks =
        scene->after_failure || sign == SIGN_ENDED ? &scene->all : &scene->live;
    const struct seen_rank *usual = most_usual(ranks, scene->stacks);
    double longest = longest_wait(scene, ranks);
    for (size_t i = 0; i < ranks->count; i++) {
        const struct seen_rank *rank = ranks->items[i].seen;
        bool waits = rank_waits(rank) && 2 * rank->blocked > longest;
        if (sign == SIGN_ENDED)
            waits &= rank->state != PROC_GONE;
        else if (sign == SIGN_COLLECTIVE)
            waits &= rank->stack.steady && rank->stack.in_collective;
        else if (sign == SIGN_MAJORITY)
            waits &= rank_same_place(rank, usual, scene->stacks);
        group_add(waits ? waiting : rest, ranks->items[i]);
    }
}

static bool are_alike(const struct rank_group *group, bool stacks)
{
    const struct seen_rank *first = group->items[0].seen;
    for (size_t i = 1; i < group->count; i++)
        if (!rank_same_place(first, group->items[i].seen, stacks) ||
            (first->idle > 0) != (group->items[i].seen->idle > 0))
            return false;
    return true;
}

/* The rest must not hold a rank that may be waiting too, in some other way. */
static bool is_convincing(const struct scene *scene, enum sign sign,
                          const struct rank_group *waiting, const struct rank_group *rest)
{
    if (waiting->count == 0 || rest->count == 0)
        return false;
    if (sign == SIGN_ENDED)
        return waiting->count == scene->live.count;
    if (!are_alike(rest, scene->stacks))
        return false;
    if (sign == SIGN_MAJORITY || rank_waits(rest->items[0].seen))
        return waiting->count > rest->count;
    return waiting->count >= rest->count ||
           (sign == SIGN_COLLECTIVE && rest->items[0].seen->idle > 0);
}

static bool detect_by(const struct scene *scene, enum sign sign, struct suspicion *out)
{
    struct rank_group waiting = {0}, rest = {0};
    part_by(scene, sign, &waiting, &rest);
    bool found = is_convincing(scene, sign, &waiting, &rest);
    if (found) {
        char *name = group_name(&rest), *doing = group_describe(&rest, scene->stacks);
        char *place = group_place(&waiting, scene->stacks);
        out->id = sign == SIGN_ENDED ? FINDING_TASK_ENDED : FINDING_RANK_ELSEWHERE;
        out->message = must_format("%s %s, while the other %zu %s%s", name, doing, waiting.count,
                                   group_verb(&waiting, "waits", "wait"), place);
        out->seconds = scene_still(scene);
        for (size_t i = 0; i < waiting.count; i++)
            out->seconds = fmin(out->seconds, waiting.items[i].seen->blocked);
        out->ranks = rest;
        suspicion_complete(out);
        free(name);
        free(doing);
        free(place);
    } else {
        free(rest.items);
    }
    free(waiting.items);
    return found;
}

bool detect_ended(const struct scene *scene, struct suspicion *out)
{
    return !scene->after_failure && detect_by(scene, SIGN_ENDED, out);
}

/* Where in the kernel a rank sleeps says too little to set it against a majority. */
bool detect_elsewhere(const struct scene *scene, struct suspicion *out)
{
    return detect_by(scene, SIGN_COLLECTIVE, out) || detect_by(scene, SIGN_BLOCKED, out) ||
           (scene->stacks && detect_by(scene, SIGN_MAJORITY, out));
}

static bool uses_nccl(const struct seen_rank *rank)
{
    for (size_t i = 0; i < rank->comm_count; i++)
        if (!rank->comms[i].closed && (rank->comms[i].count || rank->comms[i].peer_count))
            return true;
    return false;
}

/* Without a tap, a rank that wakes now and then may be making progress at little cost. */
bool detect_standstill(const struct scene *scene, struct suspicion *out)
{
    double idle = HUGE_VAL, seconds = HUGE_VAL;
    bool in_collectives = true, spinning = true;
    for (size_t i = 0; i < scene->live.count; i++) {
        const struct seen_rank *rank = scene->live.items[i].seen;
        idle = fmin(idle, rank->idle);
        seconds = fmin(seconds, uses_nccl(rank) ? rank->idle : rank->blocked);
        in_collectives &= rank->blocked > 0 && rank->stack.steady && rank->stack.in_collective;
        spinning &= rank->activity == ACTIVITY_SPINNING && uses_nccl(rank);
    }
    if (scene->live.count == 0 || idle <= 0)
        return false;

    char *name = group_name(&scene->live), *place = group_place(&scene->live, scene->stacks);
    *out = (struct suspicion){FINDING_STANDSTILL, .seconds = idle, .unsure = idle - seconds,
                              .due = HUGE_VAL};
    if (in_collectives || spinning) {
        out->id = FINDING_ALL_RANKS_WAIT;
        out->message = must_format("all %zu ranks wait for a collective%s%s", scene->live.count,
                                   *place ? "," : "", place);
        out->due = (in_collectives ? WAIT_FOR_IDLE : WAIT_FOR_BUSY) - seconds;
    } else {
        out->message =
            must_format("%s %s idle%s%s", name, group_verb(&scene->live, "is", "are all"), place,
                        scene->holds_gpus ? ", and the step holds GPUs" : "");
        if (scene->holds_gpus)
            out->due = WAIT_FOR_NOBODY - idle;
    }
    /* The node that is not seen has a finding of its own. */
    if (scene->partial)
        out->due = HUGE_VAL;
    free(name);
    free(place);
    return true;
}
