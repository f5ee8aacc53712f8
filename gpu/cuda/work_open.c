/* work_open.c - open one GPU, read its health, and have it compute a known answer. */
#include "gpu/cuda/nvml_facts.h"
#include "gpu/cuda/work.h"

#include <sodium.h>

enum { SAMPLE_WORDS = 1024 };

/* The fill and verify kernels could be wrong in the same way, so the host checks a sample. */
static bool check_on_host(struct device *device, struct pattern pattern, uint64_t *wrong)
{
    uint32_t sample[SAMPLE_WORDS] = {0};
    size_t offset = device->capacity - sizeof(sample);
    if (!device_read(device, sample, device->input + offset, sizeof(sample)))
        return false;
    for (size_t i = 0; i < SAMPLE_WORDS; i++)
        *wrong += sample[i] != pattern_word(pattern, offset / sizeof(uint32_t) + i);
    return true;
}

/* Every later verdict rests on the verify kernel: it must find one flipped bit, and only that. */
static bool check_verifier(struct device *device, struct pattern pattern, uint64_t seed,
                           bool *caught)
{
    uint64_t index = seed % (PROBE_LEAST_BYTES / sizeof(uint32_t));
    uint32_t word = pattern_word(pattern, index) ^ (1U << (seed >> 32) % 32);
    struct verify_result tally = {0};
    if (!device_check(device, "cuMemcpyHtoDAsync",
                      cuda.MemcpyHtoDAsync(device->input + index * sizeof(word), &word,
                                           sizeof(word), device->stream)) ||
        !device_verify(device, device->input, PROBE_LEAST_BYTES, pattern) ||
        !device_tally(device, &tally))
        return false;
    *caught = tally.mismatches == 1 && tally.first_bad == index;
    return true;
}

static bool compute(struct device *device, uint64_t seed)
{
    struct pattern pattern = pattern_of(seed, device->slot, 1);
    struct verify_result tally = {0};
    size_t both_buffers = 2 * device->capacity;
    bool caught = false;
    if (!device_fill(device, device->input, both_buffers, pattern) ||
        !device_verify(device, device->input, both_buffers, pattern) ||
        !device_tally(device, &tally) ||
        (!tally.mismatches && !check_on_host(device, pattern, &tally.mismatches)) ||
        (!tally.mismatches && !check_verifier(device, pattern, seed, &caught)))
        return false;
    device->result.caught_flip = caught;
    if (!caught)
        device->result.wrong = tally.mismatches ? tally.mismatches : 1;
    return true;
}

static void export_buffers(struct device *device)
{
    CUipcMemHandle handle = {0};
    char hex[2 * sizeof(handle) + 1];
    if (cuda.IpcGetMemHandle && cuda.IpcGetMemHandle(&handle, device->input) == CUDA_SUCCESS) {
        sodium_bin2hex(hex, sizeof(hex), (const unsigned char *)&handle, sizeof(handle));
        device->result.handle = must_strdup(hex);
    }
}

bool work_open(struct gpu_set *set, struct device *device, const struct probe_request *request,
               const struct probe_part *part)
{
    (void)set, (void)part;
    if (!device_find(device))
        return false;
    device_enter(device, STAGE_HEALTH);
    nvml_facts_before(device->pci, &device->result.facts);
    device_enter(device, STAGE_OPEN);
    bool ok = device_open(device, request->full);
    if (ok) {
        device_enter(device, STAGE_KERNEL);
        ok = compute(device, request->seed);
    }
    device->result.capacity = device->capacity;
    if (ok)
        export_buffers(device);
    enum probe_stage stage = device->stage;
    device_enter(device, STAGE_HEALTH);
    nvml_facts_after(device->pci, &device->result.facts);
    device_enter(device, stage);
    return ok;
}
