/* nccl_comm.c - the NCCL stand-in: the life of a communicator.
 *
 * Communicators are never freed, which lets a stale handle be refused. */
#include "common/base/clock.h"
#include "tests/sim/comm.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define CONFIG_MAGIC 0xcafebeefU

/* Headers before 2.23 lack it. */
ncclResult_t ncclCommInitRankScalable(ncclComm_t *comm, int size, int rank, int id_count,
                                      ncclUniqueId *ids, ncclConfig_t *config);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ncclComm_t comms;

ncclResult_t comm_check(ncclComm_t handle)
{
    pthread_mutex_lock(&lock);
    ncclComm_t comm = comms;

    while (comm && comm != handle)
        comm = comm->next;
    pthread_mutex_unlock(&lock);
    if (comm && !comm->ended)
        return ncclSuccess;
    log_failure(ncclInvalidArgument, "Error: corrupted comm object detected");
    return ncclInvalidArgument;
}

static ncclResult_t refuse_shared_gpus(ncclComm_t comm)
{
    for (int a = 0; a < comm->size; a++)
        for (int b = a + 1; b < comm->size; b++) {
            const struct member *first = &comm->members[a], *second = &comm->members[b];

            if (first->host == second->host && first->gpu == second->gpu)
                return log_failure(
                    ncclInvalidUsage,
                    "Duplicate GPU detected : rank %d and rank %d both on CUDA device %x000", a, b,
                    node_pci(first->gpu).bus);
        }
    return ncclSuccess;
}

/* Releases before 2.23.4 do not compare versions. */
static ncclResult_t refuse_other_versions(ncclComm_t comm)
{
    int own = comm->members[comm->rank].version;

    for (int rank = 0; own >= NCCL_VERSION(2, 23, 4) && rank < comm->size; rank++)
        if (comm->members[rank].version != own)
            return log_failure(
                ncclInvalidUsage,
                "Mismatched NCCL version detected : rank %d version %d rank %d version %d", rank,
                comm->members[rank].version, comm->rank, own);
    return ncclSuccess;
}

static ncclResult_t join(ncclComm_t comm)
{
    const char *host = getenv("NCCL_HOSTID");
    int gpu = comm->context->gpu;
    const char *network = fault_text(FAULT_NETWORK, gpu, "Socket");
    char text[NET_TEXT_SIZE];

    if (!host)
        host = node_host();
    struct member self = {.host = node_hash(host, strlen(host)), .gpu = gpu};

    ncclGetVersion(&self.version);
    node_trace(gpu, "comm_init id=%08x ids=%d rank=%d size=%d",
               node_hash(comm->ids, sizeof(*comm->ids)), comm->id_count, comm->rank, comm->size);
    clock_sleep(fault_number(FAULT_SLOW_NCCL_INIT, gpu, 0));
    fault_hang_or_crash(FAULT_HANG_NCCL_INIT, FAULT_CRASH_NCCL_INIT, gpu);
    if (fault_on(FAULT_NCCL_INIT_ERROR, gpu))
        return log_failure(ncclSystemError, "%s", fault_text(FAULT_NCCL_INIT_ERROR, gpu, ""));
    ncclResult_t result = needs_nvml();

    if (result != ncclSuccess)
        return result;
    if (!net_interface())
        return log_failure(ncclInvalidUsage, "Bootstrap : no socket interface found");
    comm->listener = net_listen(&self.address);
    if (comm->listener < 0)
        return log_failure(ncclSystemError, "NET/Socket : cannot listen: %s", strerror(errno));
    log_info("NET/%s : Using [0]%s:%s", network, net_interface(),
             net_describe(&self.address, text));
    log_info("Using network %s", network);

    result = bootstrap_join(comm, &self);
    if (result == ncclSuccess)
        result = refuse_other_versions(comm);
    if (result == ncclSuccess)
        result = refuse_shared_gpus(comm);
    if (result == ncclSuccess && self.version < NCCL_VERSION(2, 22, 0))
        result = needs_shared_memory(comm);
    if (result == ncclSuccess)
        log_info("comm %p rank %d nranks %d - Init COMPLETE", (void *)comm, comm->rank, comm->size);
    return result;
}

static void *run_starter(void *argument)
{
    ncclComm_t comm = argument;

    comm->state = join(comm);
    return NULL;
}

void comm_start(ncclComm_t comm)
{
    comm->starter = node_start_thread(run_starter, comm);
    comm->has_starter = true;
}

static void wait_until_idle(ncclComm_t comm)
{
    if (comm->has_starter)
        pthread_join(comm->starter, NULL);
    comm->has_starter = false;
    while (comm->queued > 0)
        usleep(1000);
}

