/* inventory.c - find a node's GPUs and topology, and place its tasks.
 *
 * Only CUDA knows which device an entry of CUDA_VISIBLE_DEVICES stands for, so a probe lists them:
 * the agent's where all tasks see the same GPUs, and each task's own where they do not. */
#include "agent/node/binding.h"
#include "agent/node/events.h"
#include "agent/node/inventory.h"
#include "agent/node/other_gpus.h"
#include "agent/protocol/node_setup.h"
#include "common/base/clock.h"
#include "common/net/net.h"
#include "gpu/host_facts.h"
#include "gpu_bind/cpuset.h"
#include "gpu_bind/machine.h"

#include <ifaddrs.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define TOPOLOGY_SECONDS 20

struct gpus {
    struct strlist entries, pci, uuids;
    const char *name;
    bool foreign;
    bool part; /* of those that the probes see; each entry is then an ordinal there */
};

static void gpus_clear(struct gpus *gpus)
{
    strlist_clear(&gpus->entries);
    strlist_clear(&gpus->pci);
    strlist_clear(&gpus->uuids);
}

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

/* Once all the node's tasks have come. The caller clears it with wire_clear(). */
static struct node_setup setup_describe(const struct agent *agent)
{
    struct node_setup setup = {0};
    list_interfaces(&setup);
    hwloc_bitmap_t all = cpuset_create(agent->tasks->items[0].task->request.grant.cpus);
    setup.one_cpu_set = true;
    for (long i = 1; i < agent->task->local_count; i++) {
        hwloc_bitmap_t own = cpuset_create(agent->tasks->items[i].task->request.grant.cpus);
        setup.one_cpu_set &= hwloc_bitmap_isequal(all, own) != 0;
        hwloc_bitmap_or(all, all, own);
        hwloc_bitmap_free(own);
    }
    setup.bound_cpus = hwloc_bitmap_weight(all);
    hwloc_bitmap_free(all);
    return setup;
}

static const char *visible_gpus(const struct agent *agent, long local_id)
{
    const char *list = task_env(agent->tasks->items[local_id].task, "CUDA_VISIBLE_DEVICES");
    return list ? list : "";
}

static bool has_own_lists(const struct agent *agent)
{
    const char *step_gpus = agent->task->request.grant.step_gpus;
    for (long i = 0; *step_gpus && i < agent->task->local_count; i++)
        if (strcmp(visible_gpus(agent, i), step_gpus) != 0)
            return true;
    return false;
}

/* Where Slurm names none, as under Flags=no_gpu_env, the driver's GPUs may still be the step's. */
static bool may_have_gpus(const struct request_grant *grant)
{
    return *grant->step_gpus || *grant->gpu_ids || grant->free_gpus;
}

static bool needs_lists(const struct task *task)
{
    const struct request *request = &task->request;
    return task->checks && may_have_gpus(&request->grant) &&
           (task_checks_gpus(task) || request->options.bind != BIND_NONE);
}

static void await_lists(struct agent *agent, long count, struct findings *findings)
{
    const struct task *task = agent->task;
    double deadline = clock_awake() + task->timeouts.gpu;
    for (long i = 0; i < count; i++)
        agent_ask_for_list(agent, i);
    for (long i = 0; i < count; i++) {
        while (!agent->tasks->items[i].listed && clock_awake() < deadline &&
               agent_pump(agent, deadline))
            continue;
        if (agent->tasks->items[i].listed)
            continue;
        const char *name = task->request.layout.node_name;
        struct finding *finding = findings_raise(
            findings, FINDING_DRIVER_HANG, "the CUDA driver on %s did not start within %.0f s",
            name, task->timeouts.gpu);
        finding_blame(finding, name);
        if (!*task->request.grant.step_gpus || !task_checks_gpus(task))
            finding->severity = SEVERITY_WARNING;
        return;
    }
}

static void describe_gpu(struct gpus *gpus, const struct listed_gpu *gpu)
{
    strlist_add(&gpus->pci, gpu->pci);
    strlist_add(&gpus->uuids, gpu->uuid);
    gpus->name = !gpus->name || strcmp(gpus->name, gpu->name) == 0 ? gpu->name : "";
}

