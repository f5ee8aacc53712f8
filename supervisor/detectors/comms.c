/* comms.c - the step's communicators, and who waits for whom in them.
 *
 * The counts are of what was enqueued, not of what has finished. A rank that is ahead of another
 * has an operation that cannot finish before the other catches up. */
#include "supervisor/detectors/comms.h"

#include "gpu/tap/page.h"

#include <stdlib.h>

/* CUDA queues about a thousand launches. A longer lead comes from a graph. */
enum { LONGEST_LEAD = 4096 };

static int compare(long left, long right)
{
    return (left > right) - (left < right);
}

/* Those with equal pasts come together, and first the ones that tell it. */
static int by_past(const void *left, const void *right)
{
    const struct seen_comm *a = ((const struct part *)left)->comm;
    const struct seen_comm *b = ((const struct part *)right)->comm;
    if (a->hash != b->hash)
        return compare(a->hash, b->hash);
    if (a->digest != b->digest)
        return compare(a->digest, b->digest);
    return compare((long)b->history_count, (long)a->history_count);
}

static int by_rank(const void *left, const void *right)
{
    const struct seen_comm *a = ((const struct part *)left)->comm;
    const struct seen_comm *b = ((const struct part *)right)->comm;
    return a->hash != b->hash ? compare(a->hash, b->hash) : compare(a->rank, b->rank);
}

struct parts comms_gather(const struct scene *scene)
{
    struct parts all = {0};
    for (size_t r = 0; r < scene->all.count; r++) {
        const struct seen_rank *rank = scene->all.items[r].seen;
        for (size_t i = 0; i < rank->comm_count; i++) {
            all.items = must_grow(all.items, all.count, sizeof(*all.items));
            all.items[all.count++] = (struct part){&rank->comms[i], &rank->comms[i], r};
        }
    }
    if (all.count == 0)
        return all;
    qsort(all.items, all.count, sizeof(*all.items), by_past);
    for (struct part *part = all.items + 1; part < all.items + all.count; part++)
        if (part->comm->hash == part[-1].comm->hash && part->comm->count == part[-1].comm->count &&
            part->comm->digest == part[-1].comm->digest)
            part->history = part[-1].history;
    qsort(all.items, all.count, sizeof(*all.items), by_rank);
    return all;
}

/* Two communicators that were made from one ID have the same hash. */
static bool can_be_compared(const struct parts *comm)
{
    for (const struct part *part = comm->items; part < comm->items + comm->count; part++)
        if (part->comm->graphed || part->comm->count < 0 ||
            (part > comm->items && part->comm->rank == part[-1].comm->rank) ||
            labs(part->comm->count - comm->items->comm->count) > LONGEST_LEAD)
            return false;
    return comm->count > 1;
}

struct parts comms_next(const struct parts *all, size_t *at)
{
    while (*at < all->count) {
        struct parts comm = {all->items + *at, 0};
        for (; *at < all->count && all->items[*at].comm->hash == comm.items->comm->hash; ++*at)
            comm.count++;
        if (can_be_compared(&comm))
            return comm;
    }
    return (struct parts){0};
}

char *operation_describe(long operation)
{
    static const char *const names[] = {TAP_KIND_NAMES};
    uint64_t bits = (uint64_t)operation, kind = bits >> TAP_KIND_SHIFT;
    if (kind == TAP_OTHER || kind >= TAP_KINDS)
        return must_strdup(names[TAP_OTHER]);
    if (kind != TAP_BROADCAST && kind != TAP_REDUCE)
        return must_format("%s of %lu bytes", names[kind], bits & TAP_BYTES_MASK);
    return must_format("%s of %lu bytes with root %lu", names[kind], bits & TAP_BYTES_MASK,
                       bits >> TAP_ROOT_SHIFT & TAP_ROOT_MASK);
}

long part_operation(const struct part *part, long position)
{
    const struct seen_comm *comm = part->history;
    if (position >= comm->count || position < comm->count - (long)comm->history_count)
        return 0;
    return comm->history[(long)comm->history_count - (comm->count - position)];
}

