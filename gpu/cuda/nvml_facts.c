/* nvml_facts.c - what NVML knows of a GPU's health. checks/gpu/health.c decides what it means. */
#include "gpu/cuda/nvml_facts.h"

#ifdef HAVE_NVML

#include "common/base/alloc.h"
#include "gpu/cuda/dynamic.h"
#include "gpu/cuda/nccl_settings.h"

#include <dlfcn.h>
#include <limits.h>
#include <nvml.h>
#include <sodium.h>
#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_PROCESSES = 256, MOST_NVLINKS = 64 };

/* Older headers lack what follows, or have it under other names. */
enum {
    HARDWARE_SLOWDOWN = 0x08 | 0x40 | 0x80, /* any, thermal, power brake */
    THERMAL_SLOWDOWN = 0x20 | 0x40,         /* by software, by hardware */
    FIELD_NVLINK_STATE = 165,
    FIELD_C2C_LINKS = 170,
    FIELD_RECOVERY_ACTION = 230,
    NVLINK_ACTIVE = 1,
    NVLINK_ASLEEP = 2,
    ACTION_RESET = 1,
    ACTION_REBOOT = 2,
    ACTION_DRAIN_AND_RESET = 4,
    ACTION_BUS_RESET = 6,
    ACTION_SYSTEM_REBOOT = 7,
    FABRIC_NOT_SUPPORTED = 0,
    FABRIC_COMPLETED = 3,
    SUMMARY_HEALTHY = 1,
};

struct fabric_info {
    unsigned char cluster[16];
    nvmlReturn_t status;
    unsigned clique;
    unsigned char state;
};

/* Version 3. Version 2 ends before `summary`. */
struct fabric_health {
    unsigned version;
    struct fabric_info info;
    unsigned mask;
    unsigned char summary;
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
    __typeof__(nvmlDeviceGetFieldValues) *Fields;
    nvmlReturn_t (*Processes)(nvmlDevice_t, unsigned *, nvmlProcessInfo_t *);
    nvmlReturn_t (*ClockReasons)(nvmlDevice_t, unsigned long long *);
    nvmlReturn_t (*FabricInfo)(nvmlDevice_t, struct fabric_info *);
    nvmlReturn_t (*FabricHealth)(nvmlDevice_t, struct fabric_health *);
    nvmlReturn_t (*NumaNode)(nvmlDevice_t, unsigned *);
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
    {"nvmlDeviceGetGpuFabricInfoV", &nvml.FabricHealth, true},
    {"nvmlDeviceGetNumaNodeId", &nvml.NumaNode, true},
    {"nvmlDeviceGetFieldValues", &nvml.Fields, true},
};

static bool ready;

void nvml_facts_start(struct probe_reply *reply)
{
    void *library = dlopen(NVML_LIBRARY, RTLD_NOW);
    const char *error = NULL;
    nvmlReturn_t result;
    if (!library)
        error = dlerror();
    else if (dynamic_bind(library, symbols, COUNT_OF(symbols)))
        error = "NVML is too old";
    else if ((result = nvml.Init()) != NVML_SUCCESS)
        error = nvml.ErrorString(result);
    if (!library || error) {
        reply->nvml_error = must_strdup(error ? error : "no NVML");
        return;
    }
    ready = true;
    char version[NVML_SYSTEM_DRIVER_VERSION_BUFFER_SIZE] = "";
    if (nvml.DriverVersion(version, sizeof(version)) == NVML_SUCCESS)
        reply->driver = must_strdup(version);
}

/* Any query may be the one that finds the GPU gone, or in need of a reset. */
static bool answered(struct gpu_facts *facts, nvmlReturn_t result)
{
    if (result == NVML_ERROR_GPU_IS_LOST)
        facts->lost = true;
    if (result == NVML_ERROR_RESET_REQUIRED)
        facts->recovery = RECOVERY_RESET;
    return result == NVML_SUCCESS;
}

