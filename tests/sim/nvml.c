/* nvml.c - the libnvidia-ml stand-in: a healthy node, but for the faults asked for.
 *
 * Like the real one, it ignores CUDA_VISIBLE_DEVICES and obeys the device cgroup. */
#include "tests/sim/faults.h"
#include "tests/sim/node.h"

#include <nvml.h>
#include <stdio.h>
#include <string.h>

/* Returns from the calling function unless `call` succeeds. */
#define TRY(call)                    \
    do {                             \
        nvmlReturn_t tried = (call); \
        if (tried != NVML_SUCCESS)   \
            return tried;            \
    } while (0)

enum { NVLINKS = 18, PCIE_WIDTH = 16, FOREIGN_PID = 4000000, HARDWARE_SLOWDOWN = 0x08 | 0x40 };

struct nvmlDevice_st {
    int gpu;
};

static struct nvmlDevice_st devices[NODE_MAX_GPUS];
static unsigned device_count;
static _Atomic int users;

static void enumerate(void)
{
    int gpus[NODE_MAX_GPUS];

    device_count = node_gpus(gpus);
    for (unsigned i = 0; i < device_count; i++)
        devices[i].gpu = gpus[i];
}

nvmlReturn_t nvmlInit_v2(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (fault_on(FAULT_NO_NVML, ANY_GPU))
        return NVML_ERROR_LIB_RM_VERSION_MISMATCH;
    pthread_once(&once, enumerate);
    node_trace(ANY_GPU, "nvmlInit");
    users++;
    return NVML_SUCCESS;
}

static nvmlReturn_t check(const void *argument)
{
    if (!users)
        return NVML_ERROR_UNINITIALIZED;
    return argument ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

static nvmlReturn_t check_device(nvmlDevice_t device, const void *output)
{
    TRY(check(output));
    for (unsigned i = 0; i < device_count; i++)
        if (device == &devices[i])
            return fault_on(FAULT_LOST, device->gpu) ? NVML_ERROR_GPU_IS_LOST : NVML_SUCCESS;
    return NVML_ERROR_INVALID_ARGUMENT;
}

static nvmlReturn_t give_text(char *buffer, unsigned size, const char *text)
{
    return (unsigned)snprintf(buffer, size, "%s", text) < size ? NVML_SUCCESS
                                                               : NVML_ERROR_INSUFFICIENT_SIZE;
}

nvmlReturn_t nvmlShutdown(void)
{
    TRY(check(devices));
    users--;
    return NVML_SUCCESS;
}

const char *nvmlErrorString(nvmlReturn_t result)
{
    switch (result) {
    case NVML_SUCCESS:
        return "Success";
    case NVML_ERROR_UNINITIALIZED:
        return "Uninitialized";
    case NVML_ERROR_INVALID_ARGUMENT:
        return "Invalid Argument";
    case NVML_ERROR_NOT_SUPPORTED:
        return "Not Supported";
    case NVML_ERROR_NOT_FOUND:
        return "Not Found";
    case NVML_ERROR_INSUFFICIENT_SIZE:
        return "Insufficient Size";
    case NVML_ERROR_GPU_IS_LOST:
        return "GPU is lost";
    case NVML_ERROR_LIB_RM_VERSION_MISMATCH:
        return "Driver/library version mismatch";
    default:
        return "Unknown Error";
    }
}

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned size)
{
    TRY(check(version));
    return give_text(version, size, fault_text(FAULT_DRIVER, ANY_GPU, "580.0.0"));
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count)
{
    TRY(check(count));
    *count = device_count;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device)
{
    TRY(check(index < device_count ? device : NULL));
    TRY(check_device(&devices[index], device));
    *device = &devices[index];
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char *text, nvmlDevice_t *device)
{
    struct pci_address wanted;

    TRY(check(text));
    if (!node_parse_pci(text, &wanted))
        return NVML_ERROR_INVALID_ARGUMENT;
    for (unsigned i = 0; i < device_count; i++) {
        struct pci_address pci = node_pci(devices[i].gpu);

        if (pci.domain == wanted.domain && pci.bus == wanted.bus && pci.device == wanted.device)
            return nvmlDeviceGetHandleByIndex_v2(i, device);
    }
    return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *wanted, nvmlDevice_t *device)
{
    TRY(check(wanted));
    for (unsigned i = 0; i < device_count; i++) {
        char uuid[NODE_UUID_SIZE];

        node_uuid_text(devices[i].gpu, uuid);
        if (strcmp(uuid, wanted) == 0)
            return nvmlDeviceGetHandleByIndex_v2(i, device);
    }
    return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned size)
{
    TRY(check_device(device, name));
    return give_text(name, size, NODE_GPU_NAME);
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *text, unsigned size)
{
    char uuid[NODE_UUID_SIZE];

    TRY(check_device(device, text));
    node_uuid_text(device->gpu, uuid);
    return give_text(text, size, uuid);
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *info)
{
    TRY(check_device(device, info));
    struct pci_address pci = node_pci(device->gpu);

    *info = (nvmlPciInfo_t){.domain = pci.domain, .bus = pci.bus, .device = pci.device};
    snprintf(info->busId, sizeof(info->busId), "%08X:%02X:%02X.0", pci.domain, pci.bus, pci.device);
    snprintf(info->busIdLegacy, sizeof(info->busIdLegacy), "%04X:%02X:%02X.0", pci.domain, pci.bus,
             pci.device);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory)
{
    TRY(check_device(device, memory));
    memory->total = node_memory(device->gpu);
    memory->used = node_foreign_memory(device->gpu);
    memory->free = memory->total - memory->used;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count,
                                                     nvmlProcessInfo_t *processes)
{
    TRY(check_device(device, count));
    unsigned room = *count;

    *count = fault_on(FAULT_BUSY, device->gpu);
    if (*count == 0)
        return NVML_SUCCESS;
    if (room == 0)
        return NVML_ERROR_INSUFFICIENT_SIZE;
    TRY(check(processes));
    *processes = (nvmlProcessInfo_t){.pid = FOREIGN_PID,
                                     .usedGpuMemory = node_foreign_memory(device->gpu),
                                     .gpuInstanceId = UINT32_MAX,
                                     .computeInstanceId = UINT32_MAX};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t type,
                                         nvmlEccCounterType_t counter, unsigned long long *errors)
{
    TRY(check_device(device, errors));
    /* A healthy GPU has corrected errors, and uncorrected ones from before its last reset. */
    if (type == NVML_MEMORY_ERROR_TYPE_CORRECTED)
        *errors = 3;
    else
        *errors = (unsigned long long)fault_number(FAULT_ECC, device->gpu, 0) +
                  (counter == NVML_AGGREGATE_ECC);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned *corrected,
                                       unsigned *uncorrected, unsigned *pending, unsigned *failed)
{
    TRY(check_device(device, corrected && uncorrected && pending ? failed : NULL));
    *corrected = 0;
    *uncorrected = 1;
    *pending = fault_on(FAULT_REMAP_PENDING, device->gpu);
    *failed = fault_on(FAULT_REMAP_FAILED, device->gpu);
    return NVML_SUCCESS;
}

