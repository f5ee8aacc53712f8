/* test_sim_cuda.c - the libcuda stand-in refuses what the driver does, and injects faults. */
#include "tests/unit/test_sim_cases.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define SEED 7

static void refuses_use_before_init(void)
{
    int count;
    CUdeviceptr address;

    OK(cuDriverGetVersion(&count));
    assert_int_equal(cuDeviceGetCount(&count), CUDA_ERROR_NOT_INITIALIZED);
    assert_int_equal(cuMemAlloc(&address, 16), CUDA_ERROR_NOT_INITIALIZED);
}

static void shows_eight_simulated_gpus(void)
{
    int count;
    char name[64];

    OK(cuInit(0));
    OK(cuDeviceGetCount(&count));
    assert_int_equal(count, 8);
    OK(cuDeviceGetName(name, sizeof(name), 7));
    assert_non_null(strstr(name, "simulated"));
    assert_int_equal(cuDeviceGetName(name, sizeof(name), 8), CUDA_ERROR_INVALID_DEVICE);
}

static void follows_visible_devices_up_to_a_bad_entry(void)
{
    static const char *const expected[] = {"0000:6A:00.0", "0000:4A:00.0", "0000:3A:00.0"};
    int count;
    char text[64];

    setenv("CUDA_VISIBLE_DEVICES", "5,GPU-03,MIG-abc2,8,0", 1);
    OK(cuInit(0));
    OK(cuDeviceGetCount(&count));
    assert_int_equal(count, COUNT_OF(expected));
    for (int i = 0; i < (int)COUNT_OF(expected); i++) {
        OK(cuDeviceGetPCIBusId(text, sizeof(text), i));
        assert_string_equal(text, expected[i]);
    }
    OK(cuDeviceGetName(text, sizeof(text), 2));
    assert_non_null(strstr(text, " MIG "));
}

static void takes_pci_addresses_from_a_setting(void)
{
    char text[32];

    setenv("DDP_SIM_PCI", "0000:07:00.0,0001:bd:00.0", 1);
    OK(cuInit(0));
    OK(cuDeviceGetPCIBusId(text, sizeof(text), 1));
    assert_string_equal(text, "0001:BD:00.0");
    assert_int_equal(cuDeviceGetPCIBusId(text, sizeof(text), 2), CUDA_ERROR_INVALID_DEVICE);
}

static void finds_no_device(void)
{
    assert_int_equal(cuInit(0), CUDA_ERROR_NO_DEVICE);
}

static void an_empty_list_hides_every_gpu(void)
{
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    finds_no_device();
}

static void a_host_read_of_device_memory_faults(void)
{
    struct gpu gpu = gpu_open(0);

    (void)*(volatile char *)(uintptr_t)gpu.input;
}

static void refuses_a_launch_outside_its_context(void)
{
    struct gpu other = gpu_open(1), gpu = gpu_open(0);
    void *args = &(struct fill_args){gpu.input, VECTORS, pattern_of(SEED, 0, 1)};
    CUfunction fill;

    OK(cuModuleGetFunction(&fill, gpu.module, KERNEL_FILL));
    assert_int_equal(cuLaunchKernel(fill, 1, 1, 1, 32, 1, 1, 0, other.stream, &args, NULL),
                     CUDA_ERROR_INVALID_HANDLE);
    assert_int_equal(cuLaunchKernel(fill, 1, 1, 1, 512, 1, 1, 0, NULL, &args, NULL),
                     CUDA_ERROR_INVALID_VALUE);
    OK(cuCtxSetCurrent(other.context));
    assert_int_equal(cuLaunchKernel(fill, 1, 1, 1, 32, 1, 1, 0, NULL, &args, NULL),
                     CUDA_ERROR_INVALID_HANDLE);
    OK(cuCtxSetCurrent(NULL));
    assert_int_equal(cuLaunchKernel(fill, 1, 1, 1, 32, 1, 1, 0, NULL, &args, NULL),
                     CUDA_ERROR_INVALID_CONTEXT);
}

