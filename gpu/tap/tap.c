/* tap.c - record what a process enqueues with NCCL.
 *
 * This runs inside the user's program. It takes no lock, allocates nothing, and always tells NCCL
 * that all went well. */
#include "gpu/tap/tap.h"

#include "gpu/tap/page.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static struct tap_page *page;

void tap_make_page(void)
{
    /* A file beyond this limit would bring a signal. */
    struct rlimit most;
    if (getrlimit(RLIMIT_FSIZE, &most) != 0 || most.rlim_cur < sizeof(*page))
        return;
    int fd = (int)syscall(SYS_memfd_create, TAP_FILE_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return;
    if (ftruncate(fd, sizeof(*page)) == 0 && fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0) {
        void *mapped = mmap(NULL, sizeof(*page), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (mapped != MAP_FAILED && fcntl(fd, F_DUPFD_CLOEXEC, TAP_FD) >= 0)
            page = mapped;
    }
    close(fd);
}

/* A closed communicator stays readable until its place is needed. */
static struct tap_comm *open_comm(void)
{
    for (int tries = 0; page && tries < TAP_COMMS; tries++) {
        uint32_t place = __atomic_fetch_add(&page->opened, 1, __ATOMIC_RELAXED) % TAP_COMMS;
        struct tap_comm *comm = &page->comms[place];
        if (__atomic_exchange_n(&comm->state, TAP_OPEN, __ATOMIC_ACQUIRE) == TAP_OPEN)
            continue;
        memset(&comm->rank, 0, offsetof(struct tap_comm, ring) - offsetof(struct tap_comm, rank));
        return comm;
    }
    return NULL;
}

static enum tap_kind kind_of(const char *function)
{
    static const char *const names[] = {TAP_KIND_NAMES};
    for (enum tap_kind kind = TAP_OTHER + 1; function && kind < TAP_KINDS; kind++)
        if (strcmp(function, names[kind]) == 0)
            return kind;
    return TAP_OTHER;
}

/* The name has the number of bits, as in "ncclFloat32" and "ncclFloat8e4m3". */
static uint64_t bytes_of(const char *type)
{
    for (; type && *type; type++) {
        switch (*type) {
        case '1':
            return 2;
        case '3':
            return 4;
        case '6':
            return 8;
        case '8':
            return 1;
        default:
            break;
        }
    }
    return 1;
}

static void note_collective(struct tap_comm *comm, const struct collective *call)
{
    enum tap_kind kind = kind_of(call->function);
    /* NCCL does not count those in a graph, so their number comes again. */
    if (call->number != comm->next_number[kind] && kind != TAP_OTHER)
        comm->graphed = 1;
    comm->next_number[kind] = call->number + 1;

    uint64_t operation = (uint64_t)kind << TAP_KIND_SHIFT;
    if (kind == TAP_BROADCAST || kind == TAP_REDUCE)
        operation |= ((uint64_t)call->root & TAP_ROOT_MASK) << TAP_ROOT_SHIFT;
    if (kind != TAP_OTHER)
        operation |= (call->count * bytes_of(call->type)) & TAP_BYTES_MASK;

    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t count = comm->count;
    uint64_t digest = count ? comm->ring[(count - 1) % TAP_RING].digest : 0;
    comm->ring[count % TAP_RING] = (struct tap_entry){operation, digest + tap_mix(operation, count),
                                                      now.tv_sec * 1000000000L + now.tv_nsec};
    __atomic_store_n(&comm->count, count + 1, __ATOMIC_RELEASE);
}

static void note_transfer(struct tap_comm *comm, const struct transfer *call)
{
    uint32_t number = (uint32_t)call->peer + 1;
    for (uint32_t tries = 0; tries < TAP_PEERS && !comm->crowded; tries++) {
        struct tap_peer *peer = &comm->peers[(number + tries) % TAP_PEERS];
        if (peer->number != 0 && peer->number != number)
            continue;
        peer->number = number;
        if (call->function && *call->function == 'S')
            peer->sent++;
        else
            peer->received++;
        return;
    }
    comm->crowded = 1;
}

static void note(struct tap_comm *comm, void **handle, uint8_t type, const union call *call)
{
    /* Some releases tell of a group's calls only if the group got a handle. */
    *handle = type == EVENT_GROUP ? comm : NULL;
    if (!comm || (type != EVENT_COLLECTIVE && type != EVENT_TRANSFER))
        return;
    if (type == EVENT_COLLECTIVE)
        note_collective(comm, &call->collective);
    else
        note_transfer(comm, &call->transfer);
    page->events++;
}

static int init_v2(void **context, int *events)
{
    *context = open_comm();
    *events = EVENT_COLLECTIVE | EVENT_TRANSFER;
    return 0;
}

static int init_v4(void **context, int *events, const char *name, uint64_t hash, int nodes,
                   int size, int rank, void *logger)
{
    (void)name, (void)nodes, (void)logger;
    init_v2(context, events);
    struct tap_comm *comm = *context;
    if (comm) {
        comm->rank = rank;
        comm->size = size;
        comm->hash = hash;
    }
    return 0;
}

static int start_v2(void *context, void **handle, const struct event_v2 *event)
{
    struct tap_comm *comm = context;
    if (comm && (event->type == EVENT_COLLECTIVE || event->type == EVENT_TRANSFER)) {
        comm->rank = event->rank;
        comm->hash = event->hash;
    }
    note(comm, handle, event->type, &event->call);
    return 0;
}

static int start_v4(void *context, void **handle, const struct event_v4 *event)
{
    note(context, handle, event->type, &event->call);
    return 0;
}

static int stop(void *handle)
{
    (void)handle;
    return 0;
}

static int record(void *handle, int state, void *details)
{
    (void)handle, (void)state, (void)details;
    return 0;
}

static int finalize(void *context)
{
    struct tap_comm *comm = context;
    if (comm)
        __atomic_store_n(&comm->state, TAP_CLOSED, __ATOMIC_RELEASE);
    return 0;
}

const struct profiler_v2 tap_v2 = {"ddp-tap", init_v2, start_v2, stop, record, finalize};
const struct profiler_v4 tap_v4 = {"ddp-tap", init_v4, start_v4, stop, record, finalize};
