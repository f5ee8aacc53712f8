/* comm.h - what the parts of the NCCL stand-in share. */
#pragma once

#include "tests/sim/backstage.h"
#include "tests/sim/driver.h"
#include "tests/sim/net.h"

#include <nccl.h>

/* What every rank learns of every other. */
struct member {
    struct net_address address;
    uint32_t host;
    int gpu;
    int version;
};

/* Collectives and send/receive never share a connection, and each carries data one way. */
enum channel { CHANNEL_BOOTSTRAP, CHANNEL_COLLECTIVE, CHANNEL_DIRECT, CHANNEL_COUNT };

struct connection {
    int fd;     /* -1 until first used */
    bool ready; /* both ends have asked for it */
};

struct peer {
    struct connection to[CHANNEL_COUNT], from[CHANNEL_COUNT];
};

struct ncclComm {
    ncclComm_t next;
    const struct driver_services *driver;
    CUcontext context;
    int rank, size;
    bool blocking;
    ncclUniqueId *ids;
    int id_count;
    struct member *members;
    struct peer *peers;
    int listener;
    int pool;        /* a file in /dev/shm, or -1 */
    char *pool_path; /* NULL if it has no name */
    int stop;        /* an eventfd that ncclCommAbort() makes readable */
    pthread_t starter;
    bool has_starter;
    _Atomic ncclResult_t state; /* what ncclCommGetAsyncError() tells */
    _Atomic int queued;         /* work that has not left its stream */
    _Atomic bool ended;
    pthread_mutex_t running; /* one operation at a time, whatever their streams */
};

enum operation_kind { OPERATION_ALLREDUCE, OPERATION_SEND, OPERATION_RECEIVE };

struct operation {
    enum operation_kind kind;
    ncclComm_t comm;
    CUstream stream;
    CUdeviceptr input, output;
    size_t bytes;
    int peer;
};

/* Meets the other ranks through each of the IDs, and fills `members`. */
ncclResult_t bootstrap_join(ncclComm_t comm, const struct member *self);

/* The secret of an ID, which tells its ranks from strangers. */
uint64_t bootstrap_token(const ncclUniqueId *id);

/* Connects a new socket, and tries again as often as NCCL would. */
ncclResult_t connect_to(ncclComm_t comm, const struct net_address *address, int *fd);

/* These return once this rank's neighbours, or the operations' peers, have done the same. */
ncclResult_t connect_ring(ncclComm_t comm);
ncclResult_t connect_for(const struct operation *operations, size_t count);

/* Logs that a connection broke, and returns the error. */
ncclResult_t connect_lost(const struct net_address *address);

ncclResult_t needs_nvml(void);

/* Makes the proxy's queue in /dev/shm, unless it is there. */
ncclResult_t needs_shared_memory(ncclComm_t comm);

ncclResult_t comm_check(ncclComm_t comm);

/* Starts to join, on a thread; comm_await() waits for that if the communicator is blocking. */
void comm_start(ncclComm_t comm);
ncclResult_t comm_await(ncclComm_t *comm);

void group_fail(ncclResult_t error);

/* Starts and awaits it, now or at the end of the calling thread's group. */
ncclResult_t group_add_comm(ncclComm_t *comm);

/* Queues one all-reduce, or any sends and receives, which share a communicator and a stream. */
ncclResult_t transfer_submit(const struct operation *operations, size_t count);

void log_info(const char *format, ...) PRINTF_LIKE(1, 2);

/* Logs a warning, keeps it for ncclGetLastError(), and returns `result`. */
ncclResult_t log_failure(ncclResult_t result, const char *format, ...) PRINTF_LIKE(2, 3);
