/* deal.h - the two halves of placement, and the state that they share. */
#ifndef DDP_GPU_BIND_DEAL_H
#define DDP_GPU_BIND_DEAL_H

#include "gpu_bind/cpu_bits.h"
#include "gpu_bind/model.h"
#include "gpu_bind/place.h"

/* A zone is a NUMA node, by its index. One more, the last, holds the CPUs that the topology lacks.
 */
struct deal {
    const struct machine *machine;
    const struct place_input *input;
    size_t zone_count;
    struct machine_cpu *cpus; /* the granted ones, in the machine's order; `node` is the zone */
    size_t cpu_count;
    const struct machine_device **gpus; /* as input->gpu_pci; NULL where it is not known */
    struct cpu_bits *shares;            /* by rank; at first the CPUs that each task has */
    struct place_rank *ranks;
};

/* Sets each rank's GPUs. With `suit_shares` they go to the ranks whose CPUs are nearest. */
void deal_gpus(struct deal *deal, bool suit_shares);

/* Replaces `shares`, once the GPUs are dealt. Needs at least as many CPUs as ranks. */
void deal_cpus(struct deal *deal);

/* The sum of the distances from these GPUs to a zone. An unknown GPU is near every zone. */
int64_t deal_zone_distance(const struct deal *deal, const int *gpus, size_t count, size_t zone);

/* A new array: how many of the rank's CPUs lie in each zone. */
NEVER_NULL int *deal_cpus_by_zone(const struct deal *deal, size_t rank);

#endif
