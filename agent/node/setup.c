/* setup.c - this node's interfaces, and the CPUs that Slurm has bound its tasks to. */
#include "agent/node/setup.h"
#include "common/net/net.h"
#include "gpu_bind/cpuset.h"

#include <ifaddrs.h>
#include <string.h>

#define MAX_ADDRESSES 256

/* As NCCL and gloo see them, so also those that no other node could reach. */
static void list_interfaces(struct node_setup *setup)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) != 0)
        return;
    for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next) {
        char address[NET_TEXT_SIZE] = "";
        if (entry->ifa_addr)
            net_format(entry->ifa_addr, address);
        if (*address && strcmp(address, "::1") != 0) {
            strlist_add(&setup->interfaces, entry->ifa_name);
            strlist_add(&setup->addresses, address);
        }
    }
    freeifaddrs(all);
    /* Part of the list would make an interface look missing. */
    if (setup->addresses.count > MAX_ADDRESSES)
        wire_clear(&node_setup_type, setup);
}

struct node_setup setup_describe(const struct leader *leader)
{
    struct node_setup setup = {0};
    list_interfaces(&setup);
    hwloc_bitmap_t all = cpuset_create(leader->tasks->items[0].task->request.grant.cpus);
    setup.one_cpu_set = true;
    for (long i = 1; i < leader->task->local_count; i++) {
        hwloc_bitmap_t own = cpuset_create(leader->tasks->items[i].task->request.grant.cpus);
        setup.one_cpu_set &= hwloc_bitmap_isequal(all, own) != 0;
        hwloc_bitmap_or(all, all, own);
        hwloc_bitmap_free(own);
    }
    setup.bound_cpus = hwloc_bitmap_weight(all);
    hwloc_bitmap_free(all);
    return setup;
}
