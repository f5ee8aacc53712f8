/* host_facts.c - what the node offers NCCL, as the program will find it. */
#include "common/base/text.h"
#include "gpu/host_facts.h"

#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define RDMA_DEVICES "/sys/class/infiniband/"

enum {
    MOST_PORTS = 128,
    MOST_RISEN = 8,
    SYSFS_DOWN = 1, /* a port's states; those between are INIT and ARMED */
    SYSFS_ACTIVE = 4,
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

/* The first line of a sysfs file as a new string, which is empty if there is none. */
static char *read_line(const char *folder, const char *name)
{
    char *path = must_format("%s/%s", folder, name), *text = text_read_file(path, 64);
    free(path);
    if (!text)
        return must_strdup("");
    text[strcspn(text, "\n")] = '\0';
    return text;
}

/* DEVICE:PORT, as NCCL_IB_HCA has it. */
static char *port_name(const char *folder)
{
    const char *device = folder + strlen(RDMA_DEVICES);
    return must_format("%.*s:%s", (int)strcspn(device, "/"), device, strrchr(folder, '/') + 1);
}

static size_t find_ports(glob_t *folders)
{
    size_t count = glob(RDMA_DEVICES "*/ports/*", 0, NULL, folders) == 0 ? folders->gl_pathc : 0;
    return count < MOST_PORTS ? count : MOST_PORTS;
}

static struct rdma_port describe_port(const char *folder, long state)
{
    char *layer = read_line(folder, "link_layer"), *board = read_line(folder, "../../board_id");
    struct rdma_port port = {
        .name = port_name(folder),
        .model = must_format("%s %s", board, layer),
        .state = state >= SYSFS_ACTIVE ? PORT_UP
                 : state > SYSFS_DOWN  ? PORT_INACTIVE
                                       : PORT_DOWN,
        .gbps = (int)read_number(folder, "rate"),
    };
    free(layer);
    free(board);
    return port;
}

static void read_rdma_ports(struct host_facts *facts)
{
    glob_t folders = {0};
    for (size_t i = 0, count = find_ports(&folders); i < count; i++) {
        long state = read_number(folders.gl_pathv[i], "state");
        if (state < 0)
            continue;
        facts->ports = must_grow(facts->ports, facts->port_count, sizeof(*facts->ports));
        facts->ports[facts->port_count++] = describe_port(folders.gl_pathv[i], state);
    }
    globfree(&folders);
}

/* Errors of the link itself. Discards and retries also rise on a sound network that is busy. */
static const struct {
    const char *name;
    bool fatal; /* one is enough to break the connections on the port */
} counters[] = {
    {"link_downed", true},
    {"link_error_recovery", false},
    {"local_link_integrity_errors", true},
    {"excessive_buffer_overrun_errors", true},
    {"symbol_error", false},
    {"port_rcv_errors", false},
};

/* Keeps a reading in `seen`, as KEY=VALUE, and returns the one before. -1 stands for none. */
static long exchange_reading(struct strlist *seen, const char *key, long now)
{
    const char *text = env_get(seen->items, key);
    long before = text ? strtol(text, NULL, 10) : -1;
    char *reading = must_format("%ld", now);
    if (now >= 0)
        env_set(seen, key, reading);
    free(reading);
    return before;
}

static void compare_counters(const char *folder, bool only_fatal, struct strlist *seen,
                             struct strlist *risen)
{
    char *port = port_name(folder), *files = must_format("%s/counters", folder);
    for (size_t i = 0; i < COUNT_OF(counters); i++) {
        if (only_fatal && !counters[i].fatal)
            continue;
        char *key = text_make_printable(must_format("%s of %s", counters[i].name, port));
        long now = read_number(files, counters[i].name), before = exchange_reading(seen, key, now);
        if (before >= 0 && now > before && risen->count < MOST_RISEN)
            strlist_add(risen, key);
        free(key);
    }
    free(files);
    free(port);
}

struct strlist host_facts_rdma_errors(void)
{
    static struct strlist seen;
    struct strlist risen = {0};
    glob_t folders = {0};
    for (size_t i = 0, count = find_ports(&folders); i < count; i++)
        compare_counters(folders.gl_pathv[i], false, &seen, &risen);
    globfree(&folders);
    return risen;
}

void host_facts_rdma_failures(struct strlist *seen, struct strlist *failures)
{
    glob_t folders = {0};
    for (size_t i = 0, count = find_ports(&folders); i < count; i++) {
        struct strlist risen = {0};
        char *port = text_make_printable(port_name(folders.gl_pathv[i]));
        long state = read_number(folders.gl_pathv[i], "state");
        long before = exchange_reading(seen, port, state);
        compare_counters(folders.gl_pathv[i], true, seen, &risen);
        if (before >= SYSFS_ACTIVE && state >= 0 && state < SYSFS_ACTIVE)
            strlist_addf(failures, "%s went down", port);
        else if (before >= SYSFS_ACTIVE && risen.count > 0)
            strlist_addf(failures, "%s rose", risen.items[0]);
        strlist_clear(&risen);
        free(port);
    }
    globfree(&folders);
}

/* So much that it does not fit counts as unlimited. */
static int amount(unsigned long long units)
{
    return units <= INT_MAX ? (int)units : -1;
}

struct host_facts host_facts_read(void)
{
    struct host_facts facts = {.memlock_kib = -1};
    struct statvfs shm;
    if (statvfs("/dev/shm", &shm) == 0)
        facts.shm_mib = shm.f_blocks > 0 ? amount(shm.f_bavail * shm.f_frsize >> 20) : -1;
    struct rlimit memlock;
    if (getrlimit(RLIMIT_MEMLOCK, &memlock) == 0)
        facts.memlock_kib = amount(memlock.rlim_cur >> 10);
    read_rdma_ports(&facts);
    glob_t gpus = {0}; /* no cgroup hides these */
    if (glob("/proc/driver/nvidia/gpus/*", 0, NULL, &gpus) == 0)
        facts.installed_gpus = (int)gpus.gl_pathc;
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
