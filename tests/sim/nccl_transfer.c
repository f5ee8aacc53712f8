/* nccl_transfer.c - the NCCL stand-in: all-reduce on a ring, send and receive, on a stream's
 * thread.
 *
 * As with NCCL's kernels, a failed transfer never leaves its stream until the communicator is
 * aborted. A network's failure shows in ncclCommGetAsyncError(); the death of a rank on the same
 * host, with which NCCL would share memory, shows nowhere.
 *
 * Sends and receives count their real time, so that a throttled network shows. Under a profile of
 * the network they count only the time that it gives them, so that a busy machine does not. */
#include "common/base/clock.h"
#include "tests/sim/comm.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* No transfer counts as faster than this, which hides much of a test machine's jitter. */
#define LINK_BYTES_PER_SECOND 0.25e9

#define RACK_SPEEDUP 10
#define CROSSING_SLOWDOWN 4

/* What the two ends of a send tell each other, since each knows only its own host's faults. */
struct port {
    double rack;      /* 0 for none */
    double slow_gbps; /* or 0 */
    double adapter_slowdown;
};

struct batch {
    size_t count;
    struct operation operations[];
};

struct leg {
    int peer;
    bool sending;
    void *bytes;
    size_t length;
};

static double longer(double one, double other)
{
    return one > other ? one : other;
}

static void wait_for_abort(ncclComm_t comm)
{
    while (poll(&(struct pollfd){comm->stop, POLLIN, 0}, 1, -1) < 1)
        continue;
}

/* Always false. */
static bool lose(ncclComm_t comm, int peer)
{
    const struct member *member = &comm->members[peer];

    if (errno != ECANCELED && member->host != comm->members[comm->rank].host)
        comm->state = connect_lost(&member->address);
    wait_for_abort(comm);
    return false;
}

static struct connection *connection_of(ncclComm_t comm, const struct leg *leg, int channel)
{
    struct peer *peer = &comm->peers[leg->peer];

    return leg->sending ? &peer->to[channel] : &peer->from[channel];
}

static bool exchange(ncclComm_t comm, const struct leg *legs, size_t count, int channel)
{
    struct net_flow *flows = must_calloc(count, sizeof(*flows));
    size_t longest = 0;

    for (size_t i = 0; i < count; i++) {
        flows[i] = (struct net_flow){connection_of(comm, &legs[i], channel)->fd, legs[i].sending,
                                     legs[i].bytes, legs[i].length};
        longest = legs[i].length > longest ? legs[i].length : longest;
    }
    node_link_delay(comm->context->gpu, longest);
    const struct net_flow *failed = net_move(flows, count, comm->stop);
    bool moved = !failed || lose(comm, legs[failed - flows].peer);

    free(flows);
    return moved;
}

/* The part of `words` that is chunk `index`, counted round the ring, as a leg to or from `peer`. */
static struct leg chunk(ncclComm_t comm, uint32_t *words, size_t count, int index, bool sending)
{
    size_t size = comm->size;
    size_t place = (index + 2 * size) % size;
    size_t start = count * place / size, end = count * (place + 1) / size;
    int peer = (comm->rank + (sending ? 1 : comm->size - 1)) % comm->size;

    return (struct leg){peer, sending, words + start, (end - start) * sizeof(*words)};
}

static void reduce_on_ring(ncclComm_t comm, uint32_t *words, size_t count)
{
    uint32_t *incoming = must_calloc(count / comm->size + 1, sizeof(*incoming));
    int steps = comm->size - 1;

    /* The first half of the steps sums each chunk; the second passes the sums round. */
    for (int step = 0; step < 2 * steps; step++) {
        struct leg legs[] = {chunk(comm, words, count, comm->rank - step, true),
                             chunk(comm, words, count, comm->rank - step - 1, false)};
        uint32_t *sums = legs[1].bytes;

        if (step < steps)
            legs[1].bytes = incoming;
        if (!exchange(comm, legs, COUNT_OF(legs), CHANNEL_COLLECTIVE))
            break;
        for (size_t i = 0; step < steps && i < legs[1].length / sizeof(*sums); i++)
            sums[i] += incoming[i];
    }
    free(incoming);
}

