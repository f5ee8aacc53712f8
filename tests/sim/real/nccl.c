/* nccl.c - a libnccl.so.2 that runs NVIDIA's own on stand-in GPUs.
 *
 * Each call goes first to the real library, which does all that it does on the host: bootstrap,
 * topology, proxy, connections. Its kernels never run. So if it agrees, the same call goes to the
 * stand-in, which moves the data and plays the faults. An ID and a communicator hold one of each.
 */
#include "common/base/text.h"
#include "tests/sim/backstage.h"
#include "tests/sim/faults.h"
#include "tests/sim/node.h"
#include "tests/sim/real/runtime.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* nccl.h gives the first two no prototype, and lacks the third before 2.23. */
ncclResult_t ncclGroupStart(void);
ncclResult_t ncclGroupEnd(void);
ncclResult_t ncclCommInitRankScalable(ncclComm_t *comm, int size, int rank, int id_count,
                                      ncclUniqueId *ids, ncclConfig_t *config);

#define REAL(function) ((__typeof__(function) *)dlsym(real.handle, #function))
#define STAND_IN(function) ((__typeof__(function) *)dlsym(stand_in, #function))

/* The real library leaves the end of an ID unused. */
enum { STAND_IN_ID_AT = NCCL_UNIQUE_ID_BYTES - BACKSTAGE_ID_BYTES };
enum { LOG_WARN = 2, LOG_INFO = 3, LOG_INIT = 1 };

struct ncclComm {
    ncclComm_t real, stand_in;
};

static struct image real;
static void *stand_in;
static struct backstage *backstage;
static void (*real_log)(int level, unsigned long subsystems, const char *file, int line,
                        const char *format, ...);

static void log_for_stand_in(bool warning, const char *message)
{
    real_log(warning ? LOG_WARN : LOG_INFO, LOG_INIT, "simulated.cc", 1, "%s", message);
}

/* The proxy polls for kernels that never run, which would take a core for each GPU. */
static int yield_for_longer(void)
{
    return usleep(2000);
}

static char *beside_us(const char *name)
{
    Dl_info self;

    dladdr(&real, &self);
    const char *slash = strrchr(self.dli_fname, '/');

    return must_format("%.*s%s", slash ? (int)(slash + 1 - self.dli_fname) : 0, self.dli_fname,
                       name);
}

__attribute__((constructor)) static void load(void)
{
    const char *chosen = getenv("DDP_SIM_REAL_NCCL");
    char *real_path = chosen && *chosen ? must_strdup(chosen) : beside_us("nvidia-nccl.so");
    char *stand_in_path = beside_us("stand-in-nccl.so");

    real = image_load(real_path);
    image_bind_to_itself(&real); /* in a program that is linked with us, we come first */
    runtime_install(&real);
    image_divert_import(&real, "sched_yield", yield_for_longer);
    real_log = image_find(&real, "_Z12ncclDebugLog17ncclDebugLogLevelmPKciS1_z");
    if (!real_log)
        node_die("%s lacks ncclDebugLog", real_path);
    stand_in = dlopen(stand_in_path, RTLD_NOW);
    backstage = stand_in ? dlsym(stand_in, "ddp_sim_backstage") : NULL;
    if (!backstage)
        node_die("%s", dlerror());
    backstage->log = log_for_stand_in;
    free(real_path);
    free(stand_in_path);
}

static bool failed(ncclResult_t result)
{
    return result != ncclSuccess && result != ncclInProgress;
}

static ncclResult_t both(ncclResult_t of_real, ncclResult_t of_stand_in)
{
    return failed(of_real) || of_stand_in == ncclSuccess ? of_real : of_stand_in;
}

ncclResult_t ncclGetVersion(int *version)
{
    return fault_on(FAULT_NCCL_VERSION, ANY_GPU) ? STAND_IN(ncclGetVersion)(version)
                                                 : REAL(ncclGetVersion)(version);
}

const char *ncclGetErrorString(ncclResult_t result)
{
    return REAL(ncclGetErrorString)(result);
}