static int capped(unsigned long long count)
{
    return count < INT_MAX ? (int)count : INT_MAX;
}

static unsigned long long clock_reasons(nvmlDevice_t gpu, struct gpu_facts *facts)
{
    unsigned long long reasons = 0;
    return nvml.ClockReasons && answered(facts, nvml.ClockReasons(gpu, &reasons)) ? reasons : 0;
}

/* One of NVML's fields that hold a small number; 0 if the driver does not have it. */
static unsigned read_field(nvmlDevice_t gpu, unsigned id, unsigned scope, struct gpu_facts *facts)
{
    nvmlFieldValue_t field = {.fieldId = id, .scopeId = scope};
    bool known = nvml.Fields && answered(facts, nvml.Fields(gpu, 1, &field)) &&
                 answered(facts, field.nvmlReturn);
    return known ? field.value.uiVal : 0;
}

/* Next to a Grace CPU, the GPU's memory is a NUMA node, and the page cache counts as used. */
static bool os_manages_memory(nvmlDevice_t gpu, struct gpu_facts *facts)
{
    unsigned node = 0;
    return (nvml.NumaNode && answered(facts, nvml.NumaNode(gpu, &node))) ||
           read_field(gpu, FIELD_C2C_LINKS, 0, facts) > 0;
}

/* NULL if they cannot be listed; the caller frees them. */
static nvmlProcessInfo_t *list_processes(nvmlDevice_t gpu, unsigned *count, struct gpu_facts *facts)
{
    /* Twice the room, because some R535 drivers write larger entries than their header says. */
    nvmlProcessInfo_t *processes = must_calloc(2 * MOST_PROCESSES, sizeof(*processes));
    *count = MOST_PROCESSES;
    if (nvml.Processes && answered(facts, nvml.Processes(gpu, count, processes)) &&
        *count <= MOST_PROCESSES)
        return processes;
    free(processes);
    return NULL;
}

static void read_other_processes(nvmlDevice_t gpu, struct gpu_facts *facts)
{
    nvmlMemory_t memory = {0};
    if (answered(facts, nvml.Memory(gpu, &memory))) {
        facts->total_mib = capped(memory.total >> 20);
        if (!os_manages_memory(gpu, facts))
            facts->used_mib = capped(memory.used >> 20);
    }
    unsigned count, others = 0;
    unsigned long long bytes = 0;
    nvmlProcessInfo_t *processes = list_processes(gpu, &count, facts);
    if (processes) {
        for (unsigned i = 0; i < count; i++) {
            if (processes[i].pid == (unsigned)getpid())
                continue;
            if (others++ == 0)
                facts->other_pid = capped(processes[i].pid);
            if (processes[i].usedGpuMemory <= memory.total) /* or it is "not available" */
                bytes += processes[i].usedGpuMemory;
        }
        facts->others = capped(others);
        facts->others_mib = capped(bytes >> 20);
    }
    free(processes);
}

void nvml_facts_before(const char *pci, struct gpu_facts *facts)
{
    nvmlDevice_t gpu;
    unsigned mig = 0, pending = 0;
    if (!ready || !answered(facts, nvml.Handle(pci, &gpu)))
        return;
    if (nvml.MigMode && answered(facts, nvml.MigMode(gpu, &mig, &pending)) &&
        mig == NVML_DEVICE_MIG_ENABLE)
        facts->mig = true;
    else
        read_other_processes(gpu, facts);
    if (clock_reasons(gpu, facts) & HARDWARE_SLOWDOWN)
        facts->slowdown = true;
}

static void read_ecc_errors(nvmlDevice_t gpu, struct gpu_facts *facts)
{
    unsigned long long errors = 0;
    if (nvml.EccErrors && answered(facts, nvml.EccErrors(gpu, NVML_MEMORY_ERROR_TYPE_UNCORRECTED,
                                                         NVML_VOLATILE_ECC, &errors)))
        facts->ecc_errors = capped(errors);
}

