/* taps.c - read what the taps in the ranks' processes have recorded.
 *
 * The program writes while we read, and may have overwritten anything. So no value from a page is
 * used as an index without a bound. */
#include "agent/watch/taps.h"

#include "common/base/clock.h"
#include "common/base/text.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct tap tap_open(pid_t pid)
{
    char path[48], target[64] = "";
    snprintf(path, sizeof(path), "/proc/%d/fd/%d", (int)pid, TAP_FD);
    /* To open any other file might block. */
    if (readlink(path, target, sizeof(target) - 1) < 0 ||
        !text_after(target, "/memfd:" TAP_FILE_NAME " "))
        return (struct tap){0};
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat file;
    void *page = MAP_FAILED;
    if (fstat(fd, &file) == 0 && file.st_size == sizeof(struct tap_page) &&
        fcntl(fd, F_GET_SEALS) == F_SEAL_SHRINK)
        page = mmap(NULL, sizeof(struct tap_page), PROT_READ, MAP_SHARED, fd, 0);
    close(fd);
    return page == MAP_FAILED ? (struct tap){0} : (struct tap){page, file.st_ino};
}

void tap_close(struct tap *tap)
{
    if (tap->page)
        munmap((void *)tap->page, sizeof(*tap->page));
    tap->page = NULL;
}

long tap_rank(const struct tap *tap)
{
    return tap->page->comms[0].rank;
}

static size_t comm_count(const struct tap *tap)
{
    uint32_t opened = tap->page->opened;
    return opened < TAP_COMMS ? opened : TAP_COMMS;
}

static long count_of(const struct tap_comm *comm)
{
    return (long)(__atomic_load_n(&comm->count, __ATOMIC_ACQUIRE) & LONG_MAX);
}

/* Whether the ring has gone round to that collective since it was read. */
static bool is_overwritten(const struct tap_comm *comm, long position)
{
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return count_of(comm) - position >= TAP_RING;
}

static bool has_history(const struct node_sight *sight, const struct seen_comm *comm)
{
    for (const struct seen_rank *rank = sight->ranks; rank < sight->ranks + sight->rank_count;
         rank++)
        for (size_t i = 0; i < rank->comm_count; i++)
            if (rank->comms[i].hash == comm->hash && rank->comms[i].count == comm->count &&
                rank->comms[i].digest == comm->digest)
                return true;
    return false;
}

static void describe_collectives(const struct tap_comm *comm, const struct node_sight *sight,
                                 struct seen_comm *seen)
{
    seen->count = count_of(comm);
    if (seen->count == 0)
        return;
    long first = seen->count > SIGHT_HISTORY ? seen->count - SIGHT_HISTORY : 0;
    seen->digest = (long)comm->ring[(seen->count - 1) % TAP_RING].digest;
    if (!has_history(sight, seen)) {
        seen->history = must_calloc(SIGHT_HISTORY, sizeof(*seen->history));
        for (long position = first; position < seen->count; position++)
            seen->history[seen->history_count++] = (long)comm->ring[position % TAP_RING].operation;
    }
    seen->graphed |= is_overwritten(comm, first); /* and so it is not compared */
}

void tap_describe(const struct tap *tap, struct node_sight *sight)
{
    struct seen_rank *rank = &sight->ranks[sight->rank_count - 1];
    for (size_t i = 0; i < comm_count(tap); i++) {
        const struct tap_comm *comm = &tap->page->comms[i];
        struct seen_comm seen = {(long)comm->hash, comm->rank,
                                 comm->size,       comm->state == TAP_CLOSED,
                                 comm->graphed,    .crowded = comm->crowded};
        if (seen.hash == 0 || seen.size == 1)
            continue;
        describe_collectives(comm, sight, &seen);
        for (const struct tap_peer *peer = comm->peers; peer < comm->peers + TAP_PEERS; peer++) {
            if (peer->number == 0 || seen.crowded)
                continue;
            seen.peers = must_grow(seen.peers, seen.peer_count, sizeof(*seen.peers));
            seen.peers[seen.peer_count++] =
                (struct seen_peer){(int)(peer->number - 1), peer->sent, peer->received};
        }
        rank->comms = must_grow(rank->comms, rank->comm_count, sizeof(*rank->comms));
        rank->comms[rank->comm_count++] = seen;
    }
}

static const struct tap_comm *find_comm(const struct tap *tap, uint64_t hash)
{
    for (size_t i = 0; i < comm_count(tap); i++) {
        const struct tap_comm *comm = &tap->page->comms[i];
        if (comm->hash == hash && comm->state == TAP_OPEN && !comm->graphed && comm->count > 0)
            return comm;
    }
    return NULL;
}

/* Of equally wide ones the busiest, on which all nodes are likely to agree. */
static const struct tap_comm *widest_shared_comm(const struct tap *taps, size_t count)
{
    const struct tap_comm *widest = NULL;
    for (size_t i = 0; i < comm_count(taps); i++) {
        const struct tap_comm *comm = &taps->page->comms[i];
        bool shared = true;
        for (size_t t = 0; t < count && shared; t++)
            shared = find_comm(&taps[t], comm->hash);
        if (shared && (!widest || comm->size > widest->size ||
                       (comm->size == widest->size && comm->count > widest->count)))
            widest = comm;
    }
    return widest;
}

static void add_arrival(struct arrival *arrival, const struct tap_entry *entry, long rank)
{
    long time = entry->nanoseconds / 1000, digest = (long)(entry->digest & INT_MAX);
    arrival->digest = arrival->last == 0 || arrival->digest == digest ? digest : -1;
    if (time > arrival->last) {
        arrival->next_to_last = arrival->last;
        arrival->last = time;
        arrival->rank = rank;
    } else if (time > arrival->next_to_last) {
        arrival->next_to_last = time;
    }
}

struct arrivals taps_describe_arrivals(const struct tap *taps, const long *ranks, size_t count)
{
    const struct tap_comm *widest = count ? widest_shared_comm(taps, count) : NULL;
    if (!widest)
        return (struct arrivals){0};
    uint64_t hash = widest->hash;
    long end = LONG_MAX;
    for (size_t t = 0; t < count; t++) {
        const struct tap_comm *comm = find_comm(&taps[t], hash);
        if (comm && count_of(comm) < end)
            end = count_of(comm);
    }

    struct arrivals all = {(long)hash, end > SIGHT_ARRIVALS ? end - SIGHT_ARRIVALS : 0,
                           .now = (long)(clock_now() * 1e6)};
    all.count = (size_t)(end - all.first);
    all.items = must_calloc(SIGHT_ARRIVALS, sizeof(*all.items));
    for (size_t t = 0; t < count; t++) {
        const struct tap_comm *comm = find_comm(&taps[t], hash);
        for (size_t i = 0; comm && i < all.count; i++)
            add_arrival(&all.items[i], &comm->ring[((size_t)all.first + i) % TAP_RING], ranks[t]);
        if (!comm || is_overwritten(comm, all.first))
            all.count = 0;
    }
    return all;
}
