/* nvml_topology.c - the libnvidia-ml stand-in: what only the real libnccl asks, to find its paths.
 *
 * Every NVLink leads to a switch, or on a bridged card to the other card of its pair. */
#include "tests/sim/faults.h"
#include "tests/sim/node.h"

#include <nvml.h>
#include <stdio.h>

/* NCCL looks these up under their oldest names. */
#undef nvmlDeviceGetHandleByIndex
#undef nvmlDeviceGetHandleByPciBusId
#undef nvmlDeviceGetNvLinkRemotePciInfo
nvmlReturn_t nvmlDeviceGetHandleByIndex(unsigned index, nvmlDevice_t *device);
nvmlReturn_t nvmlDeviceGetHandleByPciBusId(const char *text, nvmlDevice_t *device);
nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo(nvmlDevice_t device, unsigned link,
                                              nvmlPciInfo_t *info);

nvmlReturn_t nvmlDeviceGetHandleByIndex(unsigned index, nvmlDevice_t *device)
{
    return nvmlDeviceGetHandleByIndex_v2(index, device);
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId(const char *text, nvmlDevice_t *device)
{
    return nvmlDeviceGetHandleByPciBusId_v2(text, device);
}

nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned *index)
{
    for (*index = 0; *index < NODE_MAX_GPUS; ++*index) {
        nvmlDevice_t other;

        if (nvmlDeviceGetHandleByIndex_v2(*index, &other) == NVML_SUCCESS && other == device)
            return NVML_SUCCESS;
    }
    return NVML_ERROR_INVALID_ARGUMENT;
}

static int gpu_of(nvmlDevice_t device)
{
    int gpus[NODE_MAX_GPUS];
    unsigned count = node_gpus(gpus), index;

    nvmlDeviceGetIndex(device, &index);
    return index < count ? gpus[index] : 0;
}

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int *major, int *minor)
{
    (void)device;
    *major = 9;
    *minor = 0;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetP2PStatus(nvmlDevice_t first, nvmlDevice_t second,
                                    nvmlGpuP2PCapsIndex_t kind, nvmlGpuP2PStatus_t *status)
{
    (void)kind;
    bool barred = fault_on(FAULT_NO_PEER, gpu_of(first)) || fault_on(FAULT_NO_PEER, gpu_of(second));

    *status = barred && first != second ? NVML_P2P_STATUS_NOT_SUPPORTED : NVML_P2P_STATUS_OK;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNvLinkCapability(nvmlDevice_t device, unsigned link,
                                           nvmlNvLinkCapability_t kind, unsigned *has)
{
    nvmlEnableState_t state;

    *has = kind == NVML_NVLINK_CAP_P2P_SUPPORTED && !fault_on(FAULT_NO_PEER, gpu_of(device));
    return nvmlDeviceGetNvLinkState(device, link, &state);
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo(nvmlDevice_t device, unsigned link,
                                              nvmlPciInfo_t *info)
{
    (void)link;
    int gpu = gpu_of(device);
    struct pci_address other = node_pci(gpu ^ 1);

    if (!fault_on(FAULT_BRIDGED, gpu))
        other = (struct pci_address){0xffff, 0xff, 0}; /* NCCL takes the unseen for a switch */
    /* The caller's struct is the oldest, and shorter than the header's. */
    snprintf(info->busIdLegacy, sizeof(info->busIdLegacy), "%04X:%02X:%02X.0", other.domain,
             other.bus, other.device);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCurrPcieLinkGeneration(nvmlDevice_t device, unsigned *generation)
{
    (void)device;
    *generation = 5;
    return NVML_SUCCESS;
}
