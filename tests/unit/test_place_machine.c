/* test_place_machine.c - generated machines for the placement tests. */
#include "tests/unit/test_place_machine.h"

#include "common/base/strlist.h"
#include "gpu_bind/cpuset.h"

#include <stdio.h>
#include <stdlib.h>

enum { SAME_PACKAGE = 24, OTHER_PACKAGE = 65 };

static uint64_t device_address(unsigned domain, size_t index)
{
    return pci_address(domain, 0xa0 + index % 64, index / 64, 0);
}

void generated_gpu_address(size_t gpu, char text[PCI_TEXT_SIZE])
{
    pci_format(device_address(0, gpu), text);
}

static void add_devices(struct machine *machine, enum device_kind kind, const char *prefix,
                        const char *places)
{
    struct strlist words = {0};
    strlist_split(&words, places, " ");
    for (size_t i = 0; i < words.count; i++) {
        struct machine_device device = {.kind = kind, .pci = device_address(kind - DEVICE_GPU, i)};
        snprintf(device.name, sizeof device.name, "%s%zu", prefix, i);
        char *rest;
        device.first_node = device.last_node = (int)strtol(words.items[i], &rest, 10);
        if (*rest == '-')
            device.last_node = (int)strtol(rest + 1, &rest, 10);
        if (*rest)
            device.bridges[device.bridge_count++] = device.first_node * 256 + *rest;
        machine->devices = must_grow(machine->devices, machine->device_count, sizeof device);
        machine->devices[machine->device_count++] = device;
    }
    strlist_clear(&words);
}

static void add_cpus(struct machine *machine, const struct strlist *cores, int threads)
{
    int total = 0, core = 0;
    for (size_t node = 0; node < cores->count; node++)
        total += (int)strtol(cores->items[node], NULL, 10);
    machine->cpus = must_calloc(total * threads, sizeof *machine->cpus);
    for (size_t node = 0; node < cores->count; node++)
        for (long left = strtol(cores->items[node], NULL, 10); left > 0; left--, core++)
            for (int thread = 0; thread < threads; thread++)
                machine->cpus[machine->cpu_count++] =
                    (struct machine_cpu){thread * total + core, core, (int)node, true};
}

struct machine *machine_generate(const struct machine_shape *launch_mode)
{
    struct strlist cores = {0};
    strlist_split(&cores, launch_mode->cores, " ");
    hwloc_bitmap_t unusable = cpuset_create(launch_mode->unusable);
    size_t count = cores.count,
           package = launch_mode->nodes_per_package ? launch_mode->nodes_per_package : 1;

    struct machine *machine = must_calloc(1, sizeof *machine);
    machine->node_count = count;
    machine->nodes = must_calloc(count, sizeof *machine->nodes);
    machine->distances = must_calloc(count * count, sizeof *machine->distances);
    for (size_t i = 0; i < count; i++) {
        machine->nodes[i] = (struct machine_node){(int)i, !hwloc_bitmap_isset(unusable, (int)i)};
        for (size_t j = 0; j < count; j++)
            if (i != j)
                machine->distances[i * count + j] =
                    i / package == j / package ? SAME_PACKAGE : OTHER_PACKAGE;
    }
    add_cpus(machine, &cores, launch_mode->threads ? launch_mode->threads : 1);
    add_devices(machine, DEVICE_GPU, "gpu", launch_mode->gpus);
    add_devices(machine, DEVICE_ETHERNET, "eth", launch_mode->ethernet);
    add_devices(machine, DEVICE_RDMA, "ib", launch_mode->rdma);
    hwloc_bitmap_free(unusable);
    strlist_clear(&cores);
    return machine;
}