static bool can_wait(const struct scene *scene, const struct part *part)
{
    return scene->after_failure ||
           (!part->comm->closed && scene->all.items[part->rank].seen->state != PROC_GONE);
}

static void note_wait(struct waits *waits, size_t waiter, size_t awaited, bool several)
{
    struct rank_waits *rank = &waits->ranks[waiter];
    rank->awaits_several |= several || (rank->waits && rank->awaited != awaited);
    waits->waiting += !rank->waits;
    rank->waits = true;
    rank->awaited = awaited;
}

static void note_lack(struct waits *waits, size_t awaited, struct lack lack)
{
    struct lack *known = &waits->ranks[awaited].lack;
    if (known->number == 0 || (lack.alone && !known->alone))
        *known = lack;
}

static void compare_collectives(const struct scene *scene, const struct parts *comm,
                                struct waits *waits)
{
    const struct part *end = comm->items + comm->count, *last = comm->items, *next = NULL;
    size_t behind = 0;
    for (const struct part *part = comm->items; part < end; part++)
        if (part->comm->count < last->comm->count)
            last = part;
    for (const struct part *part = comm->items; part < end; part++)
        behind += part->comm->count == last->comm->count;

    for (const struct part *part = comm->items; part < end; part++) {
        if (part->comm->count == last->comm->count || !can_wait(scene, part))
            continue;
        note_wait(waits, part->rank, last->rank, behind > 1);
        if (!next || part->comm->count < next->comm->count)
            next = part;
    }
    long count = last->comm->count;
    for (const struct part *part = comm->items; next && part < end; part++)
        if (part->comm->count == count)
            note_lack(waits, part->rank,
                      (struct lack){next->rank, last->comm->hash, count + 1,
                                    part_operation(next, count),
                                    .alone = behind == 1 && comm->count > 2});
}

static struct seen_peer transfers_with(const struct seen_comm *comm, int rank)
{
    for (size_t i = 0; i < comm->peer_count; i++)
        if (comm->peers[i].rank == rank)
            return comm->peers[i];
    return (struct seen_peer){0};
}

static bool leads(long ahead, long behind)
{
    return behind >= 0 && ahead > behind && ahead - behind <= LONGEST_LEAD;
}

static void compare_transfers(const struct parts *comm, const struct part *part,
                              const struct seen_peer *own, struct waits *waits)
{
    struct seen_comm wanted = {part->comm->hash, .rank = own->rank};
    const struct part *peer = bsearch(&(struct part){.comm = &wanted}, comm->items, comm->count,
                                      sizeof(*comm->items), by_rank);
    if (!peer || peer == part || peer->comm->crowded)
        return;
    struct seen_peer theirs = transfers_with(peer->comm, part->comm->rank);
    struct lack lack = {part->rank, .hash = wanted.hash};
    if (leads(own->received, theirs.sent)) {
        lack.transfer = "send";
        lack.number = theirs.sent + 1;
    } else if (leads(own->sent, theirs.received)) {
        lack.transfer = "receive";
        lack.number = theirs.received + 1;
    } else {
        return;
    }
    note_wait(waits, part->rank, peer->rank, false);
    note_lack(waits, peer->rank, lack);
}

struct waits waits_find(const struct scene *scene)
{
    struct waits waits = {.ranks = must_calloc(scene->all.count + 1, sizeof(*waits.ranks))};
    struct parts all = comms_gather(scene), comm;
    for (size_t at = 0; (comm = comms_next(&all, &at)).count > 0;) {
        compare_collectives(scene, &comm, &waits);
        for (const struct part *part = comm.items; part < comm.items + comm.count; part++)
            for (size_t i = 0; can_wait(scene, part) && i < part->comm->peer_count; i++)
                compare_transfers(&comm, part, &part->comm->peers[i], &waits);
    }
    free(all.items);
    return waits;
}
