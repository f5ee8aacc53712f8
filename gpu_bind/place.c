/* place.c - assign GPUs, then CPUs, then name each rank's memory node and NIC. */
#include "gpu_bind/place.h"

#include "gpu_bind/assign.h"

#include <stdio.h>
#include <stdlib.h>

#define FABRIC_SHARE 0.2 /* of the fastest port's PCI link; one with less is for management */

/* Lists the granted CPUs. One that the topology lacks counts as a core, in the last domain. */
static void read_grant(struct assignment *work)
{
    const struct machine *machine = work->machine;
    hwloc_bitmap_t unlisted = cpuset_create(NULL);
    for (size_t rank = 0; rank < work->input->rank_count; rank++) {
        work->shares[rank] = cpuset_create(work->input->ranks[rank].cpus);
        hwloc_bitmap_or(unlisted, unlisted, work->shares[rank]);
    }

    work->cpus = must_calloc(hwloc_bitmap_weight(unlisted), sizeof *work->cpus);
    for (size_t i = 0; i < machine->cpu_count; i++) {
        if (hwloc_bitmap_isset(unlisted, machine->cpus[i].os_index))
            work->cpus[work->cpu_count++] = machine->cpus[i];
        hwloc_bitmap_clr(unlisted, machine->cpus[i].os_index);
    }
    for (int cpu = hwloc_bitmap_first(unlisted); cpu >= 0; cpu = hwloc_bitmap_next(unlisted, cpu))
        work->cpus[work->cpu_count++] = (struct machine_cpu){
            .os_index = cpu, .core = -1 - cpu, .node = (int)machine->node_count};
    hwloc_bitmap_free(unlisted);
}

static int count_cores(const struct assignment *work, size_t rank)
{
    int cores = 0;
    const struct machine_cpu *previous = NULL;
    for (size_t i = 0; i < work->cpu_count; i++) {
        const struct machine_cpu *cpu = &work->cpus[i];
        if (!hwloc_bitmap_isset(work->shares[rank], cpu->os_index))
            continue;
        cores += !previous || previous->core != cpu->core;
        previous = cpu;
    }
    return cores;
}

/* The node with most of the rank's CPUs; of several, the one nearest its GPUs. If that still ties
 * there is none, since the kernel's habit of using the node that touches a page is then better. */
static int choose_memory_node(const struct assignment *work, const struct place_rank *placed,
                              const int *cpus_by_domain)
{
    size_t best = 0;
    int most = 0;
    int64_t nearest = 0;
    bool tied = true;
    for (size_t domain = 0; domain < work->domain_count; domain++) {
        if (cpus_by_domain[domain] == 0 || cpus_by_domain[domain] < most)
            continue;
        int64_t distance = assign_domain_distance(work, placed->gpus, placed->gpu_count, domain);
        if (cpus_by_domain[domain] > most || distance < nearest) {
            best = domain;
            most = cpus_by_domain[domain];
            nearest = distance;
            tied = false;
        } else if (distance == nearest) {
            tied = true;
        }
    }
    if (tied || best == work->machine->node_count || !work->machine->nodes[best].usable)
        return -1;
    return work->machine->nodes[best].os_index;
}

/* From the rank's GPUs or, if none of them is known, from its CPUs. */
static int64_t nic_distance(const struct assignment *work, const struct place_rank *placed,
                            const int *cpus_by_domain, const struct machine_device *nic)
{
    int64_t sum = 0;
    bool from_gpus = false;
    for (size_t i = 0; i < placed->gpu_count; i++) {
        const struct machine_device *gpu = work->gpus[placed->gpus[i]];
        if (gpu) {
            sum += machine_device_distance(work->machine, gpu, nic);
            from_gpus = true;
        }
    }
    for (size_t domain = 0; !from_gpus && domain < work->domain_count; domain++)
        sum += (int64_t)cpus_by_domain[domain] * machine_node_distance(work->machine, nic, domain);
    return sum;
}