static bool crosses_rails(ncclComm_t comm, int peer)
{
    const struct member *own = &comm->members[comm->rank], *other = &comm->members[peer];

    return fault_on(FAULT_RAILS, ANY_GPU) && own->host != other->host && own->gpu != other->gpu;
}

static bool rails_are_isolated(void)
{
    return strcmp(fault_text(FAULT_RAILS, ANY_GPU, ""), "isolated") == 0;
}

static bool host_has_gpu(ncclComm_t comm, uint32_t host, int gpu)
{
    for (int rank = 0; rank < comm->size; rank++)
        if (comm->members[rank].host == host && comm->members[rank].gpu == gpu)
            return true;
    return false;
}

/* A ring can keep to a rail on which every host has a GPU. */
static bool hosts_share_a_rail(ncclComm_t comm)
{
    for (int gpu = 0; gpu < NODE_MAX_GPUS; gpu++) {
        int rank = 0;

        while (rank < comm->size && host_has_gpu(comm, comm->members[rank].host, gpu))
            rank++;
        if (rank == comm->size)
            return true;
    }
    return false;
}

static bool has_route(ncclComm_t comm, const struct batch *batch)
{
    if (!rails_are_isolated())
        return true;
    if (batch->operations->kind == OPERATION_ALLREDUCE)
        return hosts_share_a_rail(comm);
    for (size_t i = 0; i < batch->count; i++)
        if (crosses_rails(comm, batch->operations[i].peer))
            return false;
    return true;
}

static double seconds_between(ncclComm_t comm, const struct leg *leg, const struct port *own,
                              const struct port *other)
{
    double seconds = (double)leg->length / LINK_BYTES_PER_SECOND;

    if (own->rack > 0 && own->rack == other->rack)
        seconds /= RACK_SPEEDUP;
    else if (comm->members[comm->rank].host != comm->members[leg->peer].host)
        seconds *= longer(own->adapter_slowdown, other->adapter_slowdown) *
                   (crosses_rails(comm, leg->peer) ? CROSSING_SLOWDOWN : 1);
    if (own->slow_gbps > 0)
        seconds = longer(seconds, (double)leg->length / (own->slow_gbps * 1e9));
    if (other->slow_gbps > 0)
        seconds = longer(seconds, (double)leg->length / (other->slow_gbps * 1e9));
    return seconds;
}

/* Each sender describes its port first. Returns the least time that the legs can take. */
static double exchange_directly(ncclComm_t comm, const struct leg *legs, size_t count)
{
    int gpu = comm->context->gpu;
    const struct port own = {fault_number(FAULT_NVL72, gpu, 0),
                             fault_number(FAULT_SLOW_LINK, gpu, 0),
                             fault_on(FAULT_HALF_RAIL, gpu) ? 2 : 1};
    struct port *ports = must_calloc(count, sizeof(*ports));
    struct leg *all = must_calloc(2 * count, sizeof(*all));
    double seconds = 0;

    for (size_t i = 0; i < count; i++) {
        ports[i] = own;
        all[2 * i] = (struct leg){legs[i].peer, legs[i].sending, &ports[i], sizeof(*ports)};
        all[2 * i + 1] = legs[i];
    }
    exchange(comm, all, 2 * count, CHANNEL_DIRECT);
    for (size_t i = 0; i < count; i++)
        seconds = longer(seconds, seconds_between(comm, &legs[i], &own, &ports[i]));
    free(all);
    free(ports);
    return seconds;
}

/* Only one of the two, since two flips could cancel out in the sum. */
static bool is_in_bad_pair(ncclComm_t comm)
{
    const struct member *own = &comm->members[comm->rank];
    int ends = 0, first = -1;

    for (const struct member *each = comm->members; each < comm->members + comm->size; each++)
        if (each->host == own->host && fault_on(FAULT_FLIP_NCCL_PAIR, each->gpu) && ends++ == 0)
            first = each->gpu;
    return ends > 1 && own->gpu == first;
}

