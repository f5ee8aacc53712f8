/* host_facts.c - what the node offers NCCL, as the program will find it. */
#include "probe/host_facts.h"
#include "common/text.h"
#include "probe/protocol.h"
#include "wire/json.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define RDMA_DEVICES "/sys/class/infiniband/"

enum {
    PORT_ACTIVE = 4,
    VENDOR_NVIDIA = 0x10de,
    VENDOR_AMD = 0x1002,
    VENDOR_INTEL = 0x8086,
    VENDOR_HABANA = 0x1da3,
    CLASS_VGA = 0x0300,
    CLASS_3D = 0x0302,
    CLASS_OTHER_DISPLAY = 0x0380,
    CLASS_ACCELERATOR = 0x1200,
};

/* The number that a sysfs file starts with, or -1. */
static long read_number(const char *folder, const char *name)
{
    char *path = must_format("%s/%s", folder, name), *text = text_read_file(path, 64);
    long number = text ? strtol(text, NULL, 0) : -1;
    free(text);
    free(path);
    return number;
}

static void read_rdma_ports(json_t *facts)
{
    glob_t ports = {0};
    struct text names = {0};
    int up = 0, down = 0;
    size_t count = glob(RDMA_DEVICES "*/ports/*", 0, NULL, &ports) == 0 ? ports.gl_pathc : 0;
    for (size_t i = 0; i < count; i++) {
        const char *port = ports.gl_pathv[i], *device = port + strlen(RDMA_DEVICES);
        long state = read_number(port, "state");
        if (state == PORT_ACTIVE)
            up++;
        if (state == PORT_ACTIVE || state < 0)
            continue;
        if (names.length < PROBE_MAX_TEXT)
            text_printf(&names, "%s%.*s:%s", down ? ", " : "", (int)strcspn(device, "/"), device,
                        strrchr(port, '/') + 1);
        down++;
    }
    json_object_set_new(facts, "rdma_up", json_integer(up));
    json_object_set_new(facts, "rdma_down", json_integer(down));
    if (names.data)
        json_object_set_new(facts, "rdma_down_ports", json_of_text(names.data));
    free(names.data);
    globfree(&ports);
}

json_t *host_facts_read(void)
{
    json_t *facts = json_object();
    struct statvfs shm;
    if (statvfs("/dev/shm", &shm) != 0)
        json_object_set_new(facts, "shm_mib", json_integer(0));
    else if (shm.f_blocks > 0)
        json_object_set_new(facts, "shm_mib",
                            json_integer((json_int_t)(shm.f_bavail * shm.f_frsize >> 20)));
    struct rlimit memlock;
    if (getrlimit(RLIMIT_MEMLOCK, &memlock) == 0 && memlock.rlim_cur != RLIM_INFINITY)
        json_object_set_new(facts, "memlock_kib",
                            json_integer((json_int_t)(memlock.rlim_cur >> 10)));
    read_rdma_ports(facts);
    glob_t gpus = {0}; /* no cgroup hides these */
    if (glob("/proc/driver/nvidia/gpus/*", 0, NULL, &gpus) == 0)
        json_object_set_new(facts, "installed_gpus", json_integer((json_int_t)gpus.gl_pathc));
    globfree(&gpus);
    return facts;
}

bool host_facts_foreign_gpus(void)
{
    glob_t devices = {0};
    bool nvidia = false, foreign = access("/dev/kfd", F_OK) == 0; /* AMD's compute driver */
    size_t count = glob("/sys/bus/pci/devices/*", 0, NULL, &devices) == 0 ? devices.gl_pathc : 0;
    for (size_t i = 0; i < count; i++) {
        long vendor = read_number(devices.gl_pathv[i], "vendor");
        long class = read_number(devices.gl_pathv[i], "class") >> 8;
        /* Another vendor's plain VGA device is most likely the server's console. */
        bool computes =
            class == CLASS_3D || class == CLASS_OTHER_DISPLAY || class == CLASS_ACCELERATOR;
        if (vendor == VENDOR_NVIDIA)
            nvidia |= computes || class == CLASS_VGA;
        else if (vendor == VENDOR_AMD || vendor == VENDOR_INTEL || vendor == VENDOR_HABANA)
            foreign |= computes;
    }
    globfree(&devices);
    return foreign && !nvidia;
}
