/* nvml_sampler.c - ddp-nvml: answers for GPUs that a program is using, as gpu/sample.h says.
 *
 * It loads NVML and nothing of CUDA, so it takes no GPU memory and counts as no GPU's process. */
#include "gpu/cuda/dynamic.h"
#include "gpu/cuda/nvml_facts.h"

#include <dlfcn.h>
#include <nvml.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_EVENTS = 1024 }; /* one bad kernel can raise hundreds */

static struct {
    __typeof__(nvmlDeviceGetCount_v2) *Count;
    __typeof__(nvmlDeviceGetHandleByIndex_v2) *ByIndex;
    __typeof__(nvmlDeviceGetHandleByPciBusId_v2) *ByAddress;
    __typeof__(nvmlDeviceGetPciInfo_v3) *Address;
    __typeof__(nvmlDeviceGetUUID) *Uuid;
    __typeof__(nvmlDeviceGetUtilizationRates) *Use;
    __typeof__(nvmlEventSetCreate) *CreateSet;
    __typeof__(nvmlDeviceRegisterEvents) *Register;
    __typeof__(nvmlEventSetWait_v2) *NextEvent;
} nvml;

static const struct dynamic_symbol symbols[] = {
    {"nvmlDeviceGetCount_v2", &nvml.Count, false},
    {"nvmlDeviceGetHandleByIndex_v2", &nvml.ByIndex, false},
    {"nvmlDeviceGetHandleByPciBusId_v2", &nvml.ByAddress, false},
    {"nvmlDeviceGetPciInfo_v3", &nvml.Address, false},
    {"nvmlDeviceGetUUID", &nvml.Uuid, false},
    {"nvmlDeviceGetUtilizationRates", &nvml.Use, false},
    {"nvmlEventSetCreate", &nvml.CreateSet, false},
    {"nvmlDeviceRegisterEvents", &nvml.Register, false},
    {"nvmlEventSetWait_v2", &nvml.NextEvent, false},
};

/* Names are kept from the start, since a lost GPU no longer tells them. */
struct gpu {
    nvmlDevice_t handle; /* NULL if NVML gave none */
    bool lost;
    char pci[32], uuid[96];
};

struct gpus {
    struct gpu items[SAMPLE_MAX_GPUS];
    size_t count;
    nvmlEventSet_t events; /* may be NULL */
};

static void add_gpu(struct gpus *gpus, nvmlReturn_t result, nvmlDevice_t handle, const char *pci)
{
    struct gpu *gpu = &gpus->items[gpus->count++];
    nvmlPciInfo_t address;
    gpu->lost = result == NVML_ERROR_GPU_IS_LOST;
    snprintf(gpu->pci, sizeof(gpu->pci), "%s", pci);
    if (result != NVML_SUCCESS)
        return;
    gpu->handle = handle;
    if (!*pci && nvml.Address(handle, &address) == NVML_SUCCESS)
        snprintf(gpu->pci, sizeof(gpu->pci), "%04x:%02x:%02x.0", address.domain, address.bus,
                 address.device);
    if (nvml.Uuid(handle, gpu->uuid, sizeof(gpu->uuid)) != NVML_SUCCESS)
        gpu->uuid[0] = '\0';
    if (gpus->events)
        nvml.Register(handle, nvmlEventTypeXidCriticalError, gpus->events);
}

/* Returns why it cannot, or NULL. */
static const char *find_gpus(struct gpus *gpus, char *const *addresses)
{
    static struct probe_reply start;
    nvml_facts_start(&start);
    if (start.nvml_error)
        return start.nvml_error;
    if (dynamic_bind(dlopen(NVML_LIBRARY, RTLD_NOW), symbols, COUNT_OF(symbols)))
        return "NVML is too old";
    if (nvml.CreateSet(&gpus->events) != NVML_SUCCESS)
        gpus->events = NULL;

    nvmlDevice_t handle = NULL;
    unsigned count = 0;
    if (!*addresses && nvml.Count(&count) != NVML_SUCCESS)
        return "NVML cannot count the GPUs";
    for (unsigned i = 0; i < count && gpus->count < SAMPLE_MAX_GPUS; i++) {
        nvmlReturn_t result = nvml.ByIndex(i, &handle);
        if (result != NVML_ERROR_NO_PERMISSION)
            add_gpu(gpus, result, handle, "");
    }
    for (; *addresses && gpus->count < SAMPLE_MAX_GPUS; addresses++) {
        nvmlReturn_t result = nvml.ByAddress(*addresses, &handle);
        add_gpu(gpus, result, handle, *addresses);
    }
    return NULL;
}

static struct sampled_gpu sample_gpu(const struct gpu *gpu)
{
    struct sampled_gpu sample = {.pci = must_strdup(gpu->pci),
                                 .uuid = must_strdup(gpu->uuid),
                                 .lost = gpu->lost,
                                 .use = -1,
                                 .xids = must_calloc(SAMPLE_MAX_XIDS, sizeof(*sample.xids))};
    nvmlUtilization_t use;
    if (!gpu->handle)
        return sample;
    nvml_facts_during(gpu->handle, &sample);
    if (nvml.Use(gpu->handle, &use) == NVML_SUCCESS && use.gpu <= 100) {
        sample.use = (int)use.gpu;
        sample.spins = use.gpu >= 99 && use.memory == 0;
    }
    return sample;
}

static void add_xid(struct sampled_gpu *gpu, int xid)
{
    for (size_t i = 0; i < gpu->xid_count; i++)
        if (gpu->xids[i] == xid)
            return;
    if (gpu->xid_count < SAMPLE_MAX_XIDS)
        gpu->xids[gpu->xid_count++] = xid;
}

static struct gpu_sample take_sample(const struct gpus *gpus)
{
    struct gpu_sample sample = {.gpus = must_calloc(SAMPLE_MAX_GPUS, sizeof(*sample.gpus))};
    for (; sample.count < gpus->count; sample.count++)
        sample.gpus[sample.count] = sample_gpu(&gpus->items[sample.count]);

    nvmlEventData_t event;
    for (int n = 0; gpus->events && n < MOST_EVENTS; n++) {
        if (nvml.NextEvent(gpus->events, &event, 0) != NVML_SUCCESS)
            break;
        for (size_t i = 0; i < gpus->count; i++)
            if (gpus->items[i].handle == event.device)
                add_xid(&sample.gpus[i], (int)event.eventData);
    }
    return sample;
}

static void send_sample(struct gpu_sample *sample)
{
    json_t *json = wire_encode(&gpu_sample_type, sample);
    char *text = json_dumps(json, JSON_COMPACT);
    if (!text || send(STDIN_FILENO, text, strlen(text), MSG_NOSIGNAL) < 0)
        _exit(1);
    free(text);
    json_decref(json);
    wire_clear(&gpu_sample_type, sample);
}

int main(int argc, char **argv)
{
    static struct gpus gpus;
    struct stat input;
    if (argc < 1 || fstat(STDIN_FILENO, &input) != 0 || !S_ISSOCK(input.st_mode)) {
        fputs("ddp-nvml is a part of spank-ddp, not to be run by hand\n", stderr);
        return 2;
    }
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    const char *error = find_gpus(&gpus, argv + 1);
    for (char request; recv(STDIN_FILENO, &request, 1, 0) > 0;) {
        struct gpu_sample sample = take_sample(&gpus);
        sample.error = must_strdup(error ? error : "");
        send_sample(&sample);
    }
    _exit(0); /* NVML's own clean-up can hang */
}
