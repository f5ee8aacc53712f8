/* cuda_device.c - the libcuda stand-in: initialisation, devices, contexts and peer access. */
#include "common/base/clock.h"
#include "common/base/strlist.h"
#include "common/base/text.h"
#include "tests/sim/driver.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { ATTRIBUTE_MPS_ENABLED = 133 }; /* not in cuda.h before 12.3 */

static struct CUctx_st devices[NODE_MAX_GPUS];
static int device_count;
static CUresult init_result;
static _Atomic pid_t initialised_in;
static _Thread_local CUcontext current;
static pthread_mutex_t retain_lock = PTHREAD_MUTEX_INITIALIZER;

/* The GPU that an entry of CUDA_VISIBLE_DEVICES names, or -1. A UUID may be cut short. Every GPU
 * has a MIG instance, named by any "MIG-" entry whose last digit is the GPU's index. */
static int find_entry(const char *entry, const int *gpus, int count)
{
    long index;
    int found = -1;

    if (text_to_long(entry, 0, count - 1, &index))
        return gpus[index];
    for (int i = 0; i < count; i++) {
        char uuid[NODE_UUID_SIZE];

        node_uuid_text(gpus[i], uuid);
        if (text_after(entry, "MIG-") && entry[strlen(entry) - 1] - '0' == gpus[i])
            return gpus[i];
        if (text_after(entry, "GPU-") && text_after(uuid, entry)) {
            if (found >= 0)
                return -1;
            found = gpus[i];
        }
    }
    return found;
}

static void add_device(int gpu, bool mig)
{
    devices[device_count].gpu = gpu;
    devices[device_count].mig = mig || fault_on(FAULT_MIG, gpu);
    devices[device_count].exclusive_claim = -1;
    device_count++;
}

/* As in the real driver, the list ends at its first bad entry or after a MIG instance, and a
 * repeated entry is an error. */
static CUresult enumerate(void)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    struct strlist entries = {0};
    int gpus[NODE_MAX_GPUS];
    int count = node_gpus(gpus);
    CUresult result = CUDA_SUCCESS;

    for (int i = 0; !visible && i < count; i++)
        add_device(gpus[i], false);
    strlist_split(&entries, visible, ", ");
    for (size_t i = 0; i < entries.count && result == CUDA_SUCCESS; i++) {
        int gpu = find_entry(entries.items[i], gpus, count);

        if (gpu < 0 || (device_count > 0 && text_after(entries.items[i - 1], "MIG-")))
            break;
        if (context_of_gpu(gpu))
            result = CUDA_ERROR_INVALID_DEVICE;
        else
            add_device(gpu, text_after(entries.items[i], "MIG-") != NULL);
    }
    strlist_clear(&entries);
    return device_count == 0 ? CUDA_ERROR_NO_DEVICE : result;
}

/* At about the pace of a driver that loads its code. */
static void take_host_memory(size_t mebibytes)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;
    for (size_t i = 0; i < mebibytes; i++) {
        if (mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED)
            abort();
        clock_sleep(0.002);
    }
}

static void initialise(void)
{
    faults_load();
    node_trace(ANY_GPU, "cuInit");
    take_host_memory((size_t)fault_number(FAULT_HOST_MEMORY, ANY_GPU, 0));
    clock_sleep(fault_number(FAULT_SLOW_INIT, ANY_GPU, 0));
    init_result = fault_on(FAULT_NOT_READY, ANY_GPU) ? CUDA_ERROR_SYSTEM_NOT_READY : enumerate();
    for (int i = 0; i < device_count; i++)
        fault_hang_or_crash(FAULT_HANG_INIT, FAULT_CRASH_INIT, devices[i].gpu);
    if (init_result == CUDA_SUCCESS)
        initialised_in = getpid();
}

/* The driver does not survive fork(). */
static CUresult check_initialised(void)
{
    return initialised_in == getpid() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

static CUresult check_device(CUdevice device, const void *output)
{
    TRY(check_initialised());
    if (device < 0 || device >= device_count)
        return CUDA_ERROR_INVALID_DEVICE;
    return output ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuInit(unsigned flags)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (flags != 0)
        return CUDA_ERROR_INVALID_VALUE;
    pthread_once(&once, initialise);
    TRY(init_result);
    return check_initialised();
}

/* The CUDA release that came with the driver, or else that of the header. */
static int cuda_of_driver(void)
{
    static const struct {
        long driver;
        int cuda;
    } releases[] = {{580, 13000}, {575, 12090}, {570, 12080}, {560, 12060}, {550, 12040},
                    {535, 12020}, {525, 12000}, {470, 11040}, {450, 11000}, {0, 10020}};
    const char *driver = fault_text(FAULT_DRIVER, ANY_GPU, NULL);

    for (size_t i = 0; driver && i < COUNT_OF(releases); i++)
        if (strtol(driver, NULL, 10) >= releases[i].driver)
            return releases[i].cuda;
    return CUDA_VERSION;
}

CUresult cuDriverGetVersion(int *version)
{
    if (!version)
        return CUDA_ERROR_INVALID_VALUE;
    *version = cuda_of_driver();
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    TRY(check_device(0, count));
    *count = device_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    TRY(check_device(ordinal, device));
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
    TRY(check_device(device, size > 0 ? name : NULL));
    snprintf(name, size, "%s%s", NODE_GPU_NAME, devices[device].mig ? " MIG 1g.10gb" : "");
    return CUDA_SUCCESS;
}

#undef cuDeviceGetUuid
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device);
CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device);

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    TRY(check_device(device, uuid));
    node_uuid(devices[device].gpu, (unsigned char *)uuid->bytes);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device)
{
    return cuDeviceGetUuid_v2(uuid, device);
}

