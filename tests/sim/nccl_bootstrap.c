/* nccl_bootstrap.c - the NCCL stand-in: unique IDs, and how ranks meet through them.
 *
 * An ID is the address of a thread in its maker, and a secret. The thread waits, for ever if need
 * be, until every rank has checked in; it then stops listening and sends each the table of all.
 * So an ID serves once, and dies with its maker. None of this needs a GPU. */
#include "tests/sim/comm.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

enum { MOST_RANKS = 1 << 16 };

struct id {
    uint64_t token;
    struct net_address address;
};

_Static_assert(sizeof(struct id) <= BACKSTAGE_ID_BYTES, "an ID fits beside the real one");

struct check_in {
    uint64_t token;
    int32_t rank, size;
    struct member member;
};

struct root {
    uint64_t token;
    int listener;
    int size; /* 0 until the first rank says */
    int *sockets;
    struct member *members;
};

/* False if the ranks contradict each other. Takes over `fd`. */
static bool admit(struct root *root, const struct check_in *guest, int fd)
{
    if (root->size == 0 && guest->size > 0 && guest->size <= MOST_RANKS) {
        root->size = guest->size;
        root->members = must_calloc(root->size, sizeof(*root->members));
        root->sockets = must_calloc(root->size, sizeof(*root->sockets));
        for (int rank = 0; rank < root->size; rank++)
            root->sockets[rank] = -1;
    }
    if (guest->size != root->size || guest->rank < 0 || guest->rank >= root->size ||
        root->sockets[guest->rank] >= 0) {
        log_failure(ncclInvalidUsage, "Bootstrap Root : rank %d of %d does not fit those before it",
                    guest->rank, guest->size);
        close(fd);
        return false;
    }
    root->sockets[guest->rank] = fd;
    root->members[guest->rank] = guest->member;
    return true;
}

static bool gather(struct root *root)
{
    for (int arrived = 0; arrived == 0 || arrived < root->size;) {
        struct check_in guest;
        int fd = net_accept(root->listener, -1);

        if (fd < 0)
            return false;
        if (!net_receive(fd, &guest, sizeof(guest), -1) || guest.token != root->token)
            close(fd);
        else if (admit(root, &guest, fd))
            arrived++;
        else
            return false;
    }
    return true;
}

static void *serve(void *argument)
{
    struct root *root = argument;
    bool complete = gather(root);

    close(root->listener);
    for (int rank = 0; rank < root->size; rank++) {
        if (complete)
            net_send(root->sockets[rank], root->members, root->size * sizeof(*root->members), -1);
        if (root->sockets[rank] >= 0)
            close(root->sockets[rank]);
    }
    free(root->sockets);
    free(root->members);
    free(root);
    return NULL;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *opaque)
{
    struct id id;

    faults_load();
    if (!opaque)
        return log_failure(ncclInvalidArgument, "GetUniqueId : out argument is NULL");
    if (!net_interface())
        return log_failure(ncclInvalidUsage, "Bootstrap : no socket interface found");
    memset(&id, 0, sizeof(id));
    if (getrandom(&id.token, sizeof(id.token), 0) != sizeof(id.token))
        return log_failure(ncclSystemError, "Bootstrap : no random bytes");
    int listener = net_listen(&id.address);

    if (listener < 0)
        return log_failure(ncclSystemError, "Bootstrap : cannot listen: %s", strerror(errno));
    struct root *root = must_calloc(1, sizeof(*root));

    root->token = id.token;
    root->listener = listener;
    pthread_detach(node_start_thread(serve, root));
    memset(opaque, 0, sizeof(*opaque));
    memcpy(opaque, &id, sizeof(id));
    node_trace(ANY_GPU, "unique_id id=%08x", node_hash(opaque, sizeof(*opaque)));
    return ncclSuccess;
}

static struct id read_id(const ncclUniqueId *opaque)
{
    struct id id;

    memcpy(&id, opaque, sizeof(id));
    return id;
}

uint64_t bootstrap_token(const ncclUniqueId *id)
{
    return read_id(id).token;
}

static ncclResult_t check_in(ncclComm_t comm, struct id id, const struct member *self)
{
    struct check_in guest;
    int fd;
    ncclResult_t result = connect_to(comm, &id.address, &fd);

    if (result != ncclSuccess)
        return result;
    memset(&guest, 0, sizeof(guest));
    guest.token = id.token;
    guest.rank = comm->rank;
    guest.size = comm->size;
    guest.member = *self;
    if (!net_send(fd, &guest, sizeof(guest), comm->stop) ||
        !net_receive(fd, comm->members, comm->size * sizeof(*comm->members), comm->stop))
        result = connect_lost(&id.address);
    close(fd);
    return result;
}

/* The real one sends each rank to just one of several IDs; the conditions for success are alike. */
ncclResult_t bootstrap_join(ncclComm_t comm, const struct member *self)
{
    ncclResult_t result = ncclSuccess;

    for (int i = 0; i < comm->id_count && result == ncclSuccess; i++)
        result = check_in(comm, read_id(&comm->ids[i]), self);
    return result == ncclSuccess ? connect_ring(comm) : result;
}
