/* gpus.c - look at this machine's GPUs without opening any. */
#include "tools/doctor/gpus.h"

#include "common/clock.h"
#include "common/text.h"
#include "gpu_bind/model.h"
#include "probe/client.h"
#include "common/worker.h"
#include "wire/json.h"

#include <errno.h>
#include <glob.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    TOPOLOGY_SECONDS = 20,
    /* NVML may not show another container's processes. An idle GPU's driver takes under 2%. */
    IDLE_MEMORY_SHARE = 20,
};

static void await_listing(struct probe_client *probe, double seconds, struct gpu_listing *listing)
{
    double deadline = clock_awake() + seconds;
    struct pollfd input = {.fd = probe_client_fd(probe), .events = POLLIN};
    int got = 0;
    while (got == 0 && clock_awake() < deadline) {
        poll(&input, 1, clock_poll_ms(deadline));
        got = probe_client_receive(probe, &listing->reply, listing->error, sizeof(listing->error));
    }
    if (got > 0) {
        listing->outcome = LISTING_ANSWERED;
    } else if (got < 0) {
        bool started = !text_after(listing->error, PROBE_COULD_NOT_START);
        listing->outcome = started ? LISTING_CRASHED : LISTING_NO_PROBE;
    } else {
        listing->outcome = LISTING_HUNG;
        snprintf(listing->error, sizeof(listing->error), "got no answer within %.0f s", seconds);
    }
}

struct gpu_listing gpus_list(const char *helpers, const char *nccl_path, double seconds)
{
    struct gpu_listing listing = {.outcome = LISTING_NO_PROBE};
    char *path = must_format("%s/ddp-gpu-probe", helpers);
    struct probe_client *probe = probe_client_start(
        &(struct probe_spec){.path = path, .env = environ, .nccl_path = nccl_path});
    if (probe) {
        json_t *request = json_pack("{ss sb}", "op", "list", "facts", true);
        probe_client_send(probe, request);
        json_decref(request);
        await_listing(probe, seconds, &listing);
        probe_client_stop(probe);
    } else {
        snprintf(listing.error, sizeof(listing.error), PROBE_COULD_NOT_START ": %s",
                 errno == ENOENT ? "it is missing, as in a build without CUDA" : strerror(errno));
    }
    free(path);
    return listing;
}

static void find_on_bus(void *data)
{
    char error[256];
    bool *found = data;
    struct machine *machine = machine_load(NULL, true, error, sizeof(error));
    for (size_t i = 0; machine && i < machine->device_count; i++)
        *found |= machine->devices[i].kind == DEVICE_GPU;
    machine_destroy(machine);
}

bool gpus_are_fitted(void)
{
    glob_t devices = {0};
    bool found = glob("/dev/nvidia[0-9]*", 0, NULL, &devices) == 0;
    globfree(&devices);
    if (found)
        return true;
    machine_prepare();
    worker_await(worker_start(find_on_bus, &found, sizeof(found)), TOPOLOGY_SECONDS, NULL, &found);
    return found;
}

bool gpu_is_in_use(const json_t *gpu)
{
    int total = json_int(gpu, "total_mib", 0);
    return total == 0 || json_int(gpu, "others", 0) > 0 ||
           json_int(gpu, "used_mib", 0) > total / IDLE_MEMORY_SHARE;
}
