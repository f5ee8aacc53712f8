/* cuda_launch.c - the libcuda stand-in: modules and launches.
 *
 * It knows the project's three kernels. A launch checks each buffer as the GPU's memory unit
 * would, puts the host's address in its place, and runs the kernel's source on the CPU. */
#include "tests/sim/driver.h"
#include "tests/sim/host_kernels.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define FATBIN_MAGIC 0xba55ed50U
#define KERNEL_BYTES_PER_SECOND 1e9

struct launch {
    struct grid grid;
    union {
        struct fill_args fill;
        struct verify_args verify;
        struct peer_allreduce_args peer;
    } args;
};

/* Turns a device address into the host's. */
static bool translate(CUcontext context, uint64_t *address, size_t bytes, size_t alignment,
                      int *gpu)
{
    if (*address % alignment != 0 && !context->broken)
        context->broken = CUDA_ERROR_MISALIGNED_ADDRESS;
    *address = (uintptr_t)memory_reach(context, *address, bytes, gpu);
    return *address != 0;
}

static size_t bytes_of(uint64_t vectors)
{
    return vectors > SIZE_MAX / PATTERN_VECTOR_BYTES ? SIZE_MAX : vectors * PATTERN_VECTOR_BYTES;
}

static double run_fill(CUcontext context, void *data)
{
    struct launch *launch = data;
    struct fill_args *args = &launch->args.fill;
    size_t bytes = bytes_of(args->vectors);

    fault_hang_or_crash(FAULT_HANG_KERNEL, FAULT_CRASH_KERNEL, context->gpu);
    if (!translate(context, &args->buffer, bytes, PATTERN_VECTOR_BYTES, NULL))
        return 0;
    host_fill(launch->grid, args);
    if (fault_on(FAULT_FLIP_KERNEL, context->gpu))
        node_flip_bit((void *)(uintptr_t)args->buffer, bytes);
    return (double)bytes / KERNEL_BYTES_PER_SECOND;
}

static double run_verify(CUcontext context, void *data)
{
    struct launch *launch = data;
    struct verify_args *args = &launch->args.verify;
    size_t bytes = bytes_of(args->vectors);

    fault_hang_or_crash(FAULT_HANG_KERNEL, FAULT_CRASH_KERNEL, context->gpu);
    if (!translate(context, &args->buffer, bytes, PATTERN_VECTOR_BYTES, NULL) ||
        !translate(context, &args->result, sizeof(struct verify_result), sizeof(uint64_t), NULL))
        return 0;
    host_verify(launch->grid, args);
    return (double)bytes / KERNEL_BYTES_PER_SECOND;
}

static double run_peer_allreduce(CUcontext context, void *data)
{
    struct launch *launch = data;
    struct peer_allreduce_args *args = &launch->args.peer;
    size_t bytes = bytes_of(args->vectors);
    int owners[KERNEL_MAX_PEERS];

    fault_hang_or_crash(FAULT_HANG_KERNEL, FAULT_CRASH_KERNEL, context->gpu);
    if (args->count > KERNEL_MAX_PEERS || args->self >= args->count) {
        context->broken = CUDA_ERROR_ILLEGAL_ADDRESS;
        return 0;
    }
    for (uint32_t i = 0; i < args->count; i++)
        if (!translate(context, &args->inputs[i], bytes, PATTERN_VECTOR_BYTES, NULL) ||
            !translate(context, &args->outputs[i], bytes, PATTERN_VECTOR_BYTES, &owners[i]))
            return 0;
    host_peer_allreduce(launch->grid, args);

    size_t start = bytes_of(kernel_slice_start(args->vectors, args->self, args->count));
    size_t slice = bytes_of(kernel_slice_start(args->vectors, args->self + 1, args->count)) - start;
    double seconds = 2.0 * (double)slice * args->count / KERNEL_BYTES_PER_SECOND;

    for (uint32_t i = 0; i < args->count; i++) {
        if (owners[i] == context->gpu)
            continue;
        if (node_link_flips(context->gpu, owners[i]))
            node_flip_bit((char *)(uintptr_t)args->outputs[i] + start, slice);
        seconds += node_peer_delay(context->gpu, owners[i], slice);
    }
    return seconds;
}

static const struct kernel {
    const char *name;
    size_t args_size;
    work_fn *run;
} kernels[] = {
    {KERNEL_FILL, sizeof(struct fill_args), run_fill},
    {KERNEL_VERIFY, sizeof(struct verify_args), run_verify},
    {KERNEL_PEER_ALLREDUCE, sizeof(struct peer_allreduce_args), run_peer_allreduce},
};

