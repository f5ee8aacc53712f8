/* bench_gpu.c - the GPU checks beside their baselines, interleaved, as ratios of medians.
 *
 * Usage: ddp-bench-gpu [PROBE]. It runs itself with --bare for the baseline of the whole check. */
#include "common/base/clock.h"
#include "common/base/text.h"
#include "gpu/cuda/nccl_library.h"
#include "gpu/cuda/work.h"
#include "tests/gpu/local_step.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define TIMEOUT_SECONDS 180.0

enum { RUNS = 5, KERNEL_RUNS = 21, MOST_OUTPUT = 1 << 20 };

enum kernel_row { ROW_COPY, ROW_FILL, ROW_VERIFY, ROW_PEER, KERNEL_ROWS };

static _Noreturn void give_up(const char *what, const char *why)
{
    fprintf(stderr, "ddp-bench-gpu: %s: %s\n", what, why);
    _exit(1);
}

static int by_value(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double median(double *values, size_t count)
{
    qsort(values, count, sizeof(*values), by_value);
    return values[count / 2];
}

static void print_row(const char *what, double ours, const char *baseline, double theirs,
                      const char *unit, const char *target)
{
    printf("%-24s %8.4g %-4s  %-26s %8.4g %-4s  %5.2fx  (target: %s)\n", what, ours, unit, baseline,
           theirs, unit, ours / theirs, target);
}

/* The least that a program does: a context, a communicator and a first, tiny all-reduce. */
static bool start_bare(struct gpu_set *set, struct device *device,
                       const struct probe_request *request, const struct probe_part *part)
{
    if (!device_find(device) || cuda.DevicePrimaryCtxRetain(&device->context, device->handle) ||
        cuda.CtxSetCurrent(device->context) ||
        cuda.StreamCreate(&device->stream, CU_STREAM_NON_BLOCKING) ||
        cuda.MemAlloc(&device->input, sizeof(uint32_t)) ||
        !work_nccl_init(set, device, request, part))
        return device_fail(device, "CUDA does not start");
    void *word = (void *)(uintptr_t)device->input;
    if (nccl.AllReduce(word, word, 1, ncclUint32, ncclSum, device->comm, device->stream))
        return device_fail(device, "ncclAllReduce failed");
    return device_wait(device, NULL);
}

static _Noreturn void run_bare(void)
{
    static struct gpu_set set;
    int count = 0;
    nccl_library_prepare(NULL);
    if (driver_init() || cuda.DeviceGetCount(&count) || count > PROBE_MAX_GPUS)
        give_up("the bare start", "no usable driver");
    set.count = (size_t)count;
    for (int i = 0; i < count; i++)
        set.devices[i].ordinal = set.devices[i].slot = i;
    struct nccl_id id = nccl_library_make_id();
    if (id.error)
        give_up("the bare start", id.error);
    struct probe_request request = {.size = count, .together = true};
    struct probe_reply reply = probe_reply_empty();
    strlist_add(&request.ids, id.hex);
    gpu_set_run(&set, start_bare, &request, clock_awake() + TIMEOUT_SECONDS, &reply);
    if (set.spent || *reply.error)
        give_up("the bare start", set.spent ? "stuck" : reply.error);
    _exit(0);
}

/* Runs a program to its end, and returns its output as a new string. */
static char *run_program(char *const *argv)
{
    int output = memfd_create("output", MFD_CLOEXEC), status = -1;
    pid_t pid = process_start(&(struct process_spec){
        argv, environ, .fds = {PROCESS_DEV_NULL, output, STDERR_FILENO}, .fd_count = 3});
    if (pid < 0 || !process_wait(pid, TIMEOUT_SECONDS, &status) || status != 0)
        give_up(argv[0], "failed");
    struct text text = {0};
    lseek(output, 0, SEEK_SET);
    text_read_fd(output, MOST_OUTPUT, &text);
    close(output);
    return text_take(&text);
}

static char *find_on_path(const char *name)
{
    struct strlist folders = {0};
    char *found = NULL;
    strlist_split(&folders, getenv("PATH"), ":");
    for (size_t i = 0; !found && i < folders.count; i++) {
        char *path = must_format("%s/%s", folders.items[i], name);
        if (access(path, X_OK) == 0)
            found = path;
        else
            free(path);
    }
    strlist_clear(&folders);
    return found;
}

static double run_all_reduce_perf(char *path, size_t gpus, int bytes)
{
    char size[16], threads[24];
    snprintf(size, sizeof(size), "%d", bytes);
    snprintf(threads, sizeof(threads), "%zu", gpus);
    char *output = run_program(
        (char *[]){path, "-b", size, "-e", size, "-t", threads, "-g", "1", "-d", "uint32", NULL});
    const char *line = strstr(output, "Avg bus bandwidth"),
               *colon = line ? strchr(line, ':') : NULL;
    double busbw = colon ? strtod(colon + 1, NULL) : 0;
    free(output);
    if (busbw <= 0)
        give_up(path, "printed no bus bandwidth");
    return busbw;
}

static void note_bytes(const struct local_step *step, const struct probe_call *call)
{
    if (call->request->op == OP_NCCL_ALLREDUCE)
        *(int *)step->context = (int)call->request->bytes;
}

static void bench_check(const char *probe, size_t gpus)
{
    char *perf = gpus > 1 ? find_on_path("all_reduce_perf") : NULL;
    double check_seconds[RUNS], bare_seconds[RUNS], busbw[RUNS], perf_busbw[RUNS];
    for (size_t run = 0; run < RUNS; run++) {
        int bytes = 0;
        struct local_step step = {probe,
                                  .nodes = 1,
                                  .gpus = gpus,
                                  .gpus_per_task = gpus,
                                  .timeout = TIMEOUT_SECONDS,
                                  .after_call = note_bytes,
                                  .context = &bytes};
        double start = clock_now();
        local_step_run(&step);
        check_seconds[run] = clock_now() - start;
        const struct check_result *result = &step.results[LEVEL_NCCL];
        if (result->status != CHECK_PASS && result->status != CHECK_WARN)
            give_up("the check did not pass (see `make check-gpu`)", result->reason);
        busbw[run] = result->busbw_gbps;
        local_step_clear(&step);

        start = clock_now();
        free(run_program((char *[]){"/proc/self/exe", "--bare", NULL}));
        bare_seconds[run] = clock_now() - start;
        perf_busbw[run] = perf ? run_all_reduce_perf(perf, gpus, bytes) : 0;
    }
    print_row("whole check", median(check_seconds, RUNS), "bare CUDA and NCCL start",
              median(bare_seconds, RUNS), "s", "at most 1.25x");
    if (perf)
        print_row("bus bandwidth", median(busbw, RUNS), "all_reduce_perf", median(perf_busbw, RUNS),
                  "GB/s", "0.95x to 1.05x");
    else
        puts("bus bandwidth: skipped, since it needs two GPUs and all_reduce_perf on PATH");
    free(perf);
}

/* Two peers, each with half of the one GPU's buffers: the kernel is measured, not a link. */
static bool reduce_halves(struct device *device)
{
    size_t half = device->capacity / 2;
    struct peer_allreduce_args args = {
        .inputs = {device->input, device->input + half},
        .outputs = {device->output, device->output + half},
        .vectors = half / PATTERN_VECTOR_BYTES,
        .count = 2,
    };
    bool ok = device_peer_allreduce(device, &args);
    args.self = 1;
    return ok && device_peer_allreduce(device, &args);
}

/* Each row moves two buffers' worth of bytes, reads and writes together. */
static bool enqueue_row(struct device *device, enum kernel_row row)
{
    struct pattern pattern = pattern_of(1, 0, 1);
    size_t bytes = device->capacity;
    if (row == ROW_FILL)
        return device_fill(device, device->input, 2 * bytes, pattern);
    if (row == ROW_VERIFY) /* follows the fill, so it finds nothing wrong */
        return device_verify(device, device->input, 2 * bytes, pattern);
    if (row == ROW_PEER)
        return reduce_halves(device);
    return device_check(device, "cuMemcpyDtoDAsync",
                        cuda.MemcpyDtoDAsync(device->output, device->input, bytes, device->stream));
}

static void bench_kernels(void)
{
    static const char *const names[] = {[ROW_FILL] = "fill kernel",
                                        [ROW_VERIFY] = "verify kernel",
                                        [ROW_PEER] = "peer all-reduce kernel"};
    static struct device device;
    double gbps[KERNEL_ROWS][KERNEL_RUNS];
    device.result = gpu_result_empty();
    bool ok = !driver_init() && device_find(&device) && device_open(&device, true);
    for (size_t run = 0; ok && run < KERNEL_RUNS; run++) {
        for (enum kernel_row row = 0; ok && row < KERNEL_ROWS; row++) {
            double seconds = 1;
            /* The first of the two keeps the GPU busy while the timed one is launched. */
            ok = enqueue_row(&device, row) && device_mark(&device, device.started) &&
                 enqueue_row(&device, row) && device_mark(&device, device.stopped) &&
                 device_elapsed(&device, &seconds);
            gbps[row][run] = 2 * (double)device.capacity / seconds / 1e9;
        }
    }
    if (!ok)
        give_up("the kernels", device.result.text);
    for (enum kernel_row row = ROW_FILL; row < KERNEL_ROWS; row++)
        print_row(names[row], median(gbps[row], KERNEL_RUNS), "device-to-device copy",
                  median(gbps[ROW_COPY], KERNEL_RUNS), "GB/s", "at least 0.85x");
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "--bare") == 0)
        run_bare();
    setvbuf(stdout, NULL, _IOLBF, 0);
    char *probe = argc > 1 ? must_strdup(argv[1]) : process_installed(NULL, "ddp-gpu-probe");
    struct probe_reply reply = local_list_gpus(probe);
    const struct gpu_listing *list = &reply.listing;
    if (reply.outcome != PROBE_ANSWERED)
        give_up(probe, reply.error);
    if (list->count == 0) {
        printf("GPU rows skipped: no GPU here (%s)\n", list->error);
    } else if (local_gpus_are_simulated(list)) {
        puts("GPU rows skipped: these GPUs are simulated");
    } else {
        printf("%zu x %s\n", list->count, list->gpus[0].name);
        bench_check(probe, list->count);
        bench_kernels(); /* last, since its context stays on the GPU */
    }
    probe_reply_clear(&reply);
    free(probe);
    return 0;
}
