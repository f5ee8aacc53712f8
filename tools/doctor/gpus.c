/* gpus.c - look at this machine's GPUs without opening any. */
#include "tools/doctor/gpus.h"

#include "common/base/worker.h"
#include "gpu_bind/model.h"

#include <glob.h>
#include <stdlib.h>
#include <sys/stat.h>

enum {
    TOPOLOGY_SECONDS = 20,
    /* NVML may not show another container's processes. An idle GPU's driver takes under 2%. */
    IDLE_MEMORY_SHARE = 20,
};

struct probe_reply gpus_list(const char *helpers, const char *nccl_path, double seconds)
{
    char *path = must_format("%s/ddp-gpu-probe", helpers);
    struct probe_reply reply =
        listing_take(&(struct listing_order){path, nccl_path, seconds, .facts = true});
    free(path);
    return reply;
}

static void find_on_bus(void *data)
{
    char error[256];
    bool *found = data;
    struct machine *machine = machine_load(NULL, true, error, sizeof(error));
    for (size_t i = 0; machine && i < machine->device_count; i++)
        *found |=
            machine->devices[i].kind == DEVICE_GPU && machine->devices[i].vendor == VENDOR_NVIDIA;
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

bool gpu_is_in_use(const struct gpu_facts *gpu)
{
    return gpu->total_mib == 0 || gpu->others > 0 ||
           gpu->used_mib > gpu->total_mib / IDLE_MEMORY_SHARE;
}

bool gpus_are_closed_to_check(void)
{
    struct stat control;
    if (stat(GPUS_CONTROL, &control) != 0 || (control.st_mode & S_IWOTH))
        return false;
    return control.st_gid == 0 || !(control.st_mode & S_IWGRP);
}