static void refuses_what_is_not_the_kernels(void)
{
    struct gpu gpu = gpu_open(0);
    CUfunction function;

    assert_int_equal(cuModuleGetFunction(&function, gpu.module, "other"), CUDA_ERROR_NOT_FOUND);
    assert_int_equal(cuModuleLoadData(&gpu.module, "no fat binary"), CUDA_ERROR_INVALID_IMAGE);
}

static void copies_within_bounds_only(void)
{
    struct gpu gpu = gpu_open(0);
    uint32_t words[2] = {1, 2};

    OK(cuMemsetD32(gpu.input, 5, WORDS));
    OK(cuMemcpyHtoD(gpu.input + BYTES - 4, words, 4));
    OK(cuMemcpyDtoD(gpu.output, gpu.input, BYTES));
    OK(cuMemcpyDtoH(words, gpu.output + BYTES - 8, 8));
    assert_true(words[0] == 5 && words[1] == 1);
    assert_int_equal(cuMemcpyHtoD(gpu.input + BYTES - 4, words, 8), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(cuMemcpyDtoH(words, gpu.input + BYTES - 4, 8), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(cuMemcpyDtoD(gpu.result, gpu.input, BYTES), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(cuMemsetD8(gpu.input, 0, BYTES + 1), CUDA_ERROR_INVALID_VALUE);
    OK(cuMemFree(gpu.input));
    assert_int_equal(cuMemFree(gpu.input), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(cuMemcpyDtoH(words, gpu.input, 4), CUDA_ERROR_INVALID_VALUE);
}

static void a_kernel_out_of_bounds_breaks_the_context(void)
{
    struct gpu gpu = gpu_open(0);

    gpu_fill(&gpu, gpu.input + PATTERN_VECTOR_BYTES, pattern_of(SEED, 0, 1));
    assert_int_equal(cuStreamSynchronize(gpu.stream), CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_int_equal(cuMemAlloc(&gpu.input, 16), CUDA_ERROR_ILLEGAL_ADDRESS);
}

static void a_misaligned_kernel_breaks_the_context(void)
{
    struct gpu gpu = gpu_open(0);

    OK(gpu_launch(&gpu, KERNEL_FILL, &(struct fill_args){.buffer = gpu.input + 4, .vectors = 1}));
    assert_int_equal(cuCtxSynchronize(), CUDA_ERROR_MISALIGNED_ADDRESS);
}

static void refuses_peer_memory_that_was_not_enabled(void)
{
    struct gpu peer = gpu_open(1), gpu = gpu_open(0);

    gpu_fill(&gpu, peer.input, pattern_of(SEED, 0, 1));
    assert_int_equal(cuStreamSynchronize(gpu.stream), CUDA_ERROR_ILLEGAL_ADDRESS);
}

static void denies_peer_access(void)
{
    struct gpu peer = gpu_open(1);
    int can;

    gpu_open(0);
    OK(cuDeviceCanAccessPeer(&can, 0, 2));
    assert_true(can);
    OK(cuDeviceCanAccessPeer(&can, 0, 1));
    assert_false(can);
    assert_int_equal(cuCtxEnablePeerAccess(peer.context, 0), CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
}

/* Returns the wrong words on both GPUs, and the time that the first one's kernel took. */
static uint64_t reduce_between(int first, int second, float *ms)
{
    struct gpu gpus[] = {gpu_open(first), gpu_open(second)};
    struct peer_allreduce_args args = {
        {gpus[0].input, gpus[1].input}, {gpus[0].output, gpus[1].output}, VECTORS, 0, 2};

    for (uint32_t i = 0; i < 2; i++) {
        gpu_fill(&gpus[i], gpus[i].input, pattern_of(SEED, i, 1));
        OK(cuCtxEnablePeerAccess(gpus[1 - i].context, 0));
        OK(cuCtxSynchronize());
    }
    for (int i = 1; i >= 0; i--) {
        CUevent start, end;

        args.self = i;
        OK(cuCtxSetCurrent(gpus[i].context));
        OK(cuEventCreate(&start, 0));
        OK(cuEventCreate(&end, 0));
        assert_int_equal(cuEventElapsedTime(ms, start, end), CUDA_ERROR_INVALID_HANDLE);
        OK(cuEventRecord(start, gpus[i].stream));
        OK(gpu_launch(&gpus[i], KERNEL_PEER_ALLREDUCE, &args));
        OK(cuEventRecord(end, gpus[i].stream));
        OK(cuEventSynchronize(end));
        OK(cuEventElapsedTime(ms, start, end));
    }
    return gpu_mismatches(&gpus[0], gpus[0].output, pattern_of(SEED, 0, 2)) +
           gpu_mismatches(&gpus[1], gpus[1].output, pattern_of(SEED, 0, 2));
}

static void corrupts_only_the_peer_traffic_of_gpu_3(void)
{
    float ms;

    assert_int_equal(reduce_between(0, 1, &ms), 0);
    assert_int_equal(reduce_between(2, 3, &ms), 2);
}

static void slows_only_the_peer_traffic_of_gpu_3(void)
{
    float healthy, slow;

    assert_int_equal(reduce_between(0, 1, &healthy), 0);
    assert_int_equal(reduce_between(2, 3, &slow), 0);
    assert_true(healthy > 0 && slow > 10 * healthy);
}

static void offers_cuda_12_4(void)
{
    int version = 0;

    OK(cuDriverGetVersion(&version));
    assert_int_equal(version, 12040);
}

static uint64_t self_test(int ordinal)
{
    struct gpu gpu = gpu_open(ordinal);

    gpu_fill(&gpu, gpu.input, pattern_of(SEED, 0, 1));
    return gpu_mismatches(&gpu, gpu.input, pattern_of(SEED, 0, 1));
}

static void faults_and_trace_go_by_host_and_physical_gpu(void)
{
    char host[256] = "";

    gethostname(host, sizeof(host) - 1);
    char *faults = must_format("flip_kernel@%s:5,no_open@not-%s", host, host);

    setenv("DDP_SIM_FAULTS", faults, 1);
    free(faults);
    setenv("CUDA_VISIBLE_DEVICES", "4,5", 1);
    capture("DDP_SIM_TRACE");
    assert_int_equal(self_test(0), 0);
    assert_int_equal(self_test(1), 1);
    assert_true(captured("DDP_SIM_TRACE", " 5 launch ddp_fill pid="));
    assert_false(captured("DDP_SIM_TRACE", " 0 context"));
}

/* Runs `second` in a process of its own, once this one has sent it a handle to GPU 0's input. */
static struct gpu share_with(void (*second)(CUipcMemHandle))
{
    CUipcMemHandle handle;
    int ends[2], status;

    OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
    pid_t child = fork();

    if (child == 0) {
        close(ends[0]);
        assert_int_equal(read(ends[1], &handle, sizeof(handle)), sizeof(handle));
        second(handle);
        _exit(0);
    }
    struct gpu gpu = gpu_open(0);
    CUdeviceptr own;

    OK(cuIpcGetMemHandle(&handle, gpu.input));
    assert_int_equal(cuIpcOpenMemHandle(&own, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS),
                     CUDA_ERROR_INVALID_CONTEXT);
    assert_int_equal(write(ends[0], &handle, sizeof(handle)), sizeof(handle));
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    return gpu;
}

static void fill_through_handle(CUipcMemHandle handle)
{
    struct gpu gpu = gpu_open(1);
    CUdeviceptr address;

    assert_int_equal(
        cuIpcOpenMemHandle(&address, (CUipcMemHandle){0}, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS),
        CUDA_ERROR_INVALID_HANDLE);
    OK(cuIpcOpenMemHandle(&address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    gpu_fill(&gpu, address, pattern_of(SEED, 1, 1));
    assert_int_equal(cuMemFree(address), CUDA_ERROR_INVALID_VALUE);
    OK(cuIpcCloseMemHandle(address));
}

static void a_handle_opens_in_another_process_only(void)
{
    struct gpu gpu = share_with(fill_through_handle);

    assert_int_equal(gpu_mismatches(&gpu, gpu.input, pattern_of(SEED, 1, 1)), 0);
}

static void find_gpu_taken(CUipcMemHandle handle)
{
    CUcontext context;

    (void)handle;
    OK(cuInit(0));
    assert_int_equal(cuDevicePrimaryCtxRetain(&context, 0), CUDA_ERROR_DEVICE_UNAVAILABLE);
}

static void an_exclusive_gpu_takes_one_process(void)
{
    share_with(find_gpu_taken);
}

static void has_8_mib_free(void)
{
    CUcontext context;
    CUdeviceptr address;

    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
    OK(cuMemAlloc(&address, 8 << 20));
    assert_int_equal(cuMemAlloc(&address, 1), CUDA_ERROR_OUT_OF_MEMORY);
}

static void gpu_1_does_not_open_and_gpu_2_has_no_image(void)
{
    CUcontext context;
    CUmodule module;

    gpu_open(0);
    assert_int_equal(cuDevicePrimaryCtxRetain(&context, 1), CUDA_ERROR_UNKNOWN);
    OK(cuDevicePrimaryCtxRetain(&context, 2));
    OK(cuCtxSetCurrent(context));
    assert_int_equal(cuModuleLoadData(&module, kernels_image), CUDA_ERROR_NO_BINARY_FOR_GPU);
}

static void a_launch_returns_before_its_kernel_ends(void)
{
    struct gpu gpu = gpu_open(0);
    uint32_t word;

    gpu_fill(&gpu, gpu.input, pattern_of(SEED, 0, 1));
    OK(cuMemcpyDtoH(&word, gpu.input, sizeof(word))); /* the default stream does not wait for it */
    assert_int_equal(cuStreamQuery(gpu.stream), CUDA_ERROR_NOT_READY);
}

static void crashes(void)
{
    self_test(0);
}

static void hangs(void)
{
    expect_hang();
    self_test(0);
}

static void aborts_on_a_bad_setting(void)
{
    cuInit(0);
}

int main(void)
{
    static const struct sim_case cases[] = {
        CASE(refuses_use_before_init, "", 0),
        CASE(shows_eight_simulated_gpus, "", 0),
        CASE(follows_visible_devices_up_to_a_bad_entry, "", 0),
        CASE(takes_pci_addresses_from_a_setting, "", 0),
        CASE(an_empty_list_hides_every_gpu, "", 0),
        CASE(finds_no_device, "no_device", 0),
        CASE(a_host_read_of_device_memory_faults, "", SIGSEGV),
        CASE(refuses_a_launch_outside_its_context, "", 0),
        CASE(refuses_what_is_not_the_kernels, "", 0),
        CASE(copies_within_bounds_only, "", 0),
        CASE(a_kernel_out_of_bounds_breaks_the_context, "", 0),
        CASE(a_misaligned_kernel_breaks_the_context, "", 0),
        CASE(refuses_peer_memory_that_was_not_enabled, "", 0),
        CASE(denies_peer_access, "no_peer@*:1", 0),
        CASE(denies_peer_access, "mig@*:1", 0),
        CASE(corrupts_only_the_peer_traffic_of_gpu_3, "flip_peer@*:3", 0),
        CASE(slows_only_the_peer_traffic_of_gpu_3, "slow_link@*:3", 0),
        CASE(offers_cuda_12_4, "driver=550.54", 0),
        CASE(faults_and_trace_go_by_host_and_physical_gpu, "", 0),
        CASE(a_handle_opens_in_another_process_only, "", 0),
        CASE(an_exclusive_gpu_takes_one_process, "exclusive", 0),
        CASE(has_8_mib_free, "low_memory", 0),
        CASE(has_8_mib_free, "busy=248", 0),
        CASE(gpu_1_does_not_open_and_gpu_2_has_no_image, "no_open@*:1,no_image@*:2", 0),
        CASE(a_launch_returns_before_its_kernel_ends, "hang_kernel", 0),
        CASE(crashes, "crash_init", SIGSEGV),
        CASE(crashes, "crash_kernel", SIGSEGV),
        CASE(hangs, "hang_init", HANGS),
        CASE(hangs, "hang_kernel", HANGS),
        CASE(aborts_on_a_bad_setting, "no_such_kind@another-host", SIGABRT),
        CASE(aborts_on_a_bad_setting, "ecc=many", SIGABRT),
        CASE(aborts_on_a_bad_setting, "lost@n1:x", SIGABRT),
    };

    return run_sim_cases("libcuda stand-in", cases, COUNT_OF(cases));
}
