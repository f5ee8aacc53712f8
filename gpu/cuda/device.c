/* device.c - one GPU of the probe: its context, its buffers and the kernels on its stream.
 *
 * All work, copies too, goes through one stream, which orders it. Everything is loaded and
 * allocated up front: doing either while a sibling's NCCL kernel waits for us can deadlock. */
#include "gpu/cuda/device.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#define MIB ((size_t)1 << 20)
#define LARGEST_BUFFER (256 * MIB)
#define LEAST_FREE_MEMORY (32 * MIB)

enum {
    FREE_MEMORY_PER_BUFFER_BYTE = 256,
    LARGE_BUFFER_FACTOR = 4,
    ATTRIBUTE_MPS_ENABLED = 133, /* not in cuda.h before 12.3 */
};

static const struct verify_result empty_tally = {0, VERIFY_NONE};

void device_enter(struct device *device, enum probe_stage stage)
{
    device->stage = stage;
}

static void note(struct device *device, enum gpu_status status, enum probe_cause cause,
                 const char *format, va_list args) PRINTF_LIKE(4, 0);

static void note(struct device *device, enum gpu_status status, enum probe_cause cause,
                 const char *format, va_list args)
{
    if (device->result.status != GPU_NO_RESULT)
        return;
    char *text = must_vformat(format, args);
    if (strlen(text) > PROBE_MAX_TEXT)
        text[PROBE_MAX_TEXT] = '\0';
    device->result.status = status;
    device->result.cause = cause;
    device->result.text = text;
}

bool device_fail(struct device *device, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    note(device, GPU_FAILED, CAUSE_UNKNOWN, format, args);
    va_end(args);
    return false;
}

bool device_skip(struct device *device, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    note(device, GPU_SKIPPED, CAUSE_UNKNOWN, format, args);
    va_end(args);
    return false;
}

bool device_fail_for(struct device *device, enum probe_cause cause, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    note(device, GPU_FAILED, cause, format, args);
    va_end(args);
    return false;
}

bool device_skip_for(struct device *device, enum probe_cause cause, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    note(device, GPU_SKIPPED, cause, format, args);
    va_end(args);
    return false;
}

static bool tells_of_hardware(CUresult result)
{
    return result == CUDA_ERROR_ECC_UNCORRECTABLE || result == CUDA_ERROR_NVLINK_UNCORRECTABLE ||
           result == CUDA_ERROR_HARDWARE_STACK_ERROR;
}

bool device_check(struct device *device, const char *call, CUresult result)
{
    char text[DRIVER_TEXT_SIZE];
    return result == CUDA_SUCCESS ||
           device_fail_for(device, tells_of_hardware(result) ? CAUSE_HARDWARE : CAUSE_UNKNOWN,
                           "%s: %s", call, driver_describe(result, text));
}

/* Like device_check(), but a lack of memory says nothing against the GPU. */
static bool check_setup(struct device *device, const char *call, CUresult result)
{
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        return device_skip_for(device, CAUSE_GPU_FULL, "too little free memory");
    return device_check(device, call, result);
}

bool device_find(struct device *device)
{
    char name[96] = "";
    if (device->ordinal < 0 || cuda.DeviceGet(&device->handle, device->ordinal) != CUDA_SUCCESS)
        return device_fail(device, "the driver does not show it");
    driver_pci_address(device->handle, device->pci);
    cuda.DeviceGetName(name, sizeof(name) - 1, device->handle);
    device->result.facts.name = must_strdup(name);
    device->result.facts.on_board = strstr(name, "SXM") != NULL;
    return true;
}

static int attribute(const struct device *device, int which)
{
    int value = 0;
    CUresult result = cuda.DeviceGetAttribute(&value, (CUdevice_attribute)which, device->handle);
    return result == CUDA_SUCCESS ? value : 0;
}

