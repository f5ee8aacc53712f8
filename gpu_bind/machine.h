/* machine.h - a node's topology, read once through hwloc. */
#pragma once

#include "common/base/strlist.h"
#include "gpu_bind/vendors.h"

#include <stdbool.h>
#include <stddef.h>

struct machine;

/* Tells hwloc, through the environment, to open no plugins and print nothing. machine_load() does
 * so itself, but a process that will have threads calls this before it starts any. */
void machine_prepare(void);

/* Reads this machine, or the hwloc XML file at `xml_path` if that is not NULL. PCI and network
 * devices, which are slow to discover, are read only `with_devices`. Discovery can hang, so the
 * caller keeps a deadline. Returns NULL and fills `error` on failure. */
struct machine *machine_load(const char *xml_path, bool with_devices, char *error, size_t size);

/* Appends the PCI addresses of that vendor's GPUs, in order. */
void machine_list_gpus(const struct machine *machine, enum vendor_id vendor, struct strlist *out);

void machine_destroy(struct machine *machine);
