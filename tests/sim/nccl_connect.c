/* nccl_connect.c - the NCCL stand-in: connections between ranks.
 *
 * Like NCCL, it joins the ranks in a ring as a communicator starts, and makes the connections for
 * data inside the first call that needs them. So it is those calls that wait for a missing peer or
 * a cut link, and not their stream. */
#include "tests/sim/comm.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { USUAL_RETRIES = 34, RETRY_MILLISECONDS = 100, RING_BYTES = 4096 };

struct greeting {
    uint64_t token;
    int32_t rank, channel;
};

/* A peer that a rank is about to send to or receive from. */
struct wish {
    int peer;
    bool sending;
    enum channel channel;
};

ncclResult_t connect_lost(const struct net_address *address)
{
    char text[NET_TEXT_SIZE];

    return log_failure(ncclRemoteError, "socketProgress: Connection closed by remote peer %s",
                       net_describe(address, text));
}

/* With NCCL's usual count, a peer that is gone looks like a hang for a minute. */
ncclResult_t connect_to(ncclComm_t comm, const struct net_address *address, int *fd)
{
    const char *given = getenv("NCCL_SOCKET_RETRY_CNT");
    long retries = given ? strtol(given, NULL, 10) : USUAL_RETRIES;
    char text[NET_TEXT_SIZE];

    for (int attempt = 1; (*fd = net_connect(address, comm->stop)) < 0; attempt++) {
        int error = errno;

        if (error != ECONNREFUSED && error != EHOSTUNREACH && error != ETIMEDOUT)
            return log_failure(ncclSystemError, "socketStartConnect: connect to %s failed : %s",
                               net_describe(address, text), strerror(error));
        if (attempt > retries ||
            poll(&(struct pollfd){comm->stop, POLLIN, 0}, 1, attempt * RETRY_MILLISECONDS) > 0)
            return log_failure(ncclRemoteError,
                               "socketPollConnect: connect to %s returned %s, exceeded error retry "
                               "count after %d attempts",
                               net_describe(address, text), strerror(error), attempt);
    }
    return ncclSuccess;
}

static struct connection *connection_for(ncclComm_t comm, const struct wish *wish)
{
    struct peer *peer = &comm->peers[wish->peer];

    return wish->sending ? &peer->to[wish->channel] : &peer->from[wish->channel];
}

static ncclResult_t outcome(bool moved, ncclComm_t comm, const struct wish *wish)
{
    return moved ? ncclSuccess : connect_lost(&comm->members[wish->peer].address);
}

static ncclResult_t greet(ncclComm_t comm, const struct wish *wish, struct connection *to)
{
    struct greeting greeting = {bootstrap_token(comm->ids), comm->rank, wish->channel};

    if (!wish->sending || to->fd >= 0)
        return ncclSuccess;
    ncclResult_t result = connect_to(comm, &comm->members[wish->peer].address, &to->fd);

    if (result != ncclSuccess)
        return result;
    return outcome(net_send(to->fd, &greeting, sizeof(greeting), comm->stop), comm, wish);
}

/* Takes the next call, whoever makes it. */
static bool accept_any(ncclComm_t comm)
{
    struct greeting greeting;
    int fd = net_accept(comm->listener, comm->stop);

    if (fd < 0)
        return false;
    if (net_receive(fd, &greeting, sizeof(greeting), comm->stop) &&
        greeting.token == bootstrap_token(comm->ids) && greeting.rank >= 0 &&
        greeting.rank < comm->size && greeting.channel >= 0 && greeting.channel < CHANNEL_COUNT)
        comm->peers[greeting.rank].from[greeting.channel].fd = fd;
    else
        close(fd);
    return true;
}

static ncclResult_t answer(ncclComm_t comm, const struct wish *wish, struct connection *from)
{
    if (wish->sending)
        return ncclSuccess;
    while (from->fd < 0 && accept_any(comm))
        continue;
    from->ready = from->fd >= 0 && net_send(from->fd, "", 1, comm->stop);
    return outcome(from->ready, comm, wish);
}

static ncclResult_t hear_answer(ncclComm_t comm, const struct wish *wish, struct connection *to)
{
    to->ready = net_receive(to->fd, &(char){0}, 1, comm->stop);
    return outcome(to->ready, comm, wish);
}