/* A GPU that remaps rows does not retire pages. */
nvmlReturn_t nvmlDeviceGetRetiredPagesPendingStatus(nvmlDevice_t device, nvmlEnableState_t *pending)
{
    TRY(check_device(device, pending));
    return NVML_ERROR_NOT_SUPPORTED;
}

/* Headers have the one name, the other, or both. */
nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t, unsigned long long *);
nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t, unsigned long long *);

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device,
                                                    unsigned long long *reasons)
{
    const unsigned long long idle = 0x01;

    TRY(check_device(device, reasons));
    *reasons = fault_on(FAULT_SLOWDOWN, device->gpu) ? HARDWARE_SLOWDOWN : idle;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device,
                                                       unsigned long long *reasons)
{
    return nvmlDeviceGetCurrentClocksEventReasons(device, reasons);
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link, nvmlEnableState_t *state)
{
    TRY(check_device(device, link < NVLINKS ? state : NULL));
    *state = link < fault_number(FAULT_NVLINKS_DOWN, device->gpu, 0) ? NVML_FEATURE_DISABLED
                                                                     : NVML_FEATURE_ENABLED;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCurrPcieLinkWidth(nvmlDevice_t device, unsigned *width)
{
    TRY(check_device(device, width));
    *width = (unsigned)fault_number(FAULT_NARROW_PCIE, device->gpu, PCIE_WIDTH);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxPcieLinkWidth(nvmlDevice_t device, unsigned *width)
{
    TRY(check_device(device, width));
    *width = PCIE_WIDTH;
    return NVML_SUCCESS;
}

#ifdef NVML_GPU_FABRIC_STATE_COMPLETED
nvmlReturn_t nvmlDeviceGetGpuFabricInfo(nvmlDevice_t device, nvmlGpuFabricInfo_t *info)
{
    TRY(check_device(device, info));
    memset(info, 0, sizeof(*info));
    info->state = fault_on(FAULT_FABRIC, device->gpu) ? NVML_GPU_FABRIC_STATE_IN_PROGRESS
                                                      : NVML_GPU_FABRIC_STATE_COMPLETED;
    return NVML_SUCCESS;
}
#endif

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending)
{
    TRY(check_device(device, current ? pending : NULL));
    *current = fault_on(FAULT_MIG, device->gpu) ? NVML_DEVICE_MIG_ENABLE : NVML_DEVICE_MIG_DISABLE;
    *pending = *current;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeMode(nvmlDevice_t device, nvmlComputeMode_t *mode)
{
    TRY(check_device(device, mode));
    *mode = fault_on(FAULT_EXCLUSIVE, device->gpu) ? NVML_COMPUTEMODE_EXCLUSIVE_PROCESS
                                                   : NVML_COMPUTEMODE_DEFAULT;
    return NVML_SUCCESS;
}
