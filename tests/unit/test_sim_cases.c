/* test_sim_cases.c - the runner and the agents of the stand-ins' tests. */
#include "common/base/process.h"
#include "common/base/text.h"
#include "tests/unit/test_sim_cases.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CASE_SECONDS = 120, FAILED_ASSERTION = 9 };

static void exit_as_failed(int signal)
{
    (void)signal;
    _exit(FAILED_ASSERTION);
}

static _Noreturn void run_as_child(const struct sim_case *sim_case)
{
    static const char *const settings[] = {
        "CUDA_VISIBLE_DEVICES", "DDP_SIM_GPUS", "DDP_SIM_PCI", "DDP_SIM_TRACE",
        "NCCL_COMM_BLOCKING",   "NCCL_DEBUG",   "NCCL_HOSTID", "NCCL_SOCKET_FAMILY"};

    for (size_t i = 0; i < COUNT_OF(settings); i++)
        unsetenv(settings[i]);
    setenv("NCCL_SOCKET_IFNAME", "=lo", 1);
    setenv("DDP_SIM_FAULTS", sim_case->faults, 1);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(SIGSEGV, SIG_DFL);
    /* Otherwise a failed assertion would go on to the next test in this process. */
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    signal(SIGABRT, sim_case->signal == SIGABRT ? SIG_DFL : exit_as_failed);
    sim_case->run();
    _exit(0);
}

static void run_case(void **state)
{
    const struct sim_case *sim_case = *state;
    int status = 0;

    fflush(NULL);
    pid_t child = fork();

    assert_true(child >= 0);
    if (child == 0)
        run_as_child(sim_case);
    if (!process_wait(child, CASE_SECONDS, &status)) {
        process_kill(child, CASE_SECONDS);
        fail_msg("it did not end");
    }
    assert_int_equal(WIFEXITED(status) ? WEXITSTATUS(status) : 0, 0);
    assert_int_equal(WIFSIGNALED(status) ? WTERMSIG(status) : 0, sim_case->signal);
}

int run_sim_cases(const char *group, const struct sim_case *cases, size_t count)
{
    struct CMUnitTest *tests = must_calloc(count, sizeof(*tests));

    for (size_t i = 0; i < count; i++)
        tests[i] = (struct CMUnitTest){
            .name = cases[i].name, .test_func = run_case, .initial_state = (void *)&cases[i]};
    int failures = _cmocka_run_group_tests(group, tests, count, NULL, NULL);

    free(tests);
    return failures != 0;
}

void expect_hang(void)
{
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {.tv_usec = 200000}}, NULL);
}

struct gpu gpu_open(int ordinal)
{
    struct gpu gpu;

    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&gpu.context, ordinal));
    OK(cuCtxSetCurrent(gpu.context));
    OK(cuModuleLoadData(&gpu.module, kernels_image));
    OK(cuStreamCreate(&gpu.stream, CU_STREAM_NON_BLOCKING));
    OK(cuMemAlloc(&gpu.input, BYTES));
    OK(cuMemAlloc(&gpu.output, BYTES));
    OK(cuMemAlloc(&gpu.result, sizeof(struct verify_result)));
    return gpu;
}

CUresult gpu_launch(const struct gpu *gpu, const char *kernel, void *args)
{
    CUfunction function;

    OK(cuCtxSetCurrent(gpu->context));
    OK(cuModuleGetFunction(&function, gpu->module, kernel));
    return cuLaunchKernel(function, kernel_blocks(VECTORS), 1, 1, KERNEL_THREADS, 1, 1, 0,
                          gpu->stream, &args, NULL);
}

void gpu_fill(const struct gpu *gpu, CUdeviceptr buffer, struct pattern pattern)
{
    OK(gpu_launch(gpu, KERNEL_FILL, &(struct fill_args){buffer, VECTORS, pattern}));
}

uint64_t gpu_mismatches(const struct gpu *gpu, CUdeviceptr buffer, struct pattern pattern)
{
    struct verify_result result = {0, VERIFY_NONE};

    OK(cuCtxSetCurrent(gpu->context));
    OK(cuMemcpyHtoDAsync(gpu->result, &result, sizeof(result), gpu->stream));
    OK(gpu_launch(gpu, KERNEL_VERIFY,
                  &(struct verify_args){buffer, VECTORS, pattern, gpu->result}));
    OK(cuMemcpyDtoHAsync(&result, gpu->result, sizeof(result), gpu->stream));
    return result.mismatches;
}

void capture(const char *variable)
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", memfd_create(variable, 0));
    setenv(variable, path, 1);
}

bool captured(const char *variable, const char *text)
{
    char *contents = text_read_file(getenv(variable), 1 << 20);
    bool found = contents && strstr(contents, text);

    free(contents);
    return found;
}
