/* runtime.c - the CUDA runtime that the real libnccl gets in place of the one linked into it.
 *
 * Questions about devices go to the stand-in driver. NCCL's own device memory is address space with
 * nothing in it, since only its kernels would read it, and they never run. Its streams and events
 * are always idle. A call that is not listed here fails, and NCCL's log says where. */
#include "common/base/text.h"
#include "tests/sim/driver.h"
#include "tests/sim/real/runtime.h"

#include <ctype.h>
#include <cuda_runtime_api.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { GRANULE = 2 << 20, IPC_BYTES = 64 << 20, SHARED_BYTES_PER_BLOCK = 227 << 10 };

/* The runtime's and the driver's codes agree wherever both have one, so all of these return int. */
static int runtime_version;

static int succeed(void)
{
    return cudaSuccess;
}

static int refuse(void)
{
    return cudaErrorNotSupported;
}

static int get_device(int *device)
{
    int driver = 0;

    TRY(cuDriverGetVersion(&driver));
    if (driver / 1000 < runtime_version / 1000)
        return cudaErrorInsufficientDriver;
    TRY(cuInit(0));
    if (cuCtxGetDevice(device) != CUDA_SUCCESS)
        *device = 0;
    return cudaSuccess;
}

static int set_device(int device)
{
    CUcontext context;

    TRY(cuInit(0));
    TRY(cuDevicePrimaryCtxRetain(&context, device));
    return cuCtxSetCurrent(context);
}

static int get_attribute(int *value, CUdevice_attribute attribute, int device)
{
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
        *value = SHARED_BYTES_PER_BLOCK;
        break;
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
        *value = 1;
        break;
    default:
        if (cuDeviceGetAttribute(value, attribute, device) != CUDA_SUCCESS)
            *value = 0; /* no multicast, no fabric handles, no GPUDirect */
    }
    return cudaSuccess;
}

/* What follows totalGlobalMem lies elsewhere in each major release of CUDA. */
static int get_properties(struct cudaDeviceProp *properties, int device)
{
    memset(properties, 0, offsetof(struct cudaDeviceProp, totalGlobalMem));
    TRY(cuDeviceGetName(properties->name, sizeof(properties->name), device));
    TRY(cuDeviceGetUuid(&properties->uuid, device));
    return cuDeviceTotalMem(&properties->totalGlobalMem, device);
}