/* Adds the GPUs of one CUDA_VISIBLE_DEVICES. A granted one counts even if the driver hides it. */
static void add_gpus(struct gpus *gpus, const char *visible, const struct gpu_listing *list,
                     bool granted)
{
    static const struct listed_gpu hidden = {.pci = "", .uuid = "", .name = ""};
    struct strlist entries = {0};
    strlist_split(&entries, visible, ",");
    gpus->foreign |= list->foreign;
    size_t count;
    if (gpus->foreign)
        count = 0;
    else if (granted)
        count = entries.count;
    else
        count = list->count;
    for (size_t i = 0; i < count; i++) {
        const struct listed_gpu *gpu = i < list->count ? &list->gpus[i] : &hidden;
        if (i < entries.count)
            strlist_add(&gpus->entries, entries.items[i]);
        else
            strlist_addf(&gpus->entries, "%zu", i);
        describe_gpu(gpus, gpu);
    }
    strlist_clear(&entries);
}

/* With neither a list nor a cgroup to set them apart, the driver also shows other jobs' GPUs.
 * Slurm numbers them in PCI order. False if the driver shows no more than the grant. */
static bool add_granted_part(struct gpus *gpus, const char *gpu_ids, const struct gpu_listing *list)
{
    struct strlist ids = {0};
    strlist_split(&ids, gpu_ids, ",");
    gpus->part = ids.count > 0 && list->count > ids.count;
    for (size_t i = 0; gpus->part && i < list->count; i++) {
        size_t number = 0;
        for (size_t k = 0; k < list->count; k++)
            number += strcmp(list->gpus[k].pci, list->gpus[i].pci) < 0;
        char *id = must_format("%zu", number);
        if (strlist_has(&ids, id)) {
            strlist_addf(&gpus->entries, "%zu", i);
            describe_gpu(gpus, &list->gpus[i]);
        }
        free(id);
    }
    strlist_clear(&ids);
    return gpus->part;
}

/* Where Slurm grants no GPUs, the program may not want any, so this only warns. */
static void warn_of_broken_driver(const char *name, const struct gpu_listing *list,
                                  struct findings *findings)
{
    if (!list->broken)
        return;
    struct finding *finding =
        findings_raise(findings, FINDING_NO_DRIVER,
                       "%s: its GPUs are neither usable nor checked: %s", name, list->error);
    finding_blame(finding, name);
    finding->severity = SEVERITY_WARNING;
}

static void find_gpus(struct agent *agent, bool own_lists, struct place_rank_input *ranks,
                      struct gpus *gpus, struct findings *findings)
{
    const struct task *task = agent->task;
    bool granted = *task->request.grant.step_gpus;
    bool remembered = !own_lists && agent->check_cache.listed;
    long lists = own_lists ? task->local_count : 1;
    if (!granted && other_gpus_are_listed(task)) {
        gpus->foreign = true;
        return;
    }
    if (needs_lists(task) && !remembered)
        await_lists(agent, lists, findings);
    if (!granted)
        warn_of_broken_driver(task->request.layout.node_name, &agent->tasks->items[0].list,
                              findings);
    for (long i = 0; i < lists && may_have_gpus(&task->request.grant); i++) {
        const struct gpu_listing *list =
            remembered ? &agent->check_cache.list : &agent->tasks->items[i].list;
        ranks[i].first_gpu = (int)gpus->pci.count;
        const char *visible = visible_gpus(agent, i);
        if (*visible || !add_granted_part(gpus, task->request.grant.gpu_ids, list))
            add_gpus(gpus, visible, list, granted);
        ranks[i].gpu_count = (int)gpus->pci.count - ranks[i].first_gpu;
    }
    if (!remembered) {
        agent->check_cache.list = agent->tasks->items[0].list;
        agent->check_cache.listed = !own_lists && agent->tasks->items[0].listed;
    }
}

struct topology {
    bool devices;
    struct machine *machine;
    char error[256];
};

static void load_topology(void *data)
{
    struct topology *topology = data;
    topology->machine =
        machine_load(NULL, topology->devices, topology->error, sizeof(topology->error));
}

