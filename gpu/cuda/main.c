/* main.c - ddp-gpu-probe: the only process of ours that loads CUDA and NCCL.
 *
 * It serves the requests of gpu/protocol.h one at a time, and judges nothing. It ends when it is
 * killed or its socket closes, never through the libraries' own clean-up, which can hang. */
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/launch/delegate.h"
#include "gpu/cuda/nccl_library.h"
#include "gpu/cuda/nccl_log.h"
#include "gpu/cuda/nvml_facts.h"
#include "gpu/cuda/work.h"
#include "gpu/host_facts.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { STACK_BYTES = 16 << 20 };

static long impossible_stack_kib;

static gpu_work_fn *const gpu_work[OP_COUNT] = {
    [OP_PEER_MAP] = work_peer_map,           [OP_PEER_FILL] = work_peer_fill,
    [OP_PEER_REDUCE] = work_peer_reduce,     [OP_PEER_VERIFY] = work_peer_verify,
    [OP_NCCL_INIT] = work_nccl_init,         [OP_NCCL_ALLREDUCE] = work_nccl_allreduce,
    [OP_NCCL_EXCHANGE] = work_nccl_exchange,
};

static struct listed_gpu describe_gpu(CUdevice device)
{
    char pci[DRIVER_PCI_SIZE], name[96] = "";
    struct text uuid = {0};
    CUuuid bytes;
    driver_pci_address(device, pci);
    cuda.DeviceGetName(name, sizeof(name) - 1, device);
    if (cuda.DeviceGetUuid && cuda.DeviceGetUuid(&bytes, device) == CUDA_SUCCESS) {
        text_printf(&uuid, "%s", strstr(name, " MIG ") ? "MIG" : "GPU");
        for (size_t i = 0; i < sizeof(bytes.bytes); i++) {
            bool dash = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
            text_printf(&uuid, "%s%02x", dash ? "-" : "", (unsigned char)bytes.bytes[i]);
        }
    }
    return (struct listed_gpu){must_strdup(pci), uuid.data, must_strdup(name),
                               gpu_result_empty().facts};
}

static void list_gpus(const struct probe_request *request, struct probe_reply *reply)
{
    struct gpu_listing *listing = &reply->listing;
    const char *error = driver_init();
    if (error) {
        listing->error = must_strdup(error);
        listing->foreign = host_facts_foreign_gpus();
        listing->broken = !listing->foreign && driver_is_broken();
        return;
    }
    int count = 0;
    cuda.DeviceGetCount(&count);
    listing->gpus = must_calloc(PROBE_MAX_GPUS, sizeof(*listing->gpus));
    CUdevice device;
    for (int i = 0; i < count && i < PROBE_MAX_GPUS && cuda.DeviceGet(&device, i) == CUDA_SUCCESS;
         i++)
        listing->gpus[listing->count++] = describe_gpu(device);
    if (!request->facts)
        return;
    nvml_facts_start(reply);
    for (size_t i = 0; i < listing->count; i++) {
        nvml_facts_before(listing->gpus[i].pci, &listing->gpus[i].facts);
        nvml_facts_after(listing->gpus[i].pci, &listing->gpus[i].facts);
    }
    reply->nccl = nccl_library_facts();
}

static void make_ids(int count, struct probe_reply *reply)
{
    while ((int)reply->id_count < count && reply->id_count < PROBE_MAX_GPUS) {
        reply->ids = must_grow(reply->ids, reply->id_count, sizeof(*reply->ids));
        reply->ids[reply->id_count++] = nccl_library_make_id();
    }
}

static void open_without_driver(size_t count, const char *error, struct probe_reply *reply)
{
    bool foreign = host_facts_foreign_gpus(), skip = foreign || driver_is_too_old();
    reply->gpus = must_calloc(count, sizeof(*reply->gpus));
    reply->gpu_count = count;
    for (struct gpu_result *gpu = reply->gpus; gpu < reply->gpus + count; gpu++) {
        *gpu = gpu_result_empty();
        gpu->status = skip ? GPU_SKIPPED : GPU_FAILED;
        if (!skip)
            gpu->cause = driver_lacks_library() ? CAUSE_NO_LIBRARY : CAUSE_NO_DRIVER;
        gpu->text = must_strdup(foreign ? "not NVIDIA's" : error);
    }
}

static void open_gpus(struct gpu_set *set, const struct probe_request *request, double deadline,
                      struct probe_reply *reply)
{
    size_t count = request->ordinal_count;
    if (set->count > 0 || count < 1 || count > PROBE_MAX_GPUS) {
        reply->error =
            must_strdup(set->count ? "the GPUs are open already" : "too few or too many GPUs");
        return;
    }
    if (request->facts) {
        reply->host = host_facts_read();
        reply->host.stack_kib = impossible_stack_kib;
    }
    if (request->watch_rdma)
        reply->risen = host_facts_rdma_errors();
    const char *error = driver_init();
    if (error) {
        open_without_driver(count, error, reply);
        return;
    }
    int version = 0;
    cuda.DriverGetVersion(&version);
    reply->cuda = must_format("%d.%d", version / 1000, version % 1000 / 10);
    nvml_facts_start(reply);

    set->count = count;
    for (size_t i = 0; i < count; i++) {
        set->devices[i].ordinal = request->ordinals[i];
        set->devices[i].slot = request->first_slot + (int)i;
    }
    gpu_set_run(set, work_open, request, deadline, reply);
    nccl_library_skip((size_t)request->nccl_index);
    /* A stuck thread may hold the loader's lock. */
    if (!set->spent && !request->no_nccl) {
        reply->nccl = nccl_library_facts();
        make_ids(request->id_count, reply);
    }
}

