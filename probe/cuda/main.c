/* main.c - ddp-gpu-probe: the only process of ours that loads CUDA, NCCL and NVML.
 *
 * It serves the requests of probe/protocol.h one at a time, and judges nothing. It ends when it is
 * killed or its socket closes, never through the libraries' own clean-up, which can hang. */
#include "common/clock.h"
#include "common/text.h"
#include "wire/json.h"
#include "probe/host_facts.h"
#include "probe/cuda/nccl_library.h"
#include "probe/cuda/nccl_log.h"
#include "probe/cuda/nvml_facts.h"
#include "probe/cuda/work.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { STACK_BYTES = 16 << 20 };

static const struct {
    const char *op;
    gpu_work_fn *work;
} gpu_ops[] = {
    {"peer_map", work_peer_map},           {"peer_fill", work_peer_fill},
    {"peer_reduce", work_peer_reduce},     {"peer_verify", work_peer_verify},
    {"nccl_init", work_nccl_init},         {"nccl_allreduce", work_nccl_allreduce},
    {"nccl_exchange", work_nccl_exchange},
};

static json_t *refusal(const char *why)
{
    return json_pack("{so}", "error", json_of_text(why));
}

static json_t *describe_gpu(CUdevice device)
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
    json_t *gpu = json_pack("{so ss so}", "pci", json_of_text(pci), "uuid",
                            uuid.data ? uuid.data : "", "name", json_of_text(name));
    free(uuid.data);
    return gpu;
}

static void add_facts(json_t *reply, json_t *gpus)
{
    nvml_facts_start(reply);
    for (size_t i = 0; i < json_array_size(gpus); i++) {
        json_t *gpu = json_array_get(gpus, i);
        nvml_facts_before(json_text(gpu, "pci"), gpu);
    }
    json_object_set_new(reply, "nccl", nccl_library_facts());
}

static json_t *list_gpus(const json_t *request)
{
    json_t *gpus = json_array(), *reply = json_pack("{so}", "gpus", gpus);
    const char *error = driver_init();
    if (error) {
        json_object_set_new(reply, "error", json_of_text(error));
        if (host_facts_foreign_gpus())
            json_object_set_new(reply, "foreign", json_true());
        else if (driver_is_broken())
            json_object_set_new(reply, "broken", json_true());
        return reply;
    }
    int count = 0;
    cuda.DeviceGetCount(&count);
    CUdevice device;
    for (int i = 0; i < count && i < PROBE_MAX_GPUS && cuda.DeviceGet(&device, i) == CUDA_SUCCESS;
         i++)
        json_array_append_new(gpus, describe_gpu(device));
    if (json_flag(request, "facts"))
        add_facts(reply, gpus);
    return reply;
}

static json_t *make_id(const json_t *request)
{
    const char *error = json_flag(request, "if_driver") ? driver_load() : NULL;
    return error ? refusal(error) : nccl_library_make_id();
}

static json_t *make_ids(int count)
{
    json_t *ids = json_array();
    for (int i = 0; i < count && i < PROBE_MAX_GPUS; i++)
        json_array_append_new(ids, nccl_library_make_id());
    return ids;
}

static json_t *open_gpus(struct gpu_set *set, json_t *request, double deadline)
{
    const json_t *ordinals = json_object_get(request, "ordinals");
    size_t count = json_array_size(ordinals);
    if (set->count > 0)
        return refusal("the GPUs are open already");
    if (count < 1 || count > PROBE_MAX_GPUS)
        return refusal("too few or too many GPUs");

    json_t *reply = json_object();
    bool node_facts = json_flag(request, "node_facts");
    if (node_facts)
        json_object_set_new(reply, "host", host_facts_read());
    if (json_flag(request, "watch_rdma"))
        json_decref(host_facts_rdma_errors());
    const char *error = driver_init();
    if (error) {
        bool foreign = host_facts_foreign_gpus();
        json_object_set_new(reply, foreign || driver_is_too_old() ? "skip" : "driver_error",
                            json_of_text(foreign ? "not NVIDIA's" : error));
        return reply;
    }
    int version = 0;
    cuda.DriverGetVersion(&version);
    if (node_facts)
        json_object_set_new(reply, "cuda",
                            json_sprintf("%d.%d", version / 1000, version % 1000 / 10));
    nvml_facts_start(reply);
    if (!node_facts)
        json_object_del(reply, "driver");

    set->count = count;
    for (size_t i = 0; i < count; i++) {
        set->devices[i].ordinal = (int)json_integer_value(json_array_get(ordinals, i));
        set->devices[i].slot = json_int(request, "first_slot", 0) + (int)i;
    }
    json_t *results = gpu_set_run(set, work_open, request, deadline);
    json_object_update(reply, results);
    json_decref(results);
    nccl_library_skip((size_t)json_int(request, "nccl_index", 0));
    /* A stuck thread may hold the loader's lock. */
    if (!set->spent && !json_flag(request, "no_nccl")) {
        json_object_set_new(reply, "nccl", nccl_library_facts());
        int ids = json_int(request, "id_count", 0);
        if (ids > 0)
            json_object_set_new(reply, "ids", make_ids(ids));
    }
    return reply;
}

static json_t *serve(struct gpu_set *set, json_t *request)
{
    const char *op = json_text(request, "op");
    double deadline = clock_awake() + json_double(request, "seconds");
    if (strcmp(op, "list") == 0)
        return list_gpus(request);
    if (strcmp(op, "id") == 0)
        return make_id(request);
    if (strcmp(op, "nccl_load") == 0)
        return json_pack("{so}", "nccl", nccl_library_facts());
    if (strcmp(op, "rdma_errors") == 0)
        return json_pack("{so}", "risen", host_facts_rdma_errors());
    if (strcmp(op, "open") == 0)
        return open_gpus(set, request, deadline);
    for (size_t i = 0; i < COUNT_OF(gpu_ops); i++) {
        if (strcmp(op, gpu_ops[i].op) == 0) {
            json_t *reply = gpu_set_run(set, gpu_ops[i].work, request, deadline);
            nccl_log_read(reply);
            return reply;
        }
    }
    return refusal("unknown request");
}

static bool send_reply(const json_t *reply)
{
    char *line = json_dumps(reply, JSON_COMPACT | JSON_REAL_PRECISION(6));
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
        json_t *request = json_loads(line, 0, NULL);
        json_t *reply = serve(&set, request);
        if (!send_reply(reply))
            break;
        json_decref(reply);
        json_decref(request);
    }
    _exit(0);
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
        return 2;
    }
    fcntl(PROBE_FD, F_SETFD, FD_CLOEXEC);
    leave_no_traces();
    nccl_library_prepare(site_nccl ? argv[2] : NULL);
    size_stacks();

    /* The first thread's stack is as small as the limit says. It serves only if no other starts. */
    pthread_t server;
    if (pthread_create(&server, NULL, serve_requests, NULL) == 0)
        pthread_join(server, NULL);
    serve_requests(NULL);
}