static void read_bad_rows(nvmlDevice_t gpu, struct gpu_facts *facts)
{
    /* GPUs before Ampere retire pages instead of remapping rows. */
    unsigned corrected = 0, uncorrected = 0, pending = 0, failed = 0;
    nvmlEnableState_t retiring = NVML_FEATURE_DISABLED;
    if (!(nvml.RemappedRows &&
          answered(facts, nvml.RemappedRows(gpu, &corrected, &uncorrected, &pending, &failed))))
        pending = nvml.RetirementPending &&
                  answered(facts, nvml.RetirementPending(gpu, &retiring)) &&
                  retiring == NVML_FEATURE_ENABLED;
    if (pending)
        facts->remap_pending = true;
    if (failed)
        facts->remap_failed = true;
}

/* From Blackwell on, an idle link sleeps. Only this field tells that from a link that is down. */
static bool is_only_asleep(nvmlDevice_t gpu, unsigned link, struct gpu_facts *facts)
{
    unsigned state = read_field(gpu, FIELD_NVLINK_STATE, link, facts);
    return state == NVLINK_ASLEEP || state == NVLINK_ACTIVE;
}

static void read_links(nvmlDevice_t gpu, struct gpu_facts *facts)
{
    unsigned up = 0, width = 0, widest = 0;
    for (unsigned link = 0; nvml.NvLinkState && link < MOST_NVLINKS; link++) {
        nvmlEnableState_t state = NVML_FEATURE_DISABLED;
        nvmlReturn_t result = nvml.NvLinkState(gpu, link, &state);
        if (result == NVML_ERROR_INVALID_ARGUMENT)
            break;
        up += (answered(facts, result) && state == NVML_FEATURE_ENABLED) ||
              is_only_asleep(gpu, link, facts);
    }
    facts->nvlinks = (int)up;

    if (nvml.PcieWidth && nvml.MaxPcieWidth && answered(facts, nvml.PcieWidth(gpu, &width)) &&
        answered(facts, nvml.MaxPcieWidth(gpu, &widest))) {
        facts->pcie_width = capped(width);
        facts->pcie_max_width = capped(widest);
    }
}

/* By the latest version of the call that the driver knows; the first tells nothing of health. */
static bool ask_fabric(nvmlDevice_t gpu, struct fabric_health *fabric, struct gpu_facts *facts)
{
    static const unsigned versions[] = {3U << 24 | sizeof(*fabric),
                                        2U << 24 | offsetof(struct fabric_health, summary)};
    for (size_t i = 0; nvml.FabricHealth && i < COUNT_OF(versions); i++) {
        *fabric = (struct fabric_health){.version = versions[i]};
        if (answered(facts, nvml.FabricHealth(gpu, fabric)))
            return true;
    }
    *fabric = (struct fabric_health){0};
    return nvml.FabricInfo && answered(facts, nvml.FabricInfo(gpu, &fabric->info));
}

/* The mask starts with fields of two bits, in which 1 is true, 2 false and 0 unknown. */
static enum fabric_fault find_fabric_fault(const struct fabric_health *fabric)
{
    unsigned bandwidth = fabric->mask & 3, rerouting = fabric->mask >> 2 & 3;
    unsigned bad_route = fabric->mask >> 4 & 3, configuration = fabric->mask >> 8 & 15;
    if (bandwidth == 1)
        return FABRIC_LOW_BANDWIDTH;
    if (rerouting == 1 || bad_route == 1)
        return FABRIC_BAD_ROUTE;
    if (configuration > 1)
        return FABRIC_MISCONFIGURED;
    return fabric->summary > SUMMARY_HEALTHY ? FABRIC_UNHEALTHY : FABRIC_SOUND;
}

