/* machine.c - copy what placement needs from hwloc into a plain struct. */
#include "gpu_bind/model.h"

#include "common/base/text.h"

#include <errno.h>
#include <hwloc.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    CLASS_VGA = 0x0300,
    CLASS_ACCELERATOR = 0x12, /* as AMD's MI300 */
    CLASS_DISPLAY = 0x03,     /* VGA and 3D controllers; an NVSwitch is a bridge */
    DEFAULT_LATENCY = 20,     /* ACPI's figure for a remote node */
    MAX_LATENCY = MACHINE_FAR / 2 - 1,
};

void machine_prepare(void)
{
    /* hwloc opens every plugin that it finds, and all their libraries, even if none is used.
     * Its built-in Linux backend finds PCI and network devices without them. */
    setenv("HWLOC_PLUGINS_PATH", "/dev/null", 0);
    setenv("HWLOC_HIDE_ERRORS", "2", 0);
}

static void configure(hwloc_topology_t topology, bool with_devices)
{
    /* x86 moves the thread to each CPU in turn; the others open GPUs or a display. */
    static const char *const unwanted[] = {"x86", "cuda", "nvml",      "opencl",
                                           "gl",  "rsmi", "levelzero", "pci"};
    for (size_t i = 0; i < COUNT_OF(unwanted); i++)
        hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
                                      unwanted[i]);

    unsigned long flags = HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED;
    /* A site's cached XML with HWLOC_THISSYSTEM=1 does not know this task's cgroup. */
    if (getenv("HWLOC_THISSYSTEM"))
        flags |= HWLOC_TOPOLOGY_FLAG_THISSYSTEM_ALLOWED_RESOURCES;
#if HWLOC_API_VERSION >= 0x00020800
    flags |= HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS | HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS;
#endif
    /* The library may be older than its header, and refuse the flags that only save time. */
    if (hwloc_topology_set_flags(topology, flags) != 0)
        hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);

    hwloc_topology_set_cache_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_io_types_filter(topology, with_devices ? HWLOC_TYPE_FILTER_KEEP_IMPORTANT
                                                              : HWLOC_TYPE_FILTER_KEEP_NONE);
}

static hwloc_obj_t numa_node(hwloc_topology_t topology, size_t index)
{
    return hwloc_get_obj_by_type(topology, HWLOC_OBJ_NUMANODE, index);
}

static void read_nodes(hwloc_topology_t topology, struct machine *machine)
{
    hwloc_const_nodeset_t allowed = hwloc_topology_get_allowed_nodeset(topology);
    machine->node_count = hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_NUMANODE);
    machine->nodes = must_calloc(machine->node_count, sizeof *machine->nodes);
    for (size_t i = 0; i < machine->node_count; i++) {
        hwloc_obj_t node = numa_node(topology, i);
        machine->nodes[i].os_index = (int)node->os_index;
        machine->nodes[i].usable =
            node->attr->numanode.local_memory > 0 && hwloc_bitmap_isset(allowed, node->os_index);
    }
}

static int latency(struct hwloc_distances_s *table, hwloc_obj_t from, hwloc_obj_t to)
{
    hwloc_uint64_t there, back;
    if (!table || hwloc_distances_obj_pair_values(table, from, to, &there, &back) != 0)
        return DEFAULT_LATENCY;
    return there > MAX_LATENCY ? MAX_LATENCY : (int)there;
}

/* The firmware's latencies. Without them, or on a tie, a node in the same package is nearer. */
static void read_distances(hwloc_topology_t topology, struct machine *machine)
{
    struct hwloc_distances_s *table = NULL;
    unsigned tables = 1;
    if (hwloc_distances_get_by_type(topology, HWLOC_OBJ_NUMANODE, &tables, &table,
                                    HWLOC_DISTANCES_KIND_MEANS_LATENCY, 0) != 0)
        table = NULL;

    size_t count = machine->node_count;
    machine->distances = must_calloc(count * count, sizeof *machine->distances);
    for (size_t i = 0; i < count; i++) {
        hwloc_obj_t from = numa_node(topology, i);
        hwloc_obj_t package = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_PACKAGE, from);
        for (size_t j = 0; j < count; j++) {
            hwloc_obj_t to = numa_node(topology, j);
            bool same_package =
                package == hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_PACKAGE, to);
            if (i != j)
                machine->distances[i * count + j] = 2 * latency(table, from, to) + !same_package;
        }
    }
    if (table)
        hwloc_distances_release(topology, table);
}