struct CUfunc_st {
    const struct kernel *kernel;
};

/* Both images hold the same kernels, so each GPU has one module. */
static struct CUmod_st {
    _Atomic int loaded;
    struct CUfunc_st functions[COUNT_OF(kernels)];
} modules[NODE_MAX_GPUS];

/* The newest PTX that the driver reads, in tenths. PTX 7, 8 and 9 came with CUDA 11, 12 and 13. */
static long newest_ptx(void)
{
    static const struct {
        long driver, ptx;
    } releases[] = {{580, 90}, {575, 88}, {570, 87}, {555, 85}, {550, 84},
                    {535, 82}, {525, 80}, {470, 74}, {450, 70}};
    const char *driver = fault_text(FAULT_DRIVER, ANY_GPU, NULL);

    if (!driver)
        return LONG_MAX;
    for (size_t i = 0; i < COUNT_OF(releases); i++)
        if (strtol(driver, NULL, 10) >= releases[i].driver)
            return releases[i].ptx;
    return 65;
}

static CUresult check_fat_binary(void)
{
    long first_ptx_of_compiler = 70 + 10 * (CUDA_VERSION / 1000 - 11);

    return newest_ptx() >= first_ptx_of_compiler ? CUDA_SUCCESS : CUDA_ERROR_INVALID_IMAGE;
}

static CUresult check_ptx(const char *text, int gpu)
{
    const char *version = strstr(text, ".version ");

    if (!version)
        return CUDA_ERROR_INVALID_IMAGE;
    if ((long)(10 * strtod(strchr(version, ' '), NULL) + 0.1) > newest_ptx())
        return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    for (size_t i = 0; i < COUNT_OF(kernels); i++)
        if (!strstr(text, kernels[i].name))
            return CUDA_ERROR_INVALID_PTX;
    node_trace(gpu, "compile PTX");
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    CUcontext context;
    uint32_t magic;

    TRY(context_current(&context));
    if (!module || !image)
        return CUDA_ERROR_INVALID_VALUE;
    memcpy(&magic, image, sizeof(magic));
    TRY(magic == FATBIN_MAGIC ? check_fat_binary() : check_ptx(image, context->gpu));
    if (fault_on(FAULT_NO_IMAGE, context->gpu))
        return CUDA_ERROR_NO_BINARY_FOR_GPU;
    *module = &modules[context->gpu];
    (*module)->loaded++;
    return CUDA_SUCCESS;
}

static CUresult check_module(CUmodule module)
{
    CUcontext context;

    TRY(context_current(&context));
    return module == &modules[context->gpu] && module->loaded ? CUDA_SUCCESS
                                                              : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuModuleUnload(CUmodule module)
{
    TRY(check_module(module));
    module->loaded--;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    TRY(check_module(module));
    if (!function || !name)
        return CUDA_ERROR_INVALID_VALUE;
    for (size_t i = 0; i < COUNT_OF(kernels); i++)
        if (strcmp(kernels[i].name, name) == 0) {
            module->functions[i].kernel = &kernels[i];
            *function = &module->functions[i];
            return CUDA_SUCCESS;
        }
    return CUDA_ERROR_NOT_FOUND;
}

/* NULL unless the function was loaded in this context. */
static const struct kernel *kernel_of(CUcontext context, CUfunction function)
{
    CUmodule module = &modules[context->gpu];

    for (size_t i = 0; module->loaded && i < COUNT_OF(kernels); i++)
        if (function == &module->functions[i])
            return module->functions[i].kernel;
    return NULL;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra)
{
    CUcontext context;

    TRY(context_current(&context));
    const struct kernel *kernel = kernel_of(context, function);

    if (!kernel)
        return CUDA_ERROR_INVALID_HANDLE;
    if (grid_x == 0 || grid_x > INT32_MAX || block_x == 0 || block_x > KERNEL_THREADS ||
        !parameters)
        return CUDA_ERROR_INVALID_VALUE;
    if (grid_y != 1 || grid_z != 1 || block_y != 1 || block_z != 1 || shared_bytes || extra)
        return CUDA_ERROR_NOT_SUPPORTED;
    struct launch *launch = must_calloc(1, sizeof(*launch));

    launch->grid = (struct grid){grid_x, block_x};
    memcpy(&launch->args, parameters[0], kernel->args_size);
    node_trace(context->gpu, "launch %s", kernel->name);
    return stream_submit(context, stream, kernel->run, launch);
}