static void serve(struct gpu_set *set, const struct probe_request *request,
                  struct probe_reply *reply)
{
    double deadline = clock_awake() + request->seconds;
    if (request->op == OP_LIST) {
        list_gpus(request, reply);
    } else if (request->op == OP_ID) {
        make_ids(1, reply);
        if (reply->ids->error)
            reply->error = must_strdup(reply->ids->error);
    } else if (request->op == OP_NCCL_LOAD) {
        reply->nccl = nccl_library_facts();
    } else if (request->op == OP_RDMA_ERRORS) {
        reply->risen = host_facts_rdma_errors();
    } else if (request->op == OP_OPEN) {
        open_gpus(set, request, deadline, reply);
    } else if (gpu_work[request->op]) {
        gpu_set_run(set, gpu_work[request->op], request, deadline, reply);
        nccl_log_read(reply);
    } else {
        reply->error = must_strdup("unknown request");
    }
}

static bool send_reply(const struct probe_reply *reply)
{
    json_t *json = wire_encode(&probe_reply_type, reply);
    char *line = json_dumps(json, JSON_COMPACT | JSON_REAL_PRECISION(6));
    json_decref(json);
    if (!line || strlen(line) >= PROBE_MAX_MESSAGE) {
        free(line);
        line = must_strdup("{\"error\":\"the reply is too large\"}");
    }
    size_t length = strlen(line);
    line[length] = '\n';
    bool sent = text_write_fd(PROBE_FD, line, length + 1);
    free(line);
    return sent;
}

static void *serve_requests(void *unused)
{
    (void)unused;
    static struct gpu_set set;
    static char line[PROBE_MAX_MESSAGE + 1];
    FILE *requests = fdopen(PROBE_FD, "r");
    while (requests && fgets(line, sizeof(line), requests)) {
        if (!strchr(line, '\n')) {
            fprintf(stderr, "a request is cut short or longer than %d bytes\n", PROBE_MAX_MESSAGE);
            _exit(1);
        }
        struct probe_request request;
        struct probe_reply reply = probe_reply_empty();
        json_t *json = json_loads(line, 0, NULL);
        wire_decode(&probe_request_type, json, &request);
        json_decref(json);
        serve(&set, &request, &reply);
        if (!send_reply(&reply))
            _exit(0);
        probe_reply_clear(&reply);
        wire_clear(&probe_request_type, &request);
    }
    _exit(0);
}

static void *do_nothing(void *unused)
{
    return unused;
}

/* The program's threads get the stacks that the limit asks for. Returns it, if they cannot. */
static long try_stack_limit(void)
{
    struct rlimit stack;
    pthread_t thread;
    if (getrlimit(RLIMIT_STACK, &stack) != 0 || stack.rlim_cur == RLIM_INFINITY ||
        stack.rlim_cur <= STACK_BYTES)
        return 0;
    if (pthread_create(&thread, NULL, do_nothing, NULL) != 0)
        return (long)(stack.rlim_cur >> 10);
    pthread_join(thread, NULL);
    return 0;
}

/* For every thread to come, NCCL's own too. glibc would go by `ulimit -s`: no thread starts under a
 * huge limit, and "unlimited" means 2 MiB, which NCCL's search of a large topology overruns. */
static void size_stacks(void)
{
    pthread_attr_t defaults;
    pthread_attr_init(&defaults);
    pthread_attr_setstacksize(&defaults, STACK_BYTES);
    pthread_setattr_default_np(&defaults);
    pthread_attr_destroy(&defaults);
}

static void leave_no_traces(void)
{
    /* A limit of 1 stops a core that is piped to a program, which 0 does not. */
    struct rlimit core;
    if (getrlimit(RLIMIT_CORE, &core) == 0) {
        core.rlim_cur = core.rlim_max > 0;
        setrlimit(RLIMIT_CORE, &core);
    }
    unsetenv("CUDA_ENABLE_COREDUMP_ON_EXCEPTION");
    unsetenv("CUDA_LAUNCH_BLOCKING"); /* it would spoil the timings */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* `ulimit -f` applies to NCCL's log too */
}

int main(int argc, char **argv)
{
    struct stat status;
    bool site_nccl = argc == 3 && strcmp(argv[1], "--nccl") == 0;
    if ((argc > 1 && !site_nccl) || fstat(PROBE_FD, &status) != 0 || !S_ISSOCK(status.st_mode)) {
        fputs("ddp-gpu-probe is a part of spank-ddp, not to be run by hand\n", stderr);
        return DELEGATE_TRIAL_STATUS;
    }
    prctl(PR_SET_NAME, "ddp-gpu-probe"); /* in a container, its path is a number */
    fcntl(PROBE_FD, F_SETFD, FD_CLOEXEC);
    leave_no_traces();
    nccl_library_prepare(site_nccl ? argv[2] : NULL);
    impossible_stack_kib = try_stack_limit();
    size_stacks();

    /* The first thread's stack is as small as the limit says. It serves only if no other starts. */
    pthread_t server;
    if (pthread_create(&server, NULL, serve_requests, NULL) == 0) {
        while (poll(&(struct pollfd){.fd = PROBE_FD}, 1, -1) < 0)
            continue;
        _exit(0); /* the socket is closed, perhaps in the middle of a request */
    }
    serve_requests(NULL);
}
