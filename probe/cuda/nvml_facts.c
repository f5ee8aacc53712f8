/* nvml_facts.c - what NVML knows of a GPU's health. gpu/health.c decides what it means. */
#include "probe/cuda/nvml_facts.h"

#ifdef HAVE_NVML

#include "common/alloc.h"
#include "wire/json.h"
#include "probe/cuda/dynamic.h"

#include <dlfcn.h>
#include <limits.h>
#include <nvml.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MOST_PROCESSES = 256,
    MOST_NVLINKS = 64,
    HARDWARE_SLOWDOWN = 0x08 | 0x40 | 0x80, /* any, thermal, power brake; renamed in CUDA 12.2 */
    FABRIC_NOT_SUPPORTED = 0,
    FABRIC_COMPLETED = 3,
};

/* nvmlGpuFabricInfo_t, which older headers lack. */
struct fabric_info {
    unsigned char cluster[16];
    nvmlReturn_t status;
    unsigned clique;
    unsigned char state;
};

/* Calls that some headers lack or deprecate are spelled out. */
static struct {
    __typeof__(nvmlInit_v2) *Init;
    __typeof__(nvmlErrorString) *ErrorString;
    __typeof__(nvmlSystemGetDriverVersion) *DriverVersion;
    __typeof__(nvmlDeviceGetHandleByPciBusId_v2) *Handle;
    __typeof__(nvmlDeviceGetMemoryInfo) *Memory;
    __typeof__(nvmlDeviceGetTotalEccErrors) *EccErrors;
    __typeof__(nvmlDeviceGetRemappedRows) *RemappedRows;
    __typeof__(nvmlDeviceGetRetiredPagesPendingStatus) *RetirementPending;
    __typeof__(nvmlDeviceGetNvLinkState) *NvLinkState;
    __typeof__(nvmlDeviceGetCurrPcieLinkWidth) *PcieWidth;
    __typeof__(nvmlDeviceGetMaxPcieLinkWidth) *MaxPcieWidth;
    __typeof__(nvmlDeviceGetMigMode) *MigMode;
    nvmlReturn_t (*Processes)(nvmlDevice_t, unsigned *, nvmlProcessInfo_t *);
    nvmlReturn_t (*ClockReasons)(nvmlDevice_t, unsigned long long *);
    nvmlReturn_t (*FabricInfo)(nvmlDevice_t, struct fabric_info *);
} nvml;

static const struct dynamic_symbol symbols[] = {
    {"nvmlInit_v2", &nvml.Init, false},
    {"nvmlErrorString", &nvml.ErrorString, false},
    {"nvmlSystemGetDriverVersion", &nvml.DriverVersion, false},
    {"nvmlDeviceGetHandleByPciBusId_v2", &nvml.Handle, false},
    {"nvmlDeviceGetMemoryInfo", &nvml.Memory, false},
    {"nvmlDeviceGetTotalEccErrors", &nvml.EccErrors, true},
    {"nvmlDeviceGetRemappedRows", &nvml.RemappedRows, true},
    {"nvmlDeviceGetRetiredPagesPendingStatus", &nvml.RetirementPending, true},
    {"nvmlDeviceGetNvLinkState", &nvml.NvLinkState, true},
    {"nvmlDeviceGetCurrPcieLinkWidth", &nvml.PcieWidth, true},
    {"nvmlDeviceGetMaxPcieLinkWidth", &nvml.MaxPcieWidth, true},
    {"nvmlDeviceGetMigMode", &nvml.MigMode, true},
    {"nvmlDeviceGetComputeRunningProcesses_v3", &nvml.Processes, true},
    {"nvmlDeviceGetCurrentClocksThrottleReasons", &nvml.ClockReasons, true},
    {"nvmlDeviceGetCurrentClocksEventReasons", &nvml.ClockReasons, true},
    {"nvmlDeviceGetGpuFabricInfo", &nvml.FabricInfo, true},
};

static bool ready;

void nvml_facts_start(json_t *reply)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    const char *error = NULL;
    nvmlReturn_t result;
    if (!library)
        error = dlerror();
    else if (dynamic_bind(library, symbols, COUNT_OF(symbols)))
        error = "NVML is too old";
    else if ((result = nvml.Init()) != NVML_SUCCESS)
        error = nvml.ErrorString(result);
    if (!library || error) {
        json_object_set_new(reply, "nvml_error", json_of_text(error ? error : "no NVML"));
        return;
    }
    ready = true;
    char version[NVML_SYSTEM_DRIVER_VERSION_BUFFER_SIZE] = "";
    if (nvml.DriverVersion(version, sizeof(version)) == NVML_SUCCESS)
        json_object_set_new(reply, "driver", json_of_text(version));
}

/* Any query may be the one that finds the GPU gone. */
static bool answered(json_t *facts, nvmlReturn_t result)
{
    if (result == NVML_ERROR_GPU_IS_LOST)
        json_object_set_new(facts, "lost", json_true());
    return result == NVML_SUCCESS;
}

/* Zeros are left out, since rank 0 holds the facts of every GPU at once. */
static void set_count(json_t *facts, const char *key, unsigned long long count)
{
    if (count)
        json_object_set_new(facts, key,
                            json_integer(count < INT_MAX ? (json_int_t)count : INT_MAX));
}

