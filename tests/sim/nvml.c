/* nvml.c - the libnvidia-ml stand-in: a healthy node, but for the faults asked for.
 *
 * Like the real one, it ignores CUDA_VISIBLE_DEVICES and obeys the device cgroup. */
#include "tests/sim/faults.h"
#include "tests/sim/node.h"
#include "tests/sim/nvml_events.h"

#include <errno.h>
#include <nvml.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Returns from the calling function unless `call` succeeds. */
#define TRY(call)                    \
    do {                             \
        nvmlReturn_t tried = (call); \
        if (tried != NVML_SUCCESS)   \
            return tried;            \
    } while (0)

enum { BOARD_NVLINKS = 18, BRIDGE_NVLINKS = 4, PCIE_WIDTH = 16, FOREIGN_PID = 4000000 };

/* NVML's own numbers, which older headers lack. */
enum { IDLE = 0x01, POWER_CAP = 0x04, SOFTWARE_THERMAL = 0x20, HARDWARE_SLOWDOWN = 0x08 | 0x40 };
enum { FIELD_NVLINKS = 91, FIELD_NVLINK_STATE = 165, FIELD_C2C_LINKS = 170, FIELD_RECOVERY = 230 };
enum { LINK_DOWN, LINK_ACTIVE, LINK_ASLEEP };
enum { HEALTHY_FABRIC = 0x1aa, USUAL_CLIQUE = 0x7ffe };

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

static bool is_lost(int gpu)
{
    while (events_last(gpu, "hang", 0))
        pause();
    return fault_on(FAULT_LOST, gpu) || events_last(gpu, "lost", 0);
}

static nvmlReturn_t check_device(nvmlDevice_t device, const void *output)
{
    TRY(check(output));
    for (unsigned i = 0; i < device_count; i++)
        if (device == &devices[i])
            return is_lost(device->gpu) ? NVML_ERROR_GPU_IS_LOST : NVML_SUCCESS;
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
    if (fault_on(FAULT_GH200, device->gpu)) /* the page cache */
        memory->used += (memory->total - memory->used) / 4 * 3;
    memory->free = memory->total - memory->used;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count,
                                                     nvmlProcessInfo_t *processes)
{
    TRY(check_device(device, count));
    unsigned room = *count;
    long pids[EVENTS_MAX + 1];
    size_t contexts = events_all(device->gpu, "context", pids);

    *count = 0;
    for (size_t i = 0; i < contexts; i++) {
        bool skip = kill((pid_t)pids[i], 0) != 0 && errno == ESRCH;

        for (unsigned j = 0; j < *count; j++)
            skip |= pids[j] == pids[i];
        if (!skip)
            pids[(*count)++] = pids[i];
    }
    if (fault_on(FAULT_BUSY, device->gpu))
        pids[(*count)++] = FOREIGN_PID;
    if (room < *count)
        return NVML_ERROR_INSUFFICIENT_SIZE;
    for (unsigned i = 0; i < *count; i++) {
        TRY(check(processes));
        processes[i] = (nvmlProcessInfo_t){
            .pid = (unsigned)pids[i],
            .usedGpuMemory = pids[i] == FOREIGN_PID ? node_foreign_memory(device->gpu) : 0,
            .gpuInstanceId = UINT32_MAX,
            .computeInstanceId = UINT32_MAX};
    }
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *use)
{
    TRY(check_device(device, use));
    *use = (nvmlUtilization_t){.gpu = (unsigned)events_last(device->gpu, "use", 0)};
    use->memory = (unsigned)events_last(device->gpu, "memory_use", use->gpu / 2);
    return fault_on(FAULT_MIG, device->gpu) ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

struct nvmlEventSet_st {
    bool registered[NODE_MAX_GPUS]; /* by NVML's index */
    size_t delivered[NODE_MAX_GPUS];
};

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *set)
{
    TRY(check(set));
    *set = must_calloc(1, sizeof(**set));
    return NVML_SUCCESS;
}

/* What came before is not delivered. */
nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types,
                                      nvmlEventSet_t set)
{
    long xids[EVENTS_MAX];

    TRY(check_device(device, set));
    if (types != nvmlEventTypeXidCriticalError)
        return NVML_ERROR_NOT_SUPPORTED;
    set->registered[device - devices] = true;
    set->delivered[device - devices] = events_all(device->gpu, "xid", xids);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *event, unsigned milliseconds)
{
    long xids[EVENTS_MAX];

    TRY(check(set ? event : NULL));
    for (unsigned i = 0; i < device_count; i++) {
        if (set->registered[i] && events_all(devices[i].gpu, "xid", xids) > set->delivered[i]) {
            *event = (nvmlEventData_t){&devices[i], nvmlEventTypeXidCriticalError,
                                       xids[set->delivered[i]++], UINT32_MAX, UINT32_MAX};
            return NVML_SUCCESS;
        }
    }
    usleep(milliseconds * 1000);
    return NVML_ERROR_TIMEOUT;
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
                  events_last(device->gpu, "ecc", 0) + (counter == NVML_AGGREGATE_ECC);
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
    TRY(check_device(device, reasons));
    *reasons = fault_on(FAULT_SLOWDOWN, device->gpu) ? HARDWARE_SLOWDOWN : IDLE;
    if (fault_on(FAULT_THERMAL, device->gpu))
        *reasons |= SOFTWARE_THERMAL;
    if (fault_on(FAULT_POWER_CAP, device->gpu))
        *reasons |= POWER_CAP;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device,
                                                       unsigned long long *reasons)
{
    return nvmlDeviceGetCurrentClocksEventReasons(device, reasons);
}

