/* slow.c - find a rank that comes last to the collectives, time after time.
 *
 * What a rank costs is the time from the arrival of the last but one to its own. It gains a point
 * for each stretch of work that it ends last, by more than the clocks can be wrong. It loses many
 * when another does, and part of one when nobody does. So neither uneven work nor a save every few
 * steps adds up. */
#include "supervisor/detectors/slow.h"

#include <limits.h>
#include <math.h>

#define DRIFT 1e-4           /* of two clocks against each other, at most */
#define STRETCH_SECONDS 0.01 /* collectives that come sooner after the last belong to it */
#define LATE_SHARE 0.05      /* of a stretch */
#define SLOW_SHARE 0.1       /* of all the time */
#define SLOW_SCORE 25
#define SLOW_SECONDS 20
#define LOSS_TO_ANOTHER 5
#define LOSS_TO_NOBODY 0.4

void clock_offset_narrow(struct clock_offset *offset, const struct arrivals *arrivals, double asked,
                         double answered)
{
    double own = (double)arrivals->now / 1e6, drift = DRIFT * (answered - offset->time);
    double low = fmax(asked - own, offset->low - drift);
    double high = fmin(answered - own, offset->high + drift);
    if (offset->time == 0 || low > high)
        *offset = (struct clock_offset){asked - own, answered - own, answered};
    else
        *offset = (struct clock_offset){low, high, answered};
}

/* One collective, on the supervisor's clock. */
struct finish {
    double last, next_to_last;
    double doubt; /* by how much the distance between them may be wrong */
    long rank;
    const char *node;
};

static struct finish finish_of(const struct timed_node *nodes, size_t count, long position,
                               bool *differs)
{
    struct finish finish = {-HUGE_VAL, .next_to_last = -HUGE_VAL};
    double own_doubt = 0, other_doubt = 0;
    long digest = nodes->arrivals->items[position - nodes->arrivals->first].digest;
    for (const struct timed_node *node = nodes; node < nodes + count; node++) {
        const struct arrival *arrival = &node->arrivals->items[position - node->arrivals->first];
        double offset = (node->offset.low + node->offset.high) / 2;
        double doubt = (node->offset.high - node->offset.low) / 2;
        double last = (double)arrival->last / 1e6 + offset;
        *differs |= arrival->digest != digest || digest < 0;
        if (last <= finish.last) {
            finish.next_to_last = fmax(finish.next_to_last, last);
            other_doubt = fmax(other_doubt, doubt);
            continue;
        }
        finish = (struct finish){last, finish.last, .rank = arrival->rank, .node = node->name};
        if (arrival->next_to_last)
            finish.next_to_last =
                fmax(finish.next_to_last, (double)arrival->next_to_last / 1e6 + offset);
        other_doubt = fmax(other_doubt, own_doubt);
        own_doubt = doubt;
    }
    finish.doubt = count > 1 ? own_doubt + other_doubt : 0;
    return finish;
}

static void score(struct slow_watch *watch, const struct finish *finish, double stretch)
{
    double lateness = fmin(finish->last - finish->next_to_last, stretch);
    bool is_late = lateness > finish->doubt && lateness >= LATE_SHARE * stretch;
    if (is_late &&
        (watch->score <= 0 || (finish->rank != watch->rank && watch->score <= LOSS_TO_ANOTHER)))
        *watch = (struct slow_watch){watch->hash, watch->next, watch->differs, finish->rank,
                                     .since = finish->last};
    watch->seconds += stretch;
    if (is_late && finish->rank == watch->rank) {
        watch->score++;
        watch->lateness += lateness;
        watch->node = finish->node;
    } else {
        watch->score -= is_late ? LOSS_TO_ANOTHER : LOSS_TO_NOBODY;
    }
}

/* The collectives that all nodes have told of. False if there are none. */
static bool find_common(const struct timed_node *nodes, size_t count, long *first, long *end)
{
    *first = 0;
    *end = LONG_MAX;
    for (size_t i = 0; i < count; i++) {
        const struct arrivals *arrivals = nodes[i].arrivals;
        if (arrivals->hash != nodes->arrivals->hash || arrivals->first > LONG_MAX / 2)
            return false;
        if (arrivals->first > *first)
            *first = arrivals->first;
        if (arrivals->first + (long)arrivals->count < *end)
            *end = arrivals->first + (long)arrivals->count;
    }
    return count > 0 && *first < *end;
}

bool slow_watch_add(struct slow_watch *watch, const struct timed_node *nodes, size_t count)
{
    long first, end;
    if (!find_common(nodes, count, &first, &end))
        return false;
    if (watch->hash != nodes->arrivals->hash)
        watch->next = 0;
    watch->hash = nodes->arrivals->hash;
    watch->differs = false;
    watch->node = NULL;

    struct finish now = finish_of(nodes, count, first, &watch->differs);
    double start = NAN; /* of the stretch */
    for (long position = first; position + 1 < end && isfinite(now.next_to_last); position++) {
        struct finish next = finish_of(nodes, count, position + 1, &watch->differs);
        /* Where the others have gone on to the next collective, they have not waited. */
        if (next.next_to_last >= now.last - now.doubt) {
            if (position >= watch->next && now.last - start >= STRETCH_SECONDS)
                score(watch, &now, now.last - start);
            start = now.last;
        }
        now = next;
    }
    watch->next = end - 1;

    if (!watch->node || watch->score < SLOW_SCORE || now.last - watch->since < SLOW_SECONDS)
        return false;
    watch->score = 0;
    return watch->lateness >= SLOW_SHARE * watch->seconds;
}
