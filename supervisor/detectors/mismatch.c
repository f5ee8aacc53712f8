/* mismatch.c - ranks that have called different collectives at the same position. */
#include "gpu/tap/page.h"
#include "supervisor/detectors/comms.h"

#include <math.h>
#include <stdlib.h>

static long oldest(const struct part *part)
{
    return part->comm->count - (long)part->history->history_count;
}

static bool reaches(const struct part *part, long count)
{
    return count >= oldest(part) && count <= part->comm->count;
}

/* Its digest after `count` collectives, if it reaches back so far. */
static uint64_t digest_after(const struct part *part, long count)
{
    uint64_t digest = (uint64_t)part->comm->digest;
    for (long position = count; position < part->comm->count; position++)
        digest -= tap_mix((uint64_t)part_operation(part, position), (uint64_t)position);
    return digest;
}

/* The fewest collectives after which the two are seen to differ; -1 if they are not. */
static long first_difference(const struct part *one, const struct part *other)
{
    long from = oldest(one) > oldest(other) ? oldest(one) : oldest(other);
    long to = one->comm->count < other->comm->count ? one->comm->count : other->comm->count;
    if (one->history == other->history || from > to ||
        digest_after(one, to) == digest_after(other, to))
        return -1;
    while (digest_after(one, from) == digest_after(other, from))
        from++;
    return from;
}

/* One of those that are in the majority after `count` collectives, if there is one (Boyer and
 * Moore's vote). */
static const struct part *most_usual(const struct parts *comm, long count)
{
    const struct part *candidate = comm->items;
    size_t votes = 0;
    for (const struct part *part = comm->items; part < comm->items + comm->count; part++) {
        if (!reaches(part, count))
            continue;
        if (votes == 0)
            candidate = part;
        votes = digest_after(candidate, count) == digest_after(part, count) ? votes + 1 : votes - 1;
    }
    return candidate;
}

/* A new string. */
static char *describe_calls(const struct part *odd, const struct part *usual, long count,
                            const char *others)
{
    unsigned long hash = (unsigned long)usual->comm->hash;
    long own = part_operation(odd, count - 1), theirs = part_operation(usual, count - 1);
    if (!own || !theirs || own == theirs)
        return must_format("other collectives than %s, among the first %ld of communicator %lx",
                           others, count, hash);
    char *own_call = operation_describe(own), *their_call = operation_describe(theirs);
    char *text = must_format("%s as collective %ld of communicator %lx, and %s called %s", own_call,
                             count, hash, others, their_call);
    free(own_call);
    free(their_call);
    return text;
}

static void name_sides(const struct scene *scene, const struct parts *comm, long count,
                       struct suspicion *out)
{
    const struct part *usual = most_usual(comm, count), *odd = NULL;
    struct rank_group same = {0};
    for (const struct part *part = comm->items; part < comm->items + comm->count; part++) {
        if (!reaches(part, count))
            continue;
        bool differs = digest_after(part, count) != digest_after(usual, count);
        group_add(differs ? &out->ranks : &same, scene->all.items[part->rank]);
        if (differs)
            odd = part;
    }
    bool is_tie = same.count <= out->ranks.count;
    char *name = group_name(&out->ranks);
    char *others = is_tie ? group_name(&same) : must_format("%zu others", same.count);
    char *calls = describe_calls(odd ? odd : usual, usual, count, others);
    out->id = FINDING_COLLECTIVE_MISMATCH;
    out->message = must_format("%s called %s", name, calls);
    for (size_t i = 0; is_tie && i < same.count; i++)
        group_add(&out->ranks, same.items[i]);
    out->seconds = scene->live.count ? scene_still(scene) : 0;
    suspicion_complete(out);
    out->due = 0;
    free(name);
    free(others);
    free(calls);
    free(same.items);
}

/* -1 if all agree. */
static long find_difference(const struct parts *comm)
{
    const struct part *end = comm->items + comm->count, *foremost = comm->items;
    for (const struct part *part = comm->items; part < end; part++)
        if (part->comm->count > foremost->comm->count)
            foremost = part;
    long first = -1;
    for (const struct part *part = comm->items; part < end; part++) {
        long count = first_difference(part, foremost);
        /* Before NCCL 2.27, a difference that lies far back may come from a CUDA graph. */
        bool is_seen = count > oldest(part) && count > oldest(foremost);
        if (count > 0 && (is_seen || part->comm->size > 0) && (first < 0 || count < first))
            first = count;
    }
    return first;
}

bool detect_mismatch(const struct scene *scene, struct suspicion *out)
{
    struct parts all = comms_gather(scene), comm;
    long count = -1;
    for (size_t at = 0; count < 0 && (comm = comms_next(&all, &at)).count > 0;)
        count = find_difference(&comm);
    if (count > 0)
        name_sides(scene, &comm, count, out);
    free(all.items);
    return count > 0;
}
