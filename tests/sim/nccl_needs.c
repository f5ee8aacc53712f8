/* nccl_needs.c - the NCCL stand-in: what NCCL needs of a node, and the stand-in would not.
 *
 * It makes the same calls, so that it fails and leaves files behind where NCCL would. */
#include "tests/sim/comm.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { POOL_BYTES = 34210180 }; /* the proxy's queue in 2.28.9 */

/* One GPU that NVML has lost stops NCCL on all the others too. */
ncclResult_t needs_nvml(void)
{
#ifndef HAVE_NVML
    return ncclSuccess; /* this build has no stand-in for it */
#endif
    void *nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW), *device;

    if (!nvml)
        return log_failure(ncclSystemError, "Failed to open libnvidia-ml.so.1");
    int (*init)(void) = dlsym(nvml, "nvmlInit_v2");
    int (*get_count)(unsigned *) = dlsym(nvml, "nvmlDeviceGetCount_v2");
    int (*get_handle)(unsigned, void **) = dlsym(nvml, "nvmlDeviceGetHandleByIndex_v2");
    const char *(*describe)(int) = dlsym(nvml, "nvmlErrorString");
    unsigned count = 0;
    int error = init();

    if (error)
        return log_failure(ncclSystemError, "nvmlInit_v2() failed: %s", describe(error));
    get_count(&count);
    for (unsigned index = 0; index < count; index++)
        if ((error = get_handle(index, &device)))
            return log_failure(ncclSystemError, "nvmlDeviceGetHandleByIndex(%u) failed: %s", index,
                               describe(error));
    return ncclSuccess;
}

/* From 2.22 on, the file keeps its name until every rank of the host has opened it, which as a rule
 * only its maker does. */
static bool keeps_its_name(ncclComm_t comm)
{
    const struct member *self = &comm->members[comm->rank];
    int neighbours = -1;

    for (int rank = 0; rank < comm->size; rank++)
        neighbours += comm->members[rank].host == self->host;
    return neighbours > 0 && self->version >= NCCL_VERSION(2, 22, 0);
}

ncclResult_t needs_shared_memory(ncclComm_t comm)
{
    char path[] = "/dev/shm/nccl-XXXXXX";

    if (comm->pool >= 0 || ddp_sim_backstage.log)
        return ncclSuccess;
    comm->pool = mkstemp(path);
    int error = comm->pool < 0 ? errno : posix_fallocate(comm->pool, 0, POOL_BYTES);

    if (!error && keeps_its_name(comm))
        comm->pool_path = must_strdup(path);
    else if (comm->pool >= 0)
        unlink(path);
    if (!error)
        return ncclSuccess;
    return log_failure(ncclSystemError,
                       "Error while creating shared memory segment %s (size %d), error: %s (%d)",
                       path, POOL_BYTES - (int)sizeof(int), strerror(error), error);
}