/* As NCCL decides it. An HGX board's switches join no other node, and their UUID is all zeros. */
static void name_nvlink_domain(const struct fabric_info *info, struct gpu_facts *facts)
{
    const struct nccl_settings *settings = nccl_settings();
    char uuid[2 * sizeof(info->cluster) + 1];
    if (!settings->mnnvl || sodium_is_zero(info->cluster, sizeof(info->cluster)))
        return;
    sodium_bin2hex(uuid, sizeof(uuid), info->cluster, sizeof(info->cluster));
    unsigned clique = settings->clique < 0 ? info->clique : (unsigned)settings->clique;
    facts->fabric = must_format("%s.%x", uuid, clique);
}

static void read_fabric(nvmlDevice_t gpu, struct gpu_facts *facts)
{
    struct fabric_health fabric;
    if (!ask_fabric(gpu, &fabric, facts) || fabric.info.state == FABRIC_NOT_SUPPORTED ||
        fabric.info.status == NVML_ERROR_NOT_SUPPORTED)
        return;
    if (fabric.info.state != FABRIC_COMPLETED || fabric.info.status != NVML_SUCCESS) {
        facts->fabric_fault = FABRIC_NOT_READY;
        return;
    }
    facts->fabric_fault = find_fabric_fault(&fabric);
    name_nvlink_domain(&fabric.info, facts);
}

static void read_recovery_action(nvmlDevice_t gpu, struct gpu_facts *facts)
{
    unsigned action = read_field(gpu, FIELD_RECOVERY_ACTION, 0, facts);
    if (action == ACTION_REBOOT || action == ACTION_SYSTEM_REBOOT)
        facts->recovery = RECOVERY_REBOOT;
    else if (action == ACTION_RESET || action == ACTION_DRAIN_AND_RESET ||
             action == ACTION_BUS_RESET)
        facts->recovery = RECOVERY_RESET;
    else if (action && facts->recovery == RECOVERY_NONE)
        facts->recovery = RECOVERY_DRAIN;
}

void nvml_facts_after(const char *pci, struct gpu_facts *facts)
{
    nvmlDevice_t gpu;
    if (!ready || !answered(facts, nvml.Handle(pci, &gpu))) {
        facts->unread = true;
        return;
    }
    /* A change of clocks shows as a slowdown for a moment, so it must be seen twice. */
    unsigned long long reasons = clock_reasons(gpu, facts);
    if (!(reasons & HARDWARE_SLOWDOWN))
        facts->slowdown = false;
    if (reasons & THERMAL_SLOWDOWN)
        facts->hot = true;
    read_ecc_errors(gpu, facts);
    read_bad_rows(gpu, facts);
    read_links(gpu, facts);
    read_fabric(gpu, facts);
    read_recovery_action(gpu, facts);
}

void nvml_facts_during(nvmlDevice_t gpu, struct sampled_gpu *sample)
{
    struct gpu_facts facts = {0};
    unsigned count;
    nvmlProcessInfo_t *processes = list_processes(gpu, &count, &facts);
    sample->pids_known = processes != NULL;
    sample->pids = must_calloc(SAMPLE_MAX_PIDS, sizeof(*sample->pids));
    for (unsigned i = 0; processes && i < count && i < SAMPLE_MAX_PIDS; i++)
        sample->pids[sample->pid_count++] = capped(processes[i].pid);
    free(processes);
    read_ecc_errors(gpu, &facts);
    read_recovery_action(gpu, &facts);
    sample->lost |= facts.lost;
    sample->recovery = facts.recovery;
    sample->ecc_errors = facts.ecc_errors;
}

#else

void nvml_facts_start(struct probe_reply *reply)
{
    reply->nvml_error = must_strdup("built without nvml.h");
}

void nvml_facts_before(const char *pci, struct gpu_facts *facts)
{
    (void)pci, (void)facts;
}

void nvml_facts_after(const char *pci, struct gpu_facts *facts)
{
    (void)pci;
    facts->unread = true;
}

#endif