static bool is_ours_alone(struct device *device)
{
    struct gpu_facts *facts = &device->result.facts;
    facts->mig |= strstr(facts->name, " MIG ") != NULL;
    if (facts->mig)
        return device_skip_for(device, CAUSE_GPU_SHARED, "shared through MIG");
    if (attribute(device, ATTRIBUTE_MPS_ENABLED))
        return device_skip_for(device, CAUSE_GPU_SHARED, "shared through MPS");
    if (attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE) == CU_COMPUTEMODE_EXCLUSIVE_PROCESS)
        return device_skip_for(device, CAUSE_GPU_SHARED, "in exclusive mode");
    return true;
}

/* A driver that loads lazily may refuse an image only when it is asked for a function. */
static CUresult load_image(struct device *device, const void *image)
{
    CUmodule module;
    CUresult result = cuda.ModuleLoadData(&module, image);
    if (result == CUDA_SUCCESS)
        result = cuda.ModuleGetFunction(&device->fill, module, KERNEL_FILL);
    if (result == CUDA_SUCCESS)
        result = cuda.ModuleGetFunction(&device->verify, module, KERNEL_VERIFY);
    if (result == CUDA_SUCCESS)
        result = cuda.ModuleGetFunction(&device->peer_allreduce, module, KERNEL_PEER_ALLREDUCE);
    return result;
}

/* Which error an old driver gives for a new image is not documented. So any leads to the PTX, and
 * only those that name the hardware count against the GPU. */
static bool load_kernels(struct device *device)
{
    char text[DRIVER_TEXT_SIZE];
    if (load_image(device, kernels_image) == CUDA_SUCCESS)
        return true;
    CUresult result = load_image(device, kernels_ptx);
    if (result == CUDA_SUCCESS || result == CUDA_ERROR_OUT_OF_MEMORY || tells_of_hardware(result))
        return check_setup(device, "cuModuleLoadData", result);
    return device_skip_for(device, CAUSE_KERNELS_UNLOADABLE,
                           "kernels built with CUDA %d.%d do not load: %s", CUDA_VERSION / 1000,
                           CUDA_VERSION % 1000 / 10, driver_describe(result, text));
}

static bool reset_tally(struct device *device)
{
    return device_check(
        device, "cuMemcpyHtoDAsync",
        cuda.MemcpyHtoDAsync(device->tally, &empty_tally, sizeof(empty_tally), device->stream));
}

static bool allocate(struct device *device, bool large_buffers)
{
    size_t free_bytes, total_bytes;
    if (!check_setup(device, "cuMemGetInfo", cuda.MemGetInfo(&free_bytes, &total_bytes)))
        return false;
    if (free_bytes < LEAST_FREE_MEMORY)
        return device_skip_for(device, CAUSE_GPU_FULL, "too little free memory");
    size_t capacity = LARGEST_BUFFER;
    while (capacity > PROBE_LEAST_BYTES && capacity > free_bytes / FREE_MEMORY_PER_BUFFER_BYTE)
        capacity /= 2;
    if (large_buffers)
        capacity *= LARGE_BUFFER_FACTOR;

    size_t size = 2 * (capacity + DEVICE_TOKEN_BYTES) + sizeof(empty_tally);
    if (!check_setup(device, "cuMemAlloc", cuda.MemAlloc(&device->input, size)))
        return false;
    device->capacity = capacity;
    device->output = device->input + capacity;
    device->tokens = device->output + capacity;
    device->tally = device->tokens + 2 * DEVICE_TOKEN_BYTES;
    return reset_tally(device);
}