static int map(void **address, size_t bytes, int protection)
{
    *address =
        mmap(NULL, bytes + 1, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return *address == MAP_FAILED ? cudaErrorMemoryAllocation : cudaSuccess;
}

static int allocate_on_device(void **address, size_t bytes)
{
    return map(address, bytes, PROT_NONE);
}

static int allocate_on_host(void **address, size_t bytes)
{
    return map(address, bytes, PROT_READ | PROT_WRITE);
}

static int open_ipc_memory(void **address)
{
    return allocate_on_device(address, IPC_BYTES);
}

static int make_handle(uintptr_t *handle)
{
    static _Atomic uintptr_t last = 0x1000; /* the lowest values name the default streams */

    *handle = ++last;
    return cudaSuccess;
}

static int export_handle(int *fd)
{
    *fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    return *fd < 0 ? cudaErrorOperatingSystem : cudaSuccess;
}

static int give_same(void **result, void *given)
{
    *result = given;
    return cudaSuccess;
}

static int get_granularity(size_t *bytes)
{
    *bytes = GRANULE;
    return cudaSuccess;
}

static int get_range(CUdeviceptr *base, size_t *bytes, CUdeviceptr address)
{
    if (base)
        *base = address;
    return bytes ? get_granularity(bytes) : cudaSuccess;
}

static int describe_pointer(struct cudaPointerAttributes *attributes, void *address)
{
    attributes->type = cudaMemoryTypeDevice;
    attributes->devicePointer = address;
    attributes->hostPointer = NULL;
    return get_device(&attributes->device);
}

static int get_capture_status(cudaStream_t stream, enum cudaStreamCaptureStatus *status)
{
    (void)stream;
    *status = cudaStreamCaptureStatusNone;
    return cudaSuccess;
}

static int run_on_host(cudaStream_t stream, cudaHostFn_t function, void *argument)
{
    (void)stream;
    function(argument);
    return cudaSuccess;
}

static void *find(const char *name);

static int get_entry_point(const char *name, void **function, unsigned long long flags, int *status)
{
    (void)flags;
    *function = find(name);
    if (runtime_version >= 12000 && status) /* CUDA 11 has no such argument */
        *status = 0;
    return cudaSuccess;
}

static int get_versioned_entry_point(const char *name, void **function, unsigned version,
                                     unsigned long long flags, int *status)
{
    (void)version;
    return get_entry_point(name, function, flags, status);
}

/* A function may leave out the arguments that follow those it reads. */
static const struct {
    void *function;
    const char *names;
} calls[] = {
    {cuCtxGetCurrent, "cuCtxGetCurrent"},
    {cuCtxGetDevice, "cuCtxGetDevice"},
    {cuCtxSetCurrent, "cuCtxSetCurrent"},
    {cuDeviceCanAccessPeer, "cudaDeviceCanAccessPeer"},
    {cuDeviceGet, "cuDeviceGet"},
    {cuDeviceGetCount, "cudaGetDeviceCount"},
    {cuDeviceGetPCIBusId, "cudaDeviceGetPCIBusId"},
    {cuDeviceGetUuid, "cuDeviceGetUuid"},
    {cuDriverGetVersion, "cudaDriverGetVersion"},
    {cuGetErrorName, "cuGetErrorName"},
    {cuGetErrorString, "cuGetErrorString"},
    {get_device, "cudaGetDevice"},
    {set_device, "cudaSetDevice"},
    {get_attribute, "cudaDeviceGetAttribute cuDeviceGetAttribute"},
    {get_properties, "cudaGetDeviceProperties"},
    {allocate_on_device, "cudaMalloc cudaMallocAsync cudaMallocFromPoolAsync"},
    {allocate_on_host, "cudaHostAlloc cudaMallocHost cuMemAddressReserve"},
    {open_ipc_memory, "cudaIpcOpenMemHandle"},
    {make_handle, "cudaEventCreate cudaEventCreateWithFlags cudaMemPoolCreate "
                  "cudaStreamCreateWithFlags cuMemCreate cuMemImportFromShareableHandle "
                  "cuMemRetainAllocationHandle"},
    {export_handle, "cuMemExportToShareableHandle"},
    {give_same, "cudaGetFuncBySymbol cudaHostGetDevicePointer"},
    {get_granularity, "cuMemGetAllocationGranularity"},
    {get_range, "cuMemGetAddressRange"},
    {describe_pointer, "cudaPointerGetAttributes"},
    {get_capture_status, "cudaStreamGetCaptureInfo cudaStreamIsCapturing"},
    {run_on_host, "cudaLaunchHostFunc"},
    {get_entry_point, "cudaGetDriverEntryPoint"},
    {get_versioned_entry_point, "cudaGetDriverEntryPointByVersion"},
    {succeed, "cudaDeviceEnablePeerAccess cudaDeviceSetLimit cudaDeviceSynchronize "
              "cudaEventDestroy cudaEventQuery cudaEventRecord cudaEventSynchronize cudaFree "
              "cudaFreeAsync cudaFreeHost cudaFuncGetAttributes cudaFuncSetAttribute "
              "cudaGetLastError cudaHostRegister cudaHostUnregister cudaIpcCloseMemHandle "
              "cudaIpcGetMemHandle cudaLaunchKernel cudaLaunchKernelExC cudaMemPoolDestroy "
              "cudaMemPoolSetAttribute cudaMemcpy cudaMemcpyAsync cudaMemset cudaMemsetAsync "
              "cudaStreamDestroy cudaStreamGetId cudaStreamSynchronize cudaStreamWaitEvent "
              "cudaThreadExchangeStreamCaptureMode cuLaunchKernel cuLaunchKernelEx "
              "cuMemAddressFree cuMemGetAllocationPropertiesFromHandle cuMemMap cuMemRelease "
              "cuMemSetAccess cuMemUnmap"},
};

/* A suffix such as _v2 or _ptsz does not count. */
static void *find(const char *name)
{
    size_t length = strcspn(name, "_");

    for (size_t i = 0; i < COUNT_OF(calls); i++)
        for (const char *at = calls[i].names; *at; at += strspn(at, " ")) {
            size_t word = strcspn(at, " ");

            if (word == length && memcmp(at, name, length) == 0)
                return calls[i].function;
            at += word;
        }
    return refuse;
}

static void *choose(const char *name)
{
    const char *rest = text_after(name, "cuda");
    bool needs_no_driver = text_after(name, "cudaGetError") || text_after(name, "cudaRuntimeGet");

    return rest && isupper((unsigned char)*rest) && !needs_no_driver ? find(name) : NULL;
}

void runtime_install(const struct image *nccl)
{
    __typeof__(cudaRuntimeGetVersion) *get_version = image_find(nccl, "cudaRuntimeGetVersion");

    if (!get_version)
        node_die("the real libnccl has no CUDA runtime linked into it");
    get_version(&runtime_version);
    image_divert_functions(nccl, choose);
}
