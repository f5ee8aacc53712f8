/* node.c - the simulated node: its GPUs' identities, and the trace of what is done with them. */
#include "common/base/clock.h"
#include "common/base/strlist.h"
#include "common/base/text.h"
#include "tests/sim/faults.h"
#include "tests/sim/node.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PCIE_BYTES_PER_SECOND 0.05e9

enum { USUAL_GPUS = 8, USUAL_MIB = 256, MIB = 1 << 20 };

static pthread_once_t described = PTHREAD_ONCE_INIT;
static char host[HOST_NAME_MAX + 1];
static long gpu_count = USUAL_GPUS;
static struct pci_address addresses[NODE_MAX_GPUS];

bool node_parse_pci(const char *text, struct pci_address *address)
{
    unsigned *fields[] = {&address->domain, &address->bus, &address->device};

    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        char *end;

        if (i > 0 && *text++ != ':')
            return false;
        *fields[i] = (unsigned)strtoul(text, &end, 16);
        if (end == text)
            return false;
        text = end;
    }
    return *text == '\0' || strcmp(text, ".0") == 0;
}

static void describe(void)
{
    const char *count = getenv("DDP_SIM_GPUS");
    struct strlist given = {0};

    gethostname(host, sizeof(host) - 1);
    for (unsigned gpu = 0; gpu < NODE_MAX_GPUS; gpu++)
        addresses[gpu] = (struct pci_address){gpu / 8, 0x1a + 0x10 * (gpu % 8), 0};

    strlist_split(&given, getenv("DDP_SIM_PCI"), ",");
    for (size_t gpu = 0; gpu < given.count; gpu++)
        if (gpu == NODE_MAX_GPUS || !node_parse_pci(given.items[gpu], &addresses[gpu]))
            node_die("DDP_SIM_PCI: cannot take \"%s\"", given.items[gpu]);
    if (given.count > 0)
        gpu_count = (long)given.count;
    strlist_clear(&given);

    if (count && !text_to_long(count, 0, NODE_MAX_GPUS, &gpu_count))
        node_die("DDP_SIM_GPUS must be 0 to %d", NODE_MAX_GPUS);
}

const char *node_host(void)
{
    pthread_once(&described, describe);
    return host;
}

/* The driver hides the GPUs that a device cgroup denies, and numbers the rest from 0. */
static bool is_denied(int gpu)
{
    char path[32];

    snprintf(path, sizeof(path), "/dev/nvidia%d", gpu);
    return access(path, R_OK) != 0 && errno == EPERM;
}

int node_gpus(int gpus[NODE_MAX_GPUS])
{
    int count = 0;

    pthread_once(&described, describe);
    for (int gpu = 0; gpu < gpu_count; gpu++)
        if (!is_denied(gpu) && !fault_on(FAULT_NO_DEVICE, gpu))
            gpus[count++] = gpu;
    return count;
}

struct pci_address node_pci(int gpu)
{
    pthread_once(&described, describe);
    return addresses[gpu];
}

void node_uuid(int gpu, unsigned char uuid[NODE_UUID_BYTES])
{
    uint32_t hash = node_hash(node_host(), strlen(node_host()));

    memset(uuid, 0, NODE_UUID_BYTES);
    memcpy(uuid + 1, &hash, sizeof(hash));
    uuid[0] = uuid[NODE_UUID_BYTES - 1] = (unsigned char)gpu;
}

void node_uuid_text(int gpu, char text[NODE_UUID_SIZE])
{
    unsigned char uuid[NODE_UUID_BYTES];
    int length = snprintf(text, NODE_UUID_SIZE, "GPU");

    node_uuid(gpu, uuid);
    for (int i = 0; i < NODE_UUID_BYTES; i++) {
        bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;

        length += snprintf(text + length, NODE_UUID_SIZE - length, "%s%02x",
                           starts_group ? "-" : "", uuid[i]);
    }
}

size_t node_memory(int gpu)
{
    return (size_t)(fault_number(FAULT_LOW_MEMORY, gpu, USUAL_MIB) * MIB);
}

size_t node_foreign_memory(int gpu)
{
    size_t held = (size_t)(fault_number(FAULT_BUSY, gpu, 0) * MIB);

    return held < node_memory(gpu) ? held : node_memory(gpu);
}

double node_link_delay(int gpu, size_t bytes)
{
    double gbps = fault_number(FAULT_SLOW_LINK, gpu, 0);
    double seconds = gbps > 0 ? (double)bytes / (gbps * 1e9) : 0;

    if (seconds > 1e-3)
        clock_sleep(seconds);
    return seconds;
}

bool node_has_nvlink(int gpu, int peer)
{
    return !fault_on(FAULT_BRIDGED, ANY_GPU) || gpu / 2 == peer / 2;
}

bool node_link_flips(int gpu, int peer)
{
    return fault_on(FAULT_FLIP_PEER, gpu) || fault_on(FAULT_FLIP_PEER, peer) ||
           (!node_has_nvlink(gpu, peer) &&
            (fault_on(FAULT_FLIP_PCIE, gpu) || fault_on(FAULT_FLIP_PCIE, peer)));
}

double node_peer_delay(int gpu, int peer, size_t bytes)
{
    return node_link_delay(gpu, bytes) + node_link_delay(peer, bytes) +
           (node_has_nvlink(gpu, peer) ? 0 : (double)bytes / PCIE_BYTES_PER_SECOND);
}

/* FNV-1a. */
uint32_t node_hash(const void *bytes, size_t length)
{
    uint32_t hash = 2166136261U;

    for (size_t i = 0; i < length; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * 16777619U;
    return hash;
}

void node_flip_bit(void *bytes, size_t length)
{
    if (length > 0)
        ((unsigned char *)bytes)[length / 2] ^= 0x10;
}

pthread_t node_start_thread(void *(*run)(void *), void *argument)
{
    sigset_t all, before;
    pthread_t thread;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, run, argument) != 0)
        node_die("cannot start a thread");
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return thread;
}

static void append_to_trace(const char *gpu, const char *event)
{
    const char *path = getenv("DDP_SIM_TRACE");
    int fd = path ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666) : -1;

    if (fd < 0)
        return;
    char *line = must_format("%s %s %s pid=%d\n", host, gpu, event, (int)getpid());
    text_write_fd(fd, line, strlen(line));
    free(line);
    close(fd);
}

void node_trace(int gpu, const char *format, ...)
{
    char event[256], index[16] = "-";
    va_list args;

    pthread_once(&described, describe);
    va_start(args, format);
    vsnprintf(event, sizeof(event), format, args);
    va_end(args);
    if (gpu != ANY_GPU)
        snprintf(index, sizeof(index), "%d", gpu);
    append_to_trace(index, event);
}

void node_die(const char *format, ...)
{
    char message[256];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof(message), format, args);
    va_end(args);
    fprintf(stderr, "GPU stand-in: %s\n", message);
    append_to_trace("-", message); /* the probe's stderr may go nowhere */
    abort();
}