/* Each of these returns the least time that it can take. */
static double run_allreduce(ncclComm_t comm, const struct operation *operation)
{
    size_t bytes = operation->bytes;
    const void *input = comm->driver->reach(comm->context, operation->input, bytes, NULL);
    void *output = comm->driver->reach(comm->context, operation->output, bytes, NULL);

    if (!input || !output)
        return 0;
    memmove(output, input, bytes);
    if (fault_on(FAULT_FLIP_NCCL, comm->context->gpu) || is_in_bad_pair(comm))
        node_flip_bit(output, bytes);
    reduce_on_ring(comm, output, bytes / sizeof(uint32_t));
    return (double)bytes / LINK_BYTES_PER_SECOND *
           (comm->size == 1 ? 1 : 2.0 * (comm->size - 1) / comm->size);
}

static double run_direct(ncclComm_t comm, const struct batch *batch)
{
    struct leg *legs = must_calloc(batch->count, sizeof(*legs));
    bool flips = fault_on(FAULT_FLIP_NCCL, comm->context->gpu);
    size_t count = 0;

    for (; count < batch->count; count++) {
        const struct operation *operation = &batch->operations[count];
        bool sending = operation->kind == OPERATION_SEND;
        size_t length = operation->bytes;
        void *bytes = comm->driver->reach(
            comm->context, sending ? operation->input : operation->output, length, NULL);

        if (!bytes)
            break;
        if (sending && flips) {
            bytes = memcpy(must_calloc(length + 1, 1), bytes, length);
            node_flip_bit(bytes, length);
        }
        legs[count] = (struct leg){operation->peer, sending, bytes, length};
    }
    double seconds = count == batch->count ? exchange_directly(comm, legs, count) : 0;

    for (size_t i = 0; i < count; i++)
        if (legs[i].sending && flips)
            free(legs[i].bytes);
    free(legs);
    return seconds;
}

static double run_batch(CUcontext context, void *data)
{
    const struct batch *batch = data;
    const struct operation *first = batch->operations;
    ncclComm_t comm = first->comm;
    const char *error = fault_text(FAULT_NCCL_ERROR, context->gpu, NULL);
    double started = clock_now(), least = 0;

    fault_hang_or_crash(FAULT_HANG_COLLECTIVE, FAULT_CRASH_COLLECTIVE, context->gpu);
    pthread_mutex_lock(&comm->running);
    if (error) {
        comm->state = log_failure(ncclSystemError, "%s", error);
        wait_for_abort(comm);
    } else if (!has_route(comm, batch)) {
        comm->state =
            log_failure(ncclRemoteError, "NET/IB : no route from this rail to the peer's");
        wait_for_abort(comm);
    } else if (first->kind == OPERATION_ALLREDUCE) {
        least = run_allreduce(comm, first);
    } else {
        least = run_direct(comm, batch);
    }
    pthread_mutex_unlock(&comm->running);
    comm->queued--;

    bool profiled = first->kind != OPERATION_ALLREDUCE &&
                    (fault_on(FAULT_NVL72, ANY_GPU) || fault_on(FAULT_RAILS, ANY_GPU));

    return profiled ? least : longer(least, clock_now() - started);
}

ncclResult_t transfer_submit(const struct operation *operations, size_t count)
{
    static const char *const names[] = {[OPERATION_ALLREDUCE] = "allreduce",
                                        [OPERATION_SEND] = "send",
                                        [OPERATION_RECEIVE] = "recv"};
    struct batch *batch = must_calloc(1, sizeof(*batch) + count * sizeof(*operations));
    ncclComm_t comm = operations->comm;

    batch->count = count;
    memcpy(batch->operations, operations, count * sizeof(*operations));
    for (size_t i = 0; i < count; i++)
        node_trace(comm->context->gpu, "%s bytes=%zu", names[operations[i].kind],
                   operations[i].bytes);
    comm->queued++;
    CUresult status = comm->driver->submit(comm->context, operations->stream, run_batch, batch);

    if (status == CUDA_SUCCESS)
        return ncclSuccess;
    comm->queued--;
    return log_failure(ncclUnhandledCudaError, "Cuda failure %d", (int)status);
}