bool device_open(struct device *device, bool large_buffers)
{
    /* The primary context is the one that NCCL's runtime uses too. */
    return is_ours_alone(device) &&
           check_setup(device, "cuDevicePrimaryCtxRetain",
                       cuda.DevicePrimaryCtxRetain(&device->context, device->handle)) &&
           check_setup(device, "cuCtxSetCurrent", cuda.CtxSetCurrent(device->context)) &&
           check_setup(device, "cuStreamCreate",
                       cuda.StreamCreate(&device->stream, CU_STREAM_NON_BLOCKING)) &&
           check_setup(device, "cuEventCreate",
                       cuda.EventCreate(&device->started, CU_EVENT_DEFAULT)) &&
           check_setup(device, "cuEventCreate",
                       cuda.EventCreate(&device->stopped, CU_EVENT_DEFAULT)) &&
           load_kernels(device) && allocate(device, large_buffers);
}

size_t device_bytes(struct device *device, const struct probe_request *request)
{
    size_t bytes = request->bytes;
    if (bytes > 0 && bytes <= device->capacity && bytes % PATTERN_VECTOR_BYTES == 0)
        return bytes;
    device_fail(device, "%zu bytes do not fit a buffer of %zu", bytes, device->capacity);
    return 0;
}

static bool launch(struct device *device, CUfunction kernel, uint64_t vectors, void *args)
{
    void *parameters[] = {args};
    return device_check(device, "cuLaunchKernel",
                        cuda.LaunchKernel(kernel, kernel_blocks(vectors), 1, 1, KERNEL_THREADS, 1,
                                          1, 0, device->stream, parameters, NULL));
}

bool device_fill(struct device *device, CUdeviceptr buffer, size_t bytes, struct pattern pattern)
{
    struct fill_args args = {buffer, bytes / PATTERN_VECTOR_BYTES, pattern};
    return launch(device, device->fill, args.vectors, &args);
}

bool device_verify(struct device *device, CUdeviceptr buffer, size_t bytes, struct pattern pattern)
{
    struct verify_args args = {buffer, bytes / PATTERN_VECTOR_BYTES, pattern, device->tally};
    return launch(device, device->verify, args.vectors, &args);
}

bool device_peer_allreduce(struct device *device, struct peer_allreduce_args *args)
{
    return launch(device, device->peer_allreduce, args->vectors / args->count, args);
}

bool device_mark(struct device *device, CUevent event)
{
    return device_check(device, "cuEventRecord", cuda.EventRecord(event, device->stream));
}

bool device_wait(struct device *device, bool (*still_well)(struct device *))
{
    /* Sleeps, since the task may have one CPU for all its GPUs and for NCCL's proxy threads. */
    struct timespec pause = {.tv_nsec = 20000};
    CUresult result;
    while ((result = cuda.StreamQuery(device->stream)) == CUDA_ERROR_NOT_READY) {
        if (still_well && !still_well(device))
            return false;
        nanosleep(&pause, NULL);
        if (pause.tv_nsec < 2000000)
            pause.tv_nsec += pause.tv_nsec / 2;
    }
    return device_check(device, "cuStreamQuery", result);
}

bool device_read(struct device *device, void *to, CUdeviceptr from, size_t bytes)
{
    /* A copy to pageable memory would spin in the driver until the stream is idle. */
    return device_wait(device, NULL) &&
           device_check(device, "cuMemcpyDtoHAsync",
                        cuda.MemcpyDtoHAsync(to, from, bytes, device->stream)) &&
           device_wait(device, NULL);
}

bool device_tally(struct device *device, struct verify_result *tally)
{
    return device_read(device, tally, device->tally, sizeof(*tally)) && reset_tally(device);
}

bool device_elapsed(struct device *device, double *seconds)
{
    float ms = 0;
    if (!device_wait(device, NULL) ||
        !device_check(device, "cuEventElapsedTime",
                      cuda.EventElapsedTime(&ms, device->started, device->stopped)))
        return false;
    *seconds = ms > 1e-3F ? ms / 1e3 : 1e-6; /* events resolve about a microsecond */
    return true;
}

bool device_report_tally(struct device *device)
{
    struct verify_result tally = empty_tally;
    if (!device_tally(device, &tally))
        return false;
    device->result.wrong = tally.mismatches;
    return true;
}
