/* model.c - PCI addresses, and distances within a machine. */
#include "gpu_bind/model.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

uint64_t pci_address(unsigned domain, unsigned bus, unsigned slot, unsigned function)
{
    return (uint64_t)domain << 24 | bus << 16 | slot << 8 | function;
}

void pci_format(uint64_t address, char text[PCI_TEXT_SIZE])
{
    snprintf(text, PCI_TEXT_SIZE, "%04x:%02x:%02x.%x", (unsigned)(address >> 24),
             (unsigned)(address >> 16 & 0xff), (unsigned)(address >> 8 & 0xff),
             (unsigned)(address & 0xff));
}

/* Steps over a hexadecimal number and the character `end` that must follow it. */
static bool read_field(const char **text, size_t max_digits, char end, unsigned *value)
{
    size_t digits = strspn(*text, "0123456789abcdefABCDEF");
    if (digits == 0 || digits > max_digits || (*text)[digits] != end)
        return false;
    *value = (unsigned)strtoul(*text, NULL, 16);
    *text += digits + 1;
    return true;
}

static bool pci_parse(const char *text, uint64_t *address)
{
    unsigned domain = 0, bus, slot, function;
    bool has_domain = strchr(text, ':') != strrchr(text, ':');
    if (has_domain && !read_field(&text, 8, ':', &domain))
        return false;
    if (!read_field(&text, 2, ':', &bus) || !read_field(&text, 2, '.', &slot) ||
        !read_field(&text, 1, '\0', &function))
        return false;
    *address = pci_address(domain, bus, slot, function);
    return true;
}

const struct machine_device *machine_find_device(const struct machine *machine, const char *pci)
{
    uint64_t address;
    if (!pci || !pci_parse(pci, &address))
        return NULL;
    for (size_t i = 0; i < machine->device_count; i++)
        if (machine->devices[i].pci == address)
            return &machine->devices[i];
    return NULL;
}

/* Beside AMD's accelerators, a display's controller is the board's own. */
void machine_list_gpus(const struct machine *machine, enum vendor_id vendor, struct strlist *out)
{
    const struct machine_device *end = machine->devices + machine->device_count;
    bool has_accelerator = false;
    for (const struct machine_device *gpu = machine->devices; gpu < end; gpu++)
        has_accelerator |= gpu->kind == DEVICE_GPU && gpu->vendor == vendor && !gpu->drives_display;
    for (const struct machine_device *gpu = machine->devices; gpu < end; gpu++) {
        char address[PCI_TEXT_SIZE];
        pci_format(gpu->pci, address);
        if (gpu->kind == DEVICE_GPU && gpu->vendor == vendor &&
            !(has_accelerator && gpu->drives_display && vendor != VENDOR_NVIDIA))
            strlist_add(out, address);
    }
}

int machine_node_distance(const struct machine *machine, const struct machine_device *device,
                          size_t node)
{
    int nearest = MACHINE_FAR;
    if (node >= machine->node_count)
        return nearest;
    for (int local = device->first_node; local <= device->last_node; local++) {
        int distance = machine->distances[local * machine->node_count + node];
        if (distance < nearest)
            nearest = distance;
    }
    return nearest;
}

int machine_device_distance(const struct machine *machine, const struct machine_device *from,
                            const struct machine_device *to)
{
    if (from->pci == to->pci)
        return 0;

    int between_nodes = MACHINE_FAR;
    for (int node = to->first_node; node <= to->last_node; node++) {
        int distance = machine_node_distance(machine, from, node);
        if (distance < between_nodes)
            between_nodes = distance;
    }

    int shared = 0;
    while (shared < from->bridge_count && shared < to->bridge_count &&
           from->bridges[shared] == to->bridges[shared])
        shared++;
    return (between_nodes + 1) * (MACHINE_MAX_BRIDGES + 1) - shared;
}

void machine_destroy(struct machine *machine)
{
    if (!machine)
        return;
    free(machine->cpus);
    free(machine->nodes);
    free(machine->distances);
    free(machine->devices);
    free(machine);
}
