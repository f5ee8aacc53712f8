/* vendors.h - all that differs between the makers of GPUs. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum vendor_id { VENDOR_NVIDIA, VENDOR_AMD, VENDOR_INTEL, VENDOR_COUNT };

struct vendor {
    unsigned pci_id;      /* 0 if its GPUs are not sought in the topology */
    const char *variable; /* that lists those which a process may use */
    /* Its runtime applies these on top of that list, so they must not repeat its indexes. */
    const char *further_variables[4];
};

extern const struct vendor vendors[VENDOR_COUNT];