static struct machine *read_topology(struct agent *agent, bool devices, struct findings *findings)
{
    const char *name = agent->task->request.layout.node_name;
    struct topology topology = {devices, .error = "hwloc hangs"};
    worker_await(worker_start(load_topology, &topology, sizeof(topology)),
                 fmin(agent->task->timeouts.gpu, TOPOLOGY_SECONDS), &agent->loop, &topology);
    if (!topology.machine)
        strlist_add(
            &findings_raise(findings, FINDING_NO_TOPOLOGY,
                            "the topology of %s did not load (%s), so its tasks keep their CPUs",
                            name, topology.error)
                 ->nodes,
            name);
    return topology.machine;
}

static bool wants_topology(const struct task *task, size_t gpus)
{
    return task->checks && !task->request.origin.batch && task->request.options.bind != BIND_NONE &&
           (task->local_count > 1 || gpus > 0);
}

struct inventory inventory_take(struct agent *agent)
{
    const struct task *task = agent->task;
    const struct request *request = &task->request;
    struct findings findings = {0};
    struct gpus gpus = {0};
    struct place_rank_input *ranks = must_calloc((size_t)task->local_count, sizeof(*ranks));
    for (long i = 0; i < task->local_count; i++)
        ranks[i].cpus = agent->tasks->items[i].task->request.grant.cpus;

    /* Where GPUs are granted, the topology loads while the probes start the driver. */
    bool own_lists = has_own_lists(agent), granted = *request->grant.step_gpus;
    struct machine *machine = NULL;
    if (granted && wants_topology(task, 1))
        machine = read_topology(agent, true, &findings);
    find_gpus(agent, own_lists, ranks, &gpus, &findings);
    /* A build without CUDA has no probe to say so. */
    if (!gpus.foreign && may_have_gpus(&request->grant) && !(gpus.name && *gpus.name))
        gpus.foreign = host_facts_foreign_gpus();
    if (!granted && wants_topology(task, gpus.pci.count + gpus.foreign))
        machine = read_topology(agent, gpus.pci.count > 0 || gpus.foreign, &findings);
    enum vendor_id vendor = VENDOR_NVIDIA;
    if (gpus.foreign) {
        struct other_gpus others = other_gpus_find(agent->tasks, machine, ranks);
        gpus_clear(&gpus);
        gpus = (struct gpus){others.entries, others.pci, .foreign = true};
        strlist_add_all(&gpus.uuids, &gpus.pci);
        own_lists = others.own_lists;
        vendor = others.vendor;
    }

    struct inventory inventory =
        binding_decide(machine, &(struct binding_input){
                                    .place = {.ranks = ranks,
                                              .rank_count = (size_t)task->local_count,
                                              .gpu_pci = (const char *const *)gpus.pci.items,
                                              .gpu_count = gpus.pci.count,
                                              .fixed_cpus = request->grant.fixed_cpus,
                                              .fixed_gpus = own_lists},
                                    .ranks = task->local_ranks,
                                    .entries = gpus.entries.items,
                                    .identities = gpus.uuids.items,
                                    .mode = request->options.bind,
                                    .keep_all_visible = request->origin.by_default,
                                });
    for (size_t i = 0; gpus.part && gpus.entries.items && i < inventory.slot_count; i++)
        inventory.slots[i].ordinal =
            (int)strtol(gpus.entries.items[inventory.slots[i].ordinal], NULL, 10);
    inventory.gpus = (int)(own_lists ? inventory.slot_count : gpus.pci.count);
    for (size_t i = 0; i < inventory.rank_count; i++)
        inventory.ranks[i].vendor = vendor;
    while (gpus.foreign && inventory.slot_count > 0) /* none is checked */
        free((char *)inventory.slots[--inventory.slot_count].pci);
    inventory.gpu_name = must_strdup(gpus.name ? gpus.name : "");
    inventory.cpus = request->grant.node_cpus;
    inventory.granted = *request->grant.step_gpus || *request->grant.gpu_ids;
    inventory.foreign = gpus.foreign;
    inventory.setup = setup_describe(agent);
    inventory.findings = findings;
    machine_destroy(machine);
    gpus_clear(&gpus);
    free(ranks);
    return inventory;
}