CUresult cuDeviceGetPCIBusId(char *text, int size, CUdevice device)
{
    TRY(check_device(device, size > 0 ? text : NULL));
    struct pci_address pci = node_pci(devices[device].gpu);

    snprintf(text, size, "%04X:%02X:%02X.0", pci.domain, pci.bus, pci.device);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device)
{
    TRY(check_device(device, bytes));
    *bytes = node_memory(devices[device].gpu);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    TRY(check_device(device, value));
    int gpu = devices[device].gpu;
    const struct {
        int attribute, value;
    } known[] = {
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 2048},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 2},
        {CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32},
        {CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 1},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0},
        {CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID, (int)node_pci(gpu).domain},
        {CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, (int)node_pci(gpu).bus},
        {CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID, (int)node_pci(gpu).device},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_MODE,
         fault_on(FAULT_EXCLUSIVE, gpu) ? CU_COMPUTEMODE_EXCLUSIVE_PROCESS : 0},
        {ATTRIBUTE_MPS_ENABLED, fault_on(FAULT_MPS, gpu)},
    };

    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (known[i].attribute == (int)attribute) {
            *value = known[i].value;
            return CUDA_SUCCESS;
        }
    return CUDA_ERROR_INVALID_VALUE;
}

/* An abstract socket name has one owner on the node, and vanishes with it. */
static bool claim_exclusively(CUcontext context)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    node_uuid_text(context->gpu, name.sun_path + 1);
    if (fd >= 0 && bind(fd, (struct sockaddr *)&name, sizeof(name)) != 0) {
        close(fd);
        fd = -1;
    }
    context->exclusive_claim = fd;
    return fd >= 0;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    TRY(check_device(device, context));
    CUcontext primary = &devices[device];
    CUresult result = CUDA_SUCCESS;

    if (fault_on(FAULT_NO_OPEN, primary->gpu))
        return CUDA_ERROR_UNKNOWN;
    pthread_mutex_lock(&retain_lock);
    if (!primary->retained && fault_on(FAULT_EXCLUSIVE, primary->gpu) &&
        !claim_exclusively(primary))
        result = CUDA_ERROR_DEVICE_UNAVAILABLE;
    else if (primary->retained++ == 0)
        node_trace(primary->gpu, "context");
    pthread_mutex_unlock(&retain_lock);
    TRY(result);
    *context = primary;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
    TRY(check_device(device, devices));
    CUcontext primary = &devices[device];

    if (!primary->retained)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (--primary->retained > 0)
        return CUDA_SUCCESS;
    stream_wait_for_context(primary);
    memory_release_all(primary);
    if (primary->exclusive_claim >= 0)
        close(primary->exclusive_claim);
    primary->exclusive_claim = -1;
    primary->peers = 0;
    primary->broken = CUDA_SUCCESS;
    return CUDA_SUCCESS;
}

static bool is_context(CUcontext context)
{
    for (int i = 0; i < device_count; i++)
        if (context == &devices[i])
            return true;
    return false;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    TRY(check_initialised());
    if (context && !is_context(context))
        return CUDA_ERROR_INVALID_CONTEXT;
    current = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    TRY(check_device(0, context));
    *context = current;
    return CUDA_SUCCESS;
}

CUresult context_current(CUcontext *context)
{
    TRY(check_initialised());
    if (!current)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (!current->retained)
        return CUDA_ERROR_CONTEXT_IS_DESTROYED;
    *context = current;
    return current->broken;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    CUcontext context;

    TRY(context_current(&context));
    *device = (CUdevice)(context - devices);
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    CUcontext context;

    TRY(context_current(&context));
    stream_wait_for_context(context);
    return context->broken;
}

CUcontext context_of_gpu(int gpu)
{
    for (int i = 0; i < device_count; i++)
        if (devices[i].gpu == gpu)
            return &devices[i];
    return NULL;
}

bool context_can_reach(CUcontext from, CUcontext to)
{
    int group = (int)fault_number(FAULT_PEER_GROUPS, ANY_GPU, NODE_MAX_GPUS);

    if (group < 1)
        node_die("DDP_SIM_FAULTS: peer_groups must be 1 or more");
    return from != to && !from->mig && !to->mig && from->gpu / group == to->gpu / group &&
           !fault_on(FAULT_NO_PEER, from->gpu) && !fault_on(FAULT_NO_PEER, to->gpu);
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer)
{
    TRY(check_device(device, can));
    TRY(check_device(peer, can));
    *can = context_can_reach(&devices[device], &devices[peer]);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetP2PAttribute(int *value, CUdevice_P2PAttribute attribute, CUdevice device,
                                 CUdevice peer)
{
    TRY(cuDeviceCanAccessPeer(value, device, peer));
    if (device == peer)
        return CUDA_ERROR_INVALID_DEVICE;
    if (attribute == CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED)
        *value = *value && node_has_nvlink(devices[device].gpu, devices[peer].gpu);
    else if (attribute != CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED)
        return CUDA_ERROR_INVALID_VALUE;
    return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags)
{
    CUcontext context;

    TRY(context_current(&context));
    if (!is_context(peer) || !peer->retained)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (flags != 0)
        return CUDA_ERROR_INVALID_VALUE;
    if (!context_can_reach(context, peer))
        return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    uint32_t bit = 1U << peer->gpu;

    return atomic_fetch_or(&context->peers, bit) & bit ? CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED
                                                       : CUDA_SUCCESS;
}

static CUresult runtime_context(CUcontext *context)
{
    TRY(cuInit(0));
    if (!current)
        TRY(cuDevicePrimaryCtxRetain(&current, 0));
    return context_current(context);
}

const struct driver_services ddp_sim_driver = {runtime_context, memory_reach, stream_submit};
