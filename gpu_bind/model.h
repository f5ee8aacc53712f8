/* model.h - a machine as plain data, and how far apart its parts are. */
#pragma once

#include "gpu_bind/machine.h"

#include <stdint.h>

enum {
    MACHINE_FAR = 4096,       /* beyond any distance between two NUMA nodes */
    MACHINE_MAX_BRIDGES = 16, /* deeper levels of a PCI tree are not told apart */
    PCI_TEXT_SIZE = 20,
};

struct machine_cpu {
    int os_index;
    int core;     /* the same for the hardware threads of one core */
    int node;     /* an index into `nodes` */
    bool allowed; /* by the cgroup in which the topology was read */
};

struct machine_node {
    int os_index;
    bool usable; /* it has memory, and the cgroup allows it */
};

enum device_kind {
    DEVICE_OTHER,
    DEVICE_GPU,
    DEVICE_ETHERNET,
    DEVICE_RDMA,
};

struct machine_device {
    enum device_kind kind;
    uint64_t pci;  /* see pci_address() */
    char name[64]; /* of a network device */
    /* It is local to these entries of `nodes`: several if the firmware names only a package. */
    int first_node;
    int last_node;
    int bridges[MACHINE_MAX_BRIDGES]; /* identifiers, from its host bridge downwards */
    int bridge_count;
    enum vendor_id vendor; /* of a GPU */
    bool drives_display;   /* it has the class of a VGA controller */
    double link_gbps;      /* of its PCI link; 0 if that is unknown */
};

struct machine {
    struct machine_cpu *cpus; /* neighbours are adjacent, a core's threads above all */
    size_t cpu_count;
    struct machine_node *nodes; /* at least one */
    size_t node_count;
    int *distances; /* node_count x node_count: 0 from a node to itself, below MACHINE_FAR */
    struct machine_device *devices; /* in PCI order; no network device that is known to be down */
    size_t device_count;
};

/* A number that sorts as PCI addresses do. */
uint64_t pci_address(unsigned domain, unsigned bus, unsigned slot, unsigned function);

void pci_format(uint64_t address, char text[PCI_TEXT_SIZE]);

/* The device at "0000:3b:00.0", "00000000:3B:00.0" or "3b:00.0". NULL for any other text. */
const struct machine_device *machine_find_device(const struct machine *machine, const char *pci);

/* 0 if the device is local to the node. Node `node_count` stands for CPUs that the topology lacks,
 * and is far from everything. */
int machine_node_distance(const struct machine *machine, const struct machine_device *device,
                          size_t node);

/* Orders pairs of devices by their NUMA nodes' distance, then by the bridges that they share. */
int machine_device_distance(const struct machine *machine, const struct machine_device *from,
                            const struct machine_device *to);
