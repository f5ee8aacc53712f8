/* place.c - deal GPUs, then CPUs, then name each rank's memory node and NIC. */
#include "gpu_bind/place.h"

#include "gpu_bind/deal.h"

#include <stdio.h>
#include <stdlib.h>

/* Lists the granted CPUs. One that the topology lacks counts as a core, in the last zone. */
static void read_grant(struct deal *deal)
{
    const struct machine *machine = deal->machine;
    struct cpu_bits unlisted = {0};
    for (size_t rank = 0; rank < deal->input->rank_count; rank++) {
        cpu_bits_parse(&deal->shares[rank], deal->input->ranks[rank].cpus);
        cpu_bits_merge(&unlisted, &deal->shares[rank]);
    }

    deal->cpus = must_calloc(cpu_bits_count(&unlisted), sizeof *deal->cpus);
    for (size_t i = 0; i < machine->cpu_count; i++) {
        if (cpu_bits_has(&unlisted, machine->cpus[i].os_index))
            deal->cpus[deal->cpu_count++] = machine->cpus[i];
        cpu_bits_remove(&unlisted, machine->cpus[i].os_index);
    }
    for (int cpu = cpu_bits_next(&unlisted, 0); cpu >= 0; cpu = cpu_bits_next(&unlisted, cpu + 1))
        deal->cpus[deal->cpu_count++] = (struct machine_cpu){
            .os_index = cpu, .core = -1 - cpu, .node = (int)machine->node_count};
}

static int count_cores(const struct deal *deal, size_t rank)
{
    int cores = 0;
    const struct machine_cpu *previous = NULL;
    for (size_t i = 0; i < deal->cpu_count; i++) {
        const struct machine_cpu *cpu = &deal->cpus[i];
        if (!cpu_bits_has(&deal->shares[rank], cpu->os_index))
            continue;
        cores += !previous || previous->core != cpu->core;
        previous = cpu;
    }
    return cores;
}

/* The node with most of the rank's CPUs; of several, the one nearest its GPUs. If that still ties
 * there is none, since the kernel's habit of using the node that touches a page is then better. */
static int choose_memory_node(const struct deal *deal, const struct place_rank *placed,
                              const int *cpus_by_zone)
{
    size_t best = 0;
    int most = 0;
    int64_t nearest = 0;
    bool tied = true;
    for (size_t zone = 0; zone < deal->zone_count; zone++) {
        if (cpus_by_zone[zone] == 0 || cpus_by_zone[zone] < most)
            continue;
        int64_t distance = deal_zone_distance(deal, placed->gpus, placed->gpu_count, zone);
        if (cpus_by_zone[zone] > most || distance < nearest) {
            best = zone;
            most = cpus_by_zone[zone];
            nearest = distance;
            tied = false;
        } else if (distance == nearest) {
            tied = true;
        }
    }
    if (tied || best == deal->machine->node_count || !deal->machine->nodes[best].usable)
        return -1;
    return deal->machine->nodes[best].os_index;
}

/* From the rank's GPUs or, if none of them is known, from its CPUs. */
static int64_t nic_distance(const struct deal *deal, const struct place_rank *placed,
                            const int *cpus_by_zone, const struct machine_device *nic)
{
    int64_t sum = 0;
    bool from_gpus = false;
    for (size_t i = 0; i < placed->gpu_count; i++) {
        const struct machine_device *gpu = deal->gpus[placed->gpus[i]];
        if (gpu) {
            sum += machine_device_distance(deal->machine, gpu, nic);
            from_gpus = true;
        }
    }
    for (size_t zone = 0; !from_gpus && zone < deal->zone_count; zone++)
        sum += (int64_t)cpus_by_zone[zone] * machine_node_distance(deal->machine, nic, zone);
    return sum;
}

/* `users` counts the ranks given each device so far, to spread them over equally near ones. */
static void choose_nic(const struct deal *deal, struct place_rank *placed, const int *cpus_by_zone,
                       int *users)
{
    const struct machine *machine = deal->machine;
    enum device_kind wanted = DEVICE_ETHERNET;
    for (size_t i = 0; i < machine->device_count; i++)
        if (machine->devices[i].kind == DEVICE_RDMA)
            wanted = DEVICE_RDMA;

    size_t best = 0;
    int64_t nearest = INT64_MAX;
    for (size_t i = 0; i < machine->device_count; i++) {
        if (machine->devices[i].kind != wanted)
            continue;
        int64_t distance = nic_distance(deal, placed, cpus_by_zone, &machine->devices[i]);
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

static void place_on_machine(struct deal *deal)
{
    const struct place_input *input = deal->input;
    deal->zone_count = deal->machine->node_count + 1;
    read_grant(deal);
    for (size_t gpu = 0; gpu < input->gpu_count; gpu++)
        deal->gpus[gpu] = machine_find_device(deal->machine, input->gpu_pci[gpu]);

    bool cpus_stay = input->fixed_cpus || deal->cpu_count < input->rank_count;
    deal_gpus(deal, cpus_stay);
    if (!cpus_stay)
        deal_cpus(deal);

    int *nic_users = must_calloc(deal->machine->device_count, sizeof *nic_users);
    for (size_t rank = 0; rank < input->rank_count; rank++) {
        struct place_rank *placed = &deal->ranks[rank];
        int *cpus_by_zone = deal_cpus_by_zone(deal, rank);
        if (!cpus_stay)
            placed->cpus = cpu_bits_format(&deal->shares[rank]);
        placed->cores = count_cores(deal, rank);
        placed->numa_node = choose_memory_node(deal, placed, cpus_by_zone);
        choose_nic(deal, placed, cpus_by_zone, nic_users);
        free(cpus_by_zone);
    }
    free(nic_users);
}

struct placement place_ranks(const struct machine *machine, const struct place_input *input)
{
    if (input->rank_count == 0)
        return (struct placement){0};

    struct deal deal = {
        .machine = machine,
        .input = input,
        .gpus = must_calloc(input->gpu_count, sizeof(const struct machine_device *)),
        .shares = must_calloc(input->rank_count, sizeof(struct cpu_bits)),
        .ranks = must_calloc(input->rank_count, sizeof(struct place_rank)),
    };
    for (size_t rank = 0; rank < input->rank_count; rank++)
        deal.ranks[rank].numa_node = -1;
    if (machine)
        place_on_machine(&deal);
    else
        deal_gpus(&deal, false);

    free(deal.cpus);
    free(deal.gpus);
    free(deal.shares);
    return (struct placement){.ranks = deal.ranks, .rank_count = input->rank_count};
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