static unsigned nvlink_count(int gpu)
{
    return fault_on(FAULT_BRIDGED, gpu) ? BRIDGE_NVLINKS : BOARD_NVLINKS;
}

/* Blackwell's GPUs have not all been idle for equally long, so each has other links asleep. */
static unsigned nvlink_state(int gpu, unsigned link)
{
    if (link < fault_number(FAULT_NVLINKS_DOWN, gpu, 0))
        return LINK_DOWN;
    return fault_on(FAULT_BLACKWELL, gpu) && link >= 6U * (gpu % 4) ? LINK_ASLEEP : LINK_ACTIVE;
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link, nvmlEnableState_t *state)
{
    TRY(check_device(device, state));
    if (link >= nvlink_count(device->gpu))
        return NVML_ERROR_INVALID_ARGUMENT;
    *state = nvlink_state(device->gpu, link) == LINK_ACTIVE ? NVML_FEATURE_ENABLED
                                                            : NVML_FEATURE_DISABLED;
    return NVML_SUCCESS;
}

static nvmlReturn_t read_field(int gpu, unsigned id, unsigned scope, unsigned *value)
{
    switch (id) {
    case FIELD_NVLINKS:
        *value = nvlink_count(gpu);
        return NVML_SUCCESS;
    case FIELD_NVLINK_STATE:
        *value = nvlink_state(gpu, scope);
        return scope < nvlink_count(gpu) ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
    case FIELD_C2C_LINKS:
        *value = 10;
        return fault_on(FAULT_GH200, gpu) ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
    case FIELD_RECOVERY:
        *value = (unsigned)events_last(gpu, "recovery", (long)fault_number(FAULT_RECOVERY, gpu, 0));
        return NVML_SUCCESS;
    default:
        return NVML_ERROR_NOT_SUPPORTED;
    }
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t *fields)
{
    TRY(check_device(device, fields));
    for (nvmlFieldValue_t *field = fields; field < fields + count; field++) {
        field->valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
        field->nvmlReturn =
            read_field(device->gpu, field->fieldId, field->scopeId, &field->value.uiVal);
    }
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNumaNodeId(nvmlDevice_t, unsigned *); /* older headers lack it */

nvmlReturn_t nvmlDeviceGetNumaNodeId(nvmlDevice_t device, unsigned *node)
{
    TRY(check_device(device, node));
    *node = 1 + (unsigned)device->gpu;
    return fault_on(FAULT_GH200, device->gpu) ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetCurrPcieLinkWidth(nvmlDevice_t device, unsigned *width)
{
    TRY(check_device(device, width));
    *width = (unsigned)fault_number(FAULT_NARROW_PCIE, device->gpu,
                                    fault_on(FAULT_GH200, device->gpu) ? 1 : PCIE_WIDTH);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxPcieLinkWidth(nvmlDevice_t device, unsigned *width)
{
    TRY(check_device(device, width));
    *width = PCIE_WIDTH;
    return NVML_SUCCESS;
}

#ifdef nvmlGpuFabricInfo_v2
/* An HGX board has switches, but no UUID. Racks share a clique's number, but not their UUID. */
static nvmlGpuFabricInfo_v2_t describe_fabric(int gpu)
{
    nvmlGpuFabricInfo_v2_t info = {0};
    uint32_t rack = (uint32_t)fault_number(FAULT_NVL72, gpu, 0);

    if (fault_on(FAULT_BRIDGED, gpu))
        return info;
    info.state = fault_on(FAULT_FABRIC, gpu) ? NVML_GPU_FABRIC_STATE_IN_PROGRESS
                                             : NVML_GPU_FABRIC_STATE_COMPLETED;
    memcpy(info.clusterUuid, &rack, sizeof(rack));
    info.cliqueId = rack ? USUAL_CLIQUE : 0;
    info.healthMask = (unsigned)fault_number(FAULT_FABRIC_HEALTH, gpu, HEALTHY_FABRIC);
    return info;
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfo(nvmlDevice_t device, nvmlGpuFabricInfo_t *info)
{
    TRY(check_device(device, info));
    nvmlGpuFabricInfo_v2_t all = describe_fabric(device->gpu);

    *info = (nvmlGpuFabricInfo_t){.cliqueId = all.cliqueId, .state = all.state};
    memcpy(info->clusterUuid, all.clusterUuid, sizeof(info->clusterUuid));
    return NVML_SUCCESS;
}

/* Version 3 came with the 580 drivers. */
nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t *info)
{
    TRY(check_device(device, info));
    nvmlGpuFabricInfo_v2_t all = describe_fabric(device->gpu);
    bool known = info->version == nvmlGpuFabricInfo_v2;

#ifdef nvmlGpuFabricInfo_v3
    if (info->version == nvmlGpuFabricInfo_v3 && fault_number(FAULT_DRIVER, ANY_GPU, 580) >= 580) {
        known = true;
        info->healthSummary = all.healthMask == HEALTHY_FABRIC
                                  ? NVML_GPU_FABRIC_HEALTH_SUMMARY_HEALTHY
                                  : NVML_GPU_FABRIC_HEALTH_SUMMARY_UNHEALTHY;
    }
#endif
    if (!known)
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    all.version = info->version;
    memcpy(info, &all, sizeof(all));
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
