/* laggards.c - follow the waits in NCCL to their root. */
#include "supervisor/detectors/comms.h"

#include <math.h>
#include <stdlib.h>

/* A new string. */
static char *describe_lack(const struct scene *scene, const struct lack *lack)
{
    if (lack->transfer)
        return must_format("%s %ld %s rank %ld in communicator %lx", lack->transfer, lack->number,
                           *lack->transfer == 's' ? "to" : "from",
                           scene->all.items[lack->waiter].seen->rank, (unsigned long)lack->hash);
    char *operation = operation_describe(lack->operation);
    char *text = must_format("collective %ld of communicator %lx (%s)", lack->number,
                             (unsigned long)lack->hash, operation);
    free(operation);
    return text;
}

static void name_laggards(const struct scene *scene, const struct lack *lack, const char *rest,
                          struct suspicion *out)
{
    char *name = group_name(&out->ranks), *what = describe_lack(scene, lack);
    char *doing = group_describe(&out->ranks, true);
    out->id = FINDING_RANK_BEHIND;
    out->seconds = scene_still(scene);
    out->message =
        must_format("%s %s not called %s, %s; %s %s", name, group_verb(&out->ranks, "has", "have"),
                    what, rest, group_verb(&out->ranks, "it", "they"), doing);
    suspicion_complete(out);
    free(name);
    free(what);
    free(doing);
}

/* Returns what the first of them lacks. */
static const struct lack *find_roots(const struct scene *scene, const struct waits *waits,
                                     bool blocked_too, struct rank_group *roots)
{
    const struct lack *lack = NULL;
    for (size_t i = 0; i < scene->all.count; i++) {
        const struct rank_waits *rank = &waits->ranks[i];
        const struct seen_rank *seen = scene->all.items[i].seen;
        bool blocked = seen->state != PROC_GONE && rank_waits(seen);
        if (rank->lack.number == 0 || rank->waits || (blocked && !blocked_too))
            continue;
        group_add(roots, scene->all.items[i]);
        if (!lack)
            lack = &rank->lack;
    }
    return lack;
}

/* A root that is blocked itself may wait for another in a way that the tap does not see. */
bool detect_laggard(const struct scene *scene, struct suspicion *out)
{
    struct waits waits = waits_find(scene);
    struct rank_group roots = {0};
    const struct lack *lack = find_roots(scene, &waits, false, &roots);
    if (!lack) {
        lack = find_roots(scene, &waits, true, &roots);
        if (roots.count > 1)
            lack = NULL;
    }
    if (lack) {
        char *rest = must_format("and %zu other%s for that", waits.waiting,
                                 waits.waiting == 1 ? " waits" : "s wait");
        out->ranks = roots;
        name_laggards(scene, lack, rest, out);
        free(rest);
    } else {
        free(roots.items);
    }
    free(waits.ranks);
    return lack != NULL;
}

/* The place of the one rank that is alone behind somewhere, and waits itself; or of one of just two
 * that wait for each other. */
static bool find_odd_one(const struct scene *scene, const struct waits *waits, size_t *odd)
{
    size_t alone = 0;
    for (size_t i = 0; i < scene->all.count; i++) {
        const struct rank_waits *rank = &waits->ranks[i], *other = &waits->ranks[rank->awaited];
        if (rank->waits && !rank->awaits_several && other->waits && other->awaited == i &&
            !other->awaits_several && rank->lack.number && other->lack.number) {
            *odd = i;
            return true;
        }
        if (rank->waits && rank->lack.alone && alone++ == 0)
            *odd = i;
    }
    return alone == 1 && waits->ranks[*odd].awaits_several;
}

/* A rank that skips a collective goes on to wait in another communicator. Of two that wait only for
 * each other, nothing tells which has strayed. */
bool detect_circle(const struct scene *scene, struct suspicion *out)
{
    struct waits waits = waits_find(scene);
    size_t odd = 0;
    bool found = find_odd_one(scene, &waits, &odd);
    const struct rank_waits *one = &waits.ranks[odd];
    if (found)
        group_add(&out->ranks, scene->all.items[odd]);
    if (found && one->awaits_several) {
        name_laggards(scene, &one->lack, "and waits for the others in a later call", out);
    } else if (found) {
        const struct placed_rank *first = &scene->all.items[odd];
        const struct placed_rank *second = &scene->all.items[one->awaited];
        char *own = describe_lack(scene, &one->lack);
        char *theirs = describe_lack(scene, &waits.ranks[one->awaited].lack);
        group_add(&out->ranks, *second);
        char *name = group_name(&out->ranks);
        out->id = FINDING_RANK_BEHIND;
        out->seconds = scene_still(scene);
        out->message =
            must_format("%s wait for each other: rank %ld has not called %s, and rank %ld not %s",
                        name, first->seen->rank, own, second->seen->rank, theirs);
        suspicion_complete(out);
        free(own);
        free(theirs);
        free(name);
    }
    /* Neither can be saving. */
    if (found)
        out->due = fmin(out->due, WAIT_FOR_IDLE - out->seconds);
    free(waits.ranks);
    return found;
}