const char *ncclGetLastError(ncclComm_t comm)
{
    return REAL(ncclGetLastError)(comm ? comm->real : NULL);
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
    ncclUniqueId second;
    ncclResult_t result = REAL(ncclGetUniqueId)(id);

    if (result == ncclSuccess)
        result = STAND_IN(ncclGetUniqueId)(&second);
    if (result == ncclSuccess)
        memcpy(id->internal + STAND_IN_ID_AT, &second, BACKSTAGE_ID_BYTES);
    return result;
}

/* Follows the real library's start of a communicator, which gave `result`. */
static ncclResult_t start_stand_in(ncclResult_t result, ncclComm_t comm, int size, int rank,
                                   const ncclUniqueId *id, ncclConfig_t *config)
{
    ncclUniqueId second = {0};

    if (failed(result))
        return result;
    memcpy(&second, id->internal + STAND_IN_ID_AT, BACKSTAGE_ID_BYTES);
    return both(result,
                STAND_IN(ncclCommInitRankConfig)(&comm->stand_in, size, second, rank, config));
}

ncclResult_t ncclCommInitRank(ncclComm_t *handle, int size, ncclUniqueId id, int rank)
{
    ncclComm_t comm = *handle = must_calloc(1, sizeof(*comm));
    ncclResult_t result = REAL(ncclCommInitRank)(&comm->real, size, id, rank);

    return start_stand_in(result, comm, size, rank, &id, NULL);
}

static ncclResult_t init_scalable(ncclComm_t *handle, int size, int rank, int id_count,
                                  ncclUniqueId *ids, ncclConfig_t *config)
{
    ncclComm_t comm = *handle = must_calloc(1, sizeof(*comm));
    ncclResult_t result =
        REAL(ncclCommInitRankScalable)(&comm->real, size, rank, id_count, ids, config);

    return start_stand_in(result, comm, size, rank, ids, config);
}

/* dlsym() calls this, and so finds the function only if the real release has it. */
__attribute__((used)) static __typeof__(init_scalable) *resolve_scalable(void)
{
    return image_find(&real, "ncclCommInitRankScalable") ? init_scalable : NULL;
}

__typeof__(init_scalable) ncclCommInitRankScalable __attribute__((ifunc("resolve_scalable")));

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state)
{
    ncclResult_t of_stand_in = ncclSuccess;
    ncclResult_t result = REAL(ncclCommGetAsyncError)(comm->real, state);

    if (result != ncclSuccess)
        return result;
    result = STAND_IN(ncclCommGetAsyncError)(comm->stand_in, &of_stand_in);
    *state = both(*state, of_stand_in);
    return result;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    /* The real one would wait for its kernels. */
    ncclResult_t result =
        both(REAL(ncclCommAbort)(comm->real), STAND_IN(ncclCommDestroy)(comm->stand_in));

    free(comm);
    return result;
}

ncclResult_t ncclAllReduce(const void *input, void *output, size_t count, ncclDataType_t type,
                           ncclRedOp_t reduction, ncclComm_t comm, cudaStream_t stream)
{
    ncclResult_t result =
        REAL(ncclAllReduce)(input, output, count, type, reduction, comm->real, stream);

    if (failed(result))
        return result;
    return both(result, STAND_IN(ncclAllReduce)(input, output, count, type, reduction,
                                                comm->stand_in, stream));
}

ncclResult_t ncclSend(const void *input, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream)
{
    ncclResult_t result = REAL(ncclSend)(input, count, type, peer, comm->real, stream);

    if (failed(result))
        return result;
    return both(result, STAND_IN(ncclSend)(input, count, type, peer, comm->stand_in, stream));
}

ncclResult_t ncclRecv(void *output, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream)
{
    ncclResult_t result = REAL(ncclRecv)(output, count, type, peer, comm->real, stream);

    if (failed(result))
        return result;
    return both(result, STAND_IN(ncclRecv)(output, count, type, peer, comm->stand_in, stream));
}

ncclResult_t ncclGroupStart(void)
{
    ncclResult_t result = REAL(ncclGroupStart)();

    return both(result, STAND_IN(ncclGroupStart)());
}

ncclResult_t ncclGroupEnd(void)
{
    ncclResult_t result = REAL(ncclGroupEnd)();

    if (failed(result))
        backstage->fail_group(result);
    return both(result, STAND_IN(ncclGroupEnd)());
}