/* The first node attached at or above `object`. Any others there are HBM, CXL or GPU memory. */
static int home_node(hwloc_obj_t object)
{
    while (object && !object->memory_first_child)
        object = object->parent;
    while (object && object->type != HWLOC_OBJ_NUMANODE)
        object = object->memory_first_child;
    return object ? (int)object->logical_index : 0;
}

static void read_cpus(hwloc_topology_t topology, struct machine *machine)
{
    hwloc_const_cpuset_t allowed = hwloc_topology_get_allowed_cpuset(topology);
    machine->cpu_count = hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PU);
    machine->cpus = must_calloc(machine->cpu_count, sizeof *machine->cpus);
    hwloc_obj_t previous_core = NULL;
    int core_number = -1;
    for (size_t i = 0; i < machine->cpu_count; i++) {
        hwloc_obj_t cpu = hwloc_get_obj_by_type(topology, HWLOC_OBJ_PU, i);
        hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_CORE, cpu);
        if (!core || core != previous_core)
            core_number++;
        previous_core = core;
        machine->cpus[i] = (struct machine_cpu){
            .os_index = (int)cpu->os_index,
            .core = core_number,
            .node = home_node(cpu),
            .allowed = hwloc_bitmap_isset(allowed, cpu->os_index),
        };
    }
}

/* The nodes of the CPUs that the device is attached to, or its own node if that has no CPUs. */
static void locate_nodes(const struct machine *machine, hwloc_obj_t owner,
                         struct machine_device *device)
{
    device->first_node = (int)machine->node_count;
    device->last_node = -1;
    for (size_t i = 0; i < machine->cpu_count; i++) {
        const struct machine_cpu *cpu = &machine->cpus[i];
        if (!hwloc_bitmap_isset(owner->cpuset, cpu->os_index))
            continue;
        if (cpu->node < device->first_node)
            device->first_node = cpu->node;
        if (cpu->node > device->last_node)
            device->last_node = cpu->node;
    }
    if (device->last_node < 0)
        device->first_node = device->last_node = home_node(owner);
}

static void locate_bridges(hwloc_obj_t pci, struct machine_device *device)
{
    int depth = 0;
    for (hwloc_obj_t above = pci->parent; above->type == HWLOC_OBJ_BRIDGE; above = above->parent)
        depth++;
    device->bridge_count = depth < MACHINE_MAX_BRIDGES ? depth : MACHINE_MAX_BRIDGES;
    for (hwloc_obj_t above = pci->parent; depth-- > 0; above = above->parent)
        if (depth < MACHINE_MAX_BRIDGES)
            device->bridges[depth] = (int)above->logical_index;
}

static bool rdma_is_down(hwloc_obj_t adapter)
{
    bool has_ports = false;
    for (unsigned port = 1;; port++) {
        char key[32];
        snprintf(key, sizeof key, "Port%uState", port);
        const char *state = hwloc_obj_get_info_by_name(adapter, key);
        if (!state)
            return has_ports;
        if (strcmp(state, "4") == 0) /* IBV_PORT_ACTIVE */
            return false;
        has_ports = true;
    }
}

static bool ethernet_is_down(hwloc_topology_t topology, const char *name)
{
    if (!hwloc_topology_is_thissystem(topology))
        return false;
    char *path = must_format("/sys/class/net/%s/operstate", name);
    char *state = text_read_file(path, 64);
    bool down = state && strstr(state, "down");
    free(state);
    free(path);
    return down;
}