static void close_if_open(int fd)
{
    if (fd >= 0)
        close(fd);
}

static void end(ncclComm_t comm)
{
    wait_until_idle(comm);
    comm->ended = true;
    for (int rank = 0; rank < comm->size; rank++)
        for (int channel = 0; channel < CHANNEL_COUNT; channel++) {
            close_if_open(comm->peers[rank].to[channel].fd);
            close_if_open(comm->peers[rank].from[channel].fd);
        }
    close_if_open(comm->listener);
    close_if_open(comm->stop);
    close_if_open(comm->pool);
    if (comm->pool_path)
        unlink(comm->pool_path);
}

ncclResult_t comm_await(ncclComm_t *handle)
{
    ncclComm_t comm = *handle;

    if (!comm->blocking)
        return ncclInProgress;
    wait_until_idle(comm);
    if (comm->state != ncclSuccess) {
        end(comm);
        *handle = NULL;
    }
    return comm->state;
}

static bool is_blocking(const ncclConfig_t *config)
{
    const char *setting = getenv("NCCL_COMM_BLOCKING");

    return setting ? strcmp(setting, "0") != 0 : !config || config->blocking != 0;
}

static ncclComm_t create(int size, int id_count, const ncclUniqueId *ids)
{
    ncclComm_t comm = must_calloc(1, sizeof(*comm));

    comm->size = size;
    comm->id_count = id_count;
    comm->ids = memcpy(must_calloc(id_count, sizeof(*ids)), ids, id_count * sizeof(*ids));
    comm->members = must_calloc(size, sizeof(*comm->members));
    comm->peers = must_calloc(size, sizeof(*comm->peers));
    for (int rank = 0; rank < size; rank++)
        for (int channel = 0; channel < CHANNEL_COUNT; channel++)
            comm->peers[rank].to[channel].fd = comm->peers[rank].from[channel].fd = -1;
    comm->listener = comm->pool = -1;
    comm->stop = eventfd(0, EFD_CLOEXEC);
    comm->state = ncclInProgress;
    pthread_mutex_init(&comm->running, NULL);
    pthread_mutex_lock(&lock);
    comm->next = comms;
    comms = comm;
    pthread_mutex_unlock(&lock);
    return comm;
}

ncclResult_t ncclCommInitRankScalable(ncclComm_t *handle, int size, int rank, int id_count,
                                      ncclUniqueId *ids, ncclConfig_t *config)
{
    CUcontext context;

    if (!handle || !ids || rank < 0 || rank >= size || id_count < 1 || id_count > size)
        return log_failure(ncclInvalidArgument, "Invalid rank requested : %d/%d", rank, size);
    if (config && config->magic != CONFIG_MAGIC)
        return log_failure(ncclInvalidArgument,
                           "ncclConfig_t argument not initialized via NCCL_CONFIG_INITIALIZER");
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    const struct driver_services *driver = library ? dlsym(library, "ddp_sim_driver") : NULL;

    if (!driver)
        return log_failure(ncclUnhandledCudaError, "Cuda failure 'no simulated driver'");
    CUresult status = driver->runtime_context(&context);

    if (status != CUDA_SUCCESS)
        return log_failure(ncclUnhandledCudaError, "Cuda failure %d", (int)status);
    ncclComm_t comm = create(size, id_count, ids);

    comm->driver = driver;
    comm->context = context;
    comm->rank = rank;
    comm->blocking = is_blocking(config);
    *handle = comm;
    return group_add_comm(handle);
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t *config)
{
    return ncclCommInitRankScalable(comm, size, rank, 1, &id, config);
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int size, ncclUniqueId id, int rank)
{
    return ncclCommInitRankScalable(comm, size, rank, 1, &id, NULL);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state)
{
    if (comm_check(comm) != ncclSuccess || !state)
        return ncclInvalidArgument;
    *state = comm->state;
    return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm)
{
    if (comm_check(comm) != ncclSuccess || comm->state == ncclInProgress)
        return ncclInvalidArgument;
    wait_until_idle(comm);
    return comm->state;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    if (!comm)
        return ncclSuccess;
    if (comm_check(comm) != ncclSuccess || comm->state == ncclInProgress)
        return ncclInvalidArgument;
    node_trace(comm->context->gpu, "comm_destroy");
    end(comm);
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    if (!comm)
        return ncclSuccess;
    if (comm_check(comm) != ncclSuccess)
        return ncclInvalidArgument;
    node_trace(comm->context->gpu, "comm_abort");
    fault_hang_or_crash(FAULT_HANG_ABORT, FAULT_CRASH_ABORT, comm->context->gpu);
    eventfd_write(comm->stop, 1);
    end(comm);
    return ncclSuccess;
}