/* All wishes take each step before any takes the next, so that two ranks which send to each other
 * do not wait for each other. */
static ncclResult_t connect_all(ncclComm_t comm, const struct wish *wishes, size_t count)
{
    static __typeof__(greet) *const steps[] = {greet, answer, hear_answer};
    ncclResult_t result = ncclSuccess;

    for (size_t step = 0; step < COUNT_OF(steps); step++)
        for (size_t i = 0; i < count && result == ncclSuccess; i++)
            if (!connection_for(comm, &wishes[i])->ready)
                result = steps[step](comm, &wishes[i], connection_for(comm, &wishes[i]));
    return result;
}

static void wish_for_ring(ncclComm_t comm, enum channel channel, struct wish wishes[2])
{
    wishes[0] = (struct wish){(comm->rank + 1) % comm->size, true, channel};
    wishes[1] = (struct wish){(comm->rank + comm->size - 1) % comm->size, false, channel};
}

/* A message goes round twice, from rank 0, so that no rank starts unless all can. Like those in
 * which NCCL's ranks compare their topologies, it needs more than a small packet. */
ncclResult_t connect_ring(ncclComm_t comm)
{
    struct wish ring[2];
    char message[RING_BYTES] = "";

    wish_for_ring(comm, CHANNEL_BOOTSTRAP, ring);
    ncclResult_t result = connect_all(comm, ring, COUNT_OF(ring));

    for (int turn = 0; turn < 4 && result == ncclSuccess; turn++) {
        const struct wish *wish = &ring[(turn + (comm->rank > 0)) % 2];
        int fd = connection_for(comm, wish)->fd;

        result = outcome(wish->sending ? net_send(fd, message, RING_BYTES, comm->stop)
                                       : net_receive(fd, message, RING_BYTES, comm->stop),
                         comm, wish);
    }
    return result;
}

struct errand {
    ncclComm_t comm;
    struct wish *wishes;
    size_t count;
    pthread_t thread;
    ncclResult_t result;
};

static void *run_errand(void *argument)
{
    struct errand *errand = argument;
    ncclComm_t comm = errand->comm;

    /* Only the network needs the proxy. */
    for (size_t i = 0; i < errand->count && errand->result == ncclSuccess; i++)
        if (comm->members[errand->wishes[i].peer].host != comm->members[comm->rank].host)
            errand->result = needs_shared_memory(comm);
    if (errand->result == ncclSuccess)
        errand->result = connect_all(comm, errand->wishes, errand->count);
    return NULL;
}

static void add_wish(struct errand *errand, struct wish wish)
{
    if (connection_for(errand->comm, &wish)->ready)
        return;
    errand->wishes = must_grow(errand->wishes, errand->count, sizeof(wish));
    errand->wishes[errand->count++] = wish;
}

static void add_wishes(struct errand *errand, const struct operation *operation)
{
    struct wish ring[2];

    errand->comm = operation->comm;
    if (operation->kind != OPERATION_ALLREDUCE) {
        add_wish(errand,
                 (struct wish){operation->peer, operation->kind == OPERATION_SEND, CHANNEL_DIRECT});
    } else if (errand->comm->size > 1) {
        wish_for_ring(errand->comm, CHANNEL_COLLECTIVE, ring);
        add_wish(errand, ring[0]);
        add_wish(errand, ring[1]);
    }
}

/* Each communicator gets a thread, since the ranks of one group may wait for each other. */
ncclResult_t connect_for(const struct operation *operations, size_t count)
{
    struct errand *errands = must_calloc(count + 1, sizeof(*errands));
    ncclResult_t result = ncclSuccess;

    for (size_t i = 0; i < count; i++) {
        struct errand *errand = errands;

        while (errand->comm && errand->comm != operations[i].comm)
            errand++;
        add_wishes(errand, &operations[i]);
    }
    for (struct errand *errand = errands; errand->comm; errand++)
        if (errand->count > 0)
            errand->thread = node_start_thread(run_errand, errand);
    for (struct errand *errand = errands; errand->comm; errand++) {
        if (errand->count > 0)
            pthread_join(errand->thread, NULL);
        if (result == ncclSuccess)
            result = errand->result;
        free(errand->wishes);
    }
    free(errands);
    return result;
}
