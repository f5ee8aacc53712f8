/* driver.c - the CUDA driver, loaded on demand. */
#include "common/base/alloc.h"
#include "gpu/cuda/driver.h"
#include "gpu/cuda/dynamic.h"

#include <ctype.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

struct cuda_api cuda;

static const struct dynamic_symbol symbols[] = {
    {"cuInit", &cuda.Init, false},
    {"cuDriverGetVersion", &cuda.DriverGetVersion, false},
    {"cuGetErrorName", &cuda.GetErrorName, false},
    {"cuGetErrorString", &cuda.GetErrorString, false},
    {"cuDeviceGetCount", &cuda.DeviceGetCount, false},
    {"cuDeviceGet", &cuda.DeviceGet, false},
    {"cuDeviceGetName", &cuda.DeviceGetName, false},
    {"cuDeviceGetUuid", &cuda.DeviceGetUuid, true},
    {"cuDeviceGetUuid_v2", &cuda.DeviceGetUuid, true}, /* tells MIG instances apart */
    {"cuDeviceGetPCIBusId", &cuda.DeviceGetPCIBusId, false},
    {"cuDeviceGetAttribute", &cuda.DeviceGetAttribute, false},
    {"cuDeviceCanAccessPeer", &cuda.DeviceCanAccessPeer, false},
    {"cuDeviceGetP2PAttribute", &cuda.DeviceGetP2PAttribute, true},
    {"cuDevicePrimaryCtxRetain", &cuda.DevicePrimaryCtxRetain, false},
    {"cuCtxSetCurrent", &cuda.CtxSetCurrent, false},
    {"cuCtxEnablePeerAccess", &cuda.CtxEnablePeerAccess, false},
    {"cuModuleLoadData", &cuda.ModuleLoadData, false},
    {"cuModuleGetFunction", &cuda.ModuleGetFunction, false},
    {"cuLaunchKernel", &cuda.LaunchKernel, false},
    {"cuMemGetInfo_v2", &cuda.MemGetInfo, false},
    {"cuMemAlloc_v2", &cuda.MemAlloc, false},
    {"cuMemcpyHtoDAsync_v2", &cuda.MemcpyHtoDAsync, false},
    {"cuMemcpyDtoHAsync_v2", &cuda.MemcpyDtoHAsync, false},
    {"cuMemcpyDtoDAsync_v2", &cuda.MemcpyDtoDAsync, false},
    {"cuIpcGetMemHandle", &cuda.IpcGetMemHandle, true},
    {"cuIpcOpenMemHandle_v2", &cuda.IpcOpenMemHandle, true},
    {"cuStreamCreate", &cuda.StreamCreate, false},
    {"cuStreamQuery", &cuda.StreamQuery, false},
    {"cuEventCreate", &cuda.EventCreate, false},
    {"cuEventRecord", &cuda.EventRecord, false},
    {"cuEventElapsedTime", &cuda.EventElapsedTime, false},
};

static const char *missing_symbol;
static CUresult init_result;

/* The driver reserves far more address space than it uses, and does not say when it cannot. */
static const char *limit_at_work(void)
{
    static char words[64];
    struct rlimit space;
    if (getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur != RLIM_INFINITY)
        snprintf(words, sizeof(words), ", under ulimit -v %lu",
                 (unsigned long)(space.rlim_cur >> 10));
    return words;
}

const char *driver_load(void)
{
    static bool tried;
    static char *error;
    if (tried)
        return error;
    tried = true;
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        error = must_format("no CUDA driver: %s%s", dlerror(), limit_at_work());
    else if ((missing_symbol = dynamic_bind(library, symbols, COUNT_OF(symbols))))
        error = must_format("the CUDA driver lacks %s", missing_symbol);
    return error;
}

const char *driver_init(void)
{
    static bool tried;
    static const char *error;
    if (tried)
        return error;
    tried = true;
    if ((error = driver_load()))
        return error;
    char text[DRIVER_TEXT_SIZE];
    if ((init_result = cuda.Init(0)) != CUDA_SUCCESS)
        error = must_format("cuInit: %s%s", driver_describe(init_result, text), limit_at_work());
    return error;
}

bool driver_is_broken(void)
{
    return init_result != CUDA_SUCCESS && init_result != CUDA_ERROR_NO_DEVICE &&
           init_result != CUDA_ERROR_STUB_LIBRARY;
}

bool driver_lacks_library(void)
{
    return driver_load() || init_result == CUDA_ERROR_STUB_LIBRARY ||
           init_result == CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE;
}

bool driver_is_too_old(void)
{
    return missing_symbol != NULL;
}

const char *driver_describe(CUresult result, char text[DRIVER_TEXT_SIZE])
{
    const char *name = NULL, *meaning = NULL;
    if (cuda.GetErrorName(result, &name) == CUDA_SUCCESS &&
        cuda.GetErrorString(result, &meaning) == CUDA_SUCCESS)
        snprintf(text, DRIVER_TEXT_SIZE, "%s (%s)", name, meaning);
    else
        snprintf(text, DRIVER_TEXT_SIZE, "CUDA error %d", (int)result);
    return text;
}

void driver_pci_address(CUdevice device, char pci[DRIVER_PCI_SIZE])
{
    char given[DRIVER_PCI_SIZE] = "";
    if (cuda.DeviceGetPCIBusId(given, sizeof(given) - 1, device) != CUDA_SUCCESS)
        given[0] = '\0';
    const char *from = given;
    while (*from == '0' && strcspn(from, ":") > 4)
        from++;
    do
        *pci++ = (char)tolower((unsigned char)*from);
    while (*from++);
}