static bool is_slowed(nvmlDevice_t gpu, json_t *facts)
{
    unsigned long long reasons = 0;
    return nvml.ClockReasons && answered(facts, nvml.ClockReasons(gpu, &reasons)) &&
           (reasons & HARDWARE_SLOWDOWN);
}

static void read_other_processes(nvmlDevice_t gpu, json_t *facts)
{
    nvmlMemory_t memory = {0};
    if (answered(facts, nvml.Memory(gpu, &memory))) {
        set_count(facts, "total_mib", memory.total >> 20);
        set_count(facts, "used_mib", memory.used >> 20);
    }
    /* Twice the room, because some R535 drivers write larger entries than their header says. */
    nvmlProcessInfo_t *processes = must_calloc(2 * MOST_PROCESSES, sizeof(*processes));
    unsigned count = MOST_PROCESSES, others = 0;
    unsigned long long bytes = 0;
    if (nvml.Processes && answered(facts, nvml.Processes(gpu, &count, processes))) {
        for (unsigned i = 0; i < count && i < MOST_PROCESSES; i++) {
            if (processes[i].pid == (unsigned)getpid())
                continue;
            if (others++ == 0)
                set_count(facts, "other_pid", processes[i].pid);
            if (processes[i].usedGpuMemory <= memory.total) /* or it is "not available" */
                bytes += processes[i].usedGpuMemory;
        }
        set_count(facts, "others", others);
        set_count(facts, "others_mib", bytes >> 20);
    }
    free(processes);
}

void nvml_facts_before(const char *pci, json_t *facts)
{
    nvmlDevice_t gpu;
    unsigned mig = 0, pending = 0;
    if (!ready || !answered(facts, nvml.Handle(pci, &gpu)))
        return;
    if (nvml.MigMode && answered(facts, nvml.MigMode(gpu, &mig, &pending)) &&
        mig == NVML_DEVICE_MIG_ENABLE)
        json_object_set_new(facts, "mig", json_true());
    else
        read_other_processes(gpu, facts);
    if (is_slowed(gpu, facts))
        json_object_set_new(facts, "slowdown", json_true());
}

static void read_memory_errors(nvmlDevice_t gpu, json_t *facts)
{
    unsigned long long errors = 0;
    if (nvml.EccErrors && answered(facts, nvml.EccErrors(gpu, NVML_MEMORY_ERROR_TYPE_UNCORRECTED,
                                                         NVML_VOLATILE_ECC, &errors)))
        set_count(facts, "ecc_errors", errors);

    /* GPUs before Ampere retire pages instead of remapping rows. */
    unsigned corrected = 0, uncorrected = 0, pending = 0, failed = 0;
    nvmlEnableState_t retiring = NVML_FEATURE_DISABLED;
    if (!(nvml.RemappedRows &&
          answered(facts, nvml.RemappedRows(gpu, &corrected, &uncorrected, &pending, &failed))))
        pending = nvml.RetirementPending &&
                  answered(facts, nvml.RetirementPending(gpu, &retiring)) &&
                  retiring == NVML_FEATURE_ENABLED;
    if (pending)
        json_object_set_new(facts, "remap_pending", json_true());
    if (failed)
        json_object_set_new(facts, "remap_failed", json_true());
}

static void read_links(nvmlDevice_t gpu, json_t *facts)
{
    unsigned up = 0, width = 0, widest = 0;
    for (unsigned link = 0; nvml.NvLinkState && link < MOST_NVLINKS; link++) {
        nvmlEnableState_t state = NVML_FEATURE_DISABLED;
        nvmlReturn_t result = nvml.NvLinkState(gpu, link, &state);
        if (result == NVML_ERROR_INVALID_ARGUMENT)
            break;
        up += answered(facts, result) && state == NVML_FEATURE_ENABLED;
    }
    json_object_set_new(facts, "nvlinks", json_integer(up));

    if (nvml.PcieWidth && nvml.MaxPcieWidth && answered(facts, nvml.PcieWidth(gpu, &width)) &&
        answered(facts, nvml.MaxPcieWidth(gpu, &widest))) {
        set_count(facts, "pcie_width", width);
        set_count(facts, "pcie_max_width", widest);
    }

    struct fabric_info fabric = {0};
    if (nvml.FabricInfo && answered(facts, nvml.FabricInfo(gpu, &fabric)) &&
        fabric.state != FABRIC_NOT_SUPPORTED && fabric.status != NVML_ERROR_NOT_SUPPORTED &&
        (fabric.state != FABRIC_COMPLETED || fabric.status != NVML_SUCCESS))
        json_object_set_new(facts, "fabric_unready", json_true());
}

void nvml_facts_after(const char *pci, json_t *facts)
{
    nvmlDevice_t gpu;
    if (!ready || !answered(facts, nvml.Handle(pci, &gpu)))
        return;
    /* A change of clocks shows as a slowdown for a moment, so it must be seen twice. */
    if (json_flag(facts, "slowdown") && !is_slowed(gpu, facts))
        json_object_del(facts, "slowdown");
    read_memory_errors(gpu, facts);
    read_links(gpu, facts);
}

#else

void nvml_facts_start(json_t *reply)
{
    json_object_set_new(reply, "nvml_error", json_string("built without nvml.h"));
}

void nvml_facts_before(const char *pci, json_t *facts)
{
    (void)pci, (void)facts;
}

void nvml_facts_after(const char *pci, json_t *facts)
{
    (void)pci, (void)facts;
}

#endif