static void identify(hwloc_topology_t topology, hwloc_obj_t pci, struct machine_device *device)
{
    const struct hwloc_pcidev_attr_s *ids = &pci->attr->pcidev;
    device->pci = pci_address(ids->domain, ids->bus, ids->dev, ids->func);
    device->link_gbps = ids->linkspeed;
    bool computes = ids->class_id >> 8 == CLASS_DISPLAY || ids->class_id >> 8 == CLASS_ACCELERATOR;
    for (enum vendor_id vendor = 0; computes && vendor < VENDOR_COUNT; vendor++) {
        if (vendors[vendor].pci_id && ids->vendor_id == vendors[vendor].pci_id) {
            device->kind = DEVICE_GPU;
            device->vendor = vendor;
            device->drives_display = ids->class_id == CLASS_VGA;
            return;
        }
    }
    for (hwloc_obj_t child = pci->io_first_child; child; child = child->next_sibling) {
        if (child->type != HWLOC_OBJ_OS_DEVICE || !child->name)
            continue;
        enum device_kind kind = DEVICE_OTHER;
        if (child->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS && !rdma_is_down(child))
            kind = DEVICE_RDMA;
        else if (child->attr->osdev.type == HWLOC_OBJ_OSDEV_NETWORK &&
                 !ethernet_is_down(topology, child->name))
            kind = DEVICE_ETHERNET;
        if (kind > device->kind) {
            device->kind = kind;
            snprintf(device->name, sizeof device->name, "%s", child->name);
            text_make_printable(device->name);
        }
    }
}

static int by_address(const void *left, const void *right)
{
    const struct machine_device *a = left, *b = right;
    return (a->pci > b->pci) - (a->pci < b->pci);
}

static void read_devices(hwloc_topology_t topology, struct machine *machine)
{
    machine->device_count = hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PCI_DEVICE);
    machine->devices = must_calloc(machine->device_count, sizeof *machine->devices);
    for (size_t i = 0; i < machine->device_count; i++) {
        hwloc_obj_t pci = hwloc_get_obj_by_type(topology, HWLOC_OBJ_PCI_DEVICE, i);
        identify(topology, pci, &machine->devices[i]);
        locate_nodes(machine, hwloc_get_non_io_ancestor_obj(topology, pci), &machine->devices[i]);
        locate_bridges(pci, &machine->devices[i]);
    }
    qsort(machine->devices, machine->device_count, sizeof *machine->devices, by_address);
}

/* hwloc gives one error for every fault, so the common ones are told apart here. */
static bool check_readable(const char *path, char *error, size_t size)
{
    struct stat status;
    int fault = 0;
    if (stat(path, &status) != 0 || faccessat(AT_FDCWD, path, R_OK, 0) != 0)
        fault = errno;
    else if (S_ISDIR(status.st_mode))
        fault = EISDIR;
    if (fault)
        snprintf(error, size, "cannot read %s: %s", path, strerror(fault));
    return !fault;
}

static void describe_failure(const char *xml_path, char *error, size_t size)
{
    const char *from_environment = getenv("HWLOC_XMLFILE");
    if (xml_path)
        snprintf(error, size, "%s is not a topology that hwloc " HWLOC_VERSION " can read",
                 xml_path);
    else if (from_environment)
        snprintf(error, size, "hwloc cannot load HWLOC_XMLFILE=%s", from_environment);
    else
        snprintf(error, size, "hwloc cannot read this machine's topology: %s", strerror(errno));
}

struct machine *machine_load(const char *xml_path, bool with_devices, char *error, size_t size)
{
    /* A named file keeps the plugins, for libxml2 reads more than hwloc's own parser does. */
    if (!xml_path)
        machine_prepare();
    else if (!check_readable(xml_path, error, size))
        return NULL;

    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology) != 0) {
        snprintf(error, size, "hwloc cannot start: %s", strerror(errno));
        return NULL;
    }
    configure(topology, with_devices);

    struct machine *machine = NULL;
    if ((xml_path && hwloc_topology_set_xml(topology, xml_path) != 0) ||
        hwloc_topology_load(topology) != 0) {
        describe_failure(xml_path, error, size);
    } else {
        machine = must_calloc(1, sizeof *machine);
        read_nodes(topology, machine);
        read_distances(topology, machine);
        read_cpus(topology, machine);
        read_devices(topology, machine);
    }
    hwloc_topology_destroy(topology);
    return machine;
}