/* `users` counts the ranks given each device so far, to spread them over equally near ones. */
static void choose_nic(const struct assignment *work, struct place_rank *placed,
                       const int *cpus_by_domain, int *users)
{
    const struct machine *machine = work->machine;
    enum device_kind wanted = DEVICE_ETHERNET;
    for (size_t i = 0; i < machine->device_count; i++)
        if (machine->devices[i].kind == DEVICE_RDMA)
            wanted = DEVICE_RDMA;
    double fastest = 0;
    for (size_t i = 0; i < machine->device_count; i++)
        if (machine->devices[i].kind == wanted && machine->devices[i].link_gbps > fastest)
            fastest = machine->devices[i].link_gbps;

    size_t best = 0;
    int64_t nearest = INT64_MAX;
    for (size_t i = 0; i < machine->device_count; i++) {
        if (machine->devices[i].kind != wanted ||
            machine->devices[i].link_gbps < FABRIC_SHARE * fastest)
            continue;
        int64_t distance = nic_distance(work, placed, cpus_by_domain, &machine->devices[i]);
        if (distance < nearest || (distance == nearest && users[i] < users[best])) {
            best = i;
            nearest = distance;
        }
    }
    if (nearest == INT64_MAX)
        return;
    users[best]++;
    snprintf(placed->nic, sizeof placed->nic, "%s", machine->devices[best].name);
}

static void place_on_machine(struct assignment *work)
{
    const struct place_input *input = work->input;
    work->domain_count = work->machine->node_count + 1;
    read_grant(work);
    for (size_t gpu = 0; gpu < input->gpu_count; gpu++)
        work->gpus[gpu] = machine_find_device(work->machine, input->gpu_pci[gpu]);

    bool cpus_stay = input->fixed_cpus || work->cpu_count < input->rank_count;
    assign_gpus(work, cpus_stay);
    if (!cpus_stay)
        assign_cpus(work);

    int *nic_users = must_calloc(work->machine->device_count, sizeof *nic_users);
    for (size_t rank = 0; rank < input->rank_count; rank++) {
        struct place_rank *placed = &work->ranks[rank];
        int *cpus_by_domain = assign_count_by_domain(work, rank);
        if (!cpus_stay)
            placed->cpus = cpuset_format(work->shares[rank]);
        placed->cores = count_cores(work, rank);
        placed->numa_node = choose_memory_node(work, placed, cpus_by_domain);
        choose_nic(work, placed, cpus_by_domain, nic_users);
        free(cpus_by_domain);
    }
    free(nic_users);
}

struct placement place_ranks(const struct machine *machine, const struct place_input *input)
{
    if (input->rank_count == 0)
        return (struct placement){0};

    struct assignment work = {
        .machine = machine,
        .input = input,
        .gpus = must_calloc(input->gpu_count, sizeof(const struct machine_device *)),
        .shares = must_calloc(input->rank_count, sizeof(hwloc_bitmap_t)),
        .ranks = must_calloc(input->rank_count, sizeof(struct place_rank)),
    };
    for (size_t rank = 0; rank < input->rank_count; rank++)
        work.ranks[rank].numa_node = -1;
    if (machine)
        place_on_machine(&work);
    else
        assign_gpus(&work, false);

    for (size_t rank = 0; rank < input->rank_count; rank++)
        hwloc_bitmap_free(work.shares[rank]);
    free(work.cpus);
    free(work.gpus);
    free(work.shares);
    return (struct placement){.ranks = work.ranks, .rank_count = input->rank_count};
}

void placement_clear(struct placement *placement)
{
    for (size_t rank = 0; rank < placement->rank_count; rank++) {
        free(placement->ranks[rank].gpus);
        free(placement->ranks[rank].cpus);
    }
    free(placement->ranks);
    *placement = (struct placement){0};
}
