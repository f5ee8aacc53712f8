/* assign.h - the two halves of placement, and the state that they share. */
#pragma once

#include "gpu_bind/cpuset.h"
#include "gpu_bind/model.h"
#include "gpu_bind/place.h"

/* A domain is a NUMA node, by index. One more, the last, holds the CPUs that the topology lacks. */
struct assignment {
    const struct machine *machine;
    const struct place_input *input;
    size_t domain_count;
    struct machine_cpu *cpus; /* the granted ones, in the machine's order; `node` is the domain */
    size_t cpu_count;
    const struct machine_device **gpus; /* as input->gpu_pci; NULL where it is not known */
    hwloc_bitmap_t *shares;             /* by rank; at first the CPUs that each task has */
    struct place_rank *ranks;
};

/* Sets each rank's GPUs. With `near_shares` they go to the ranks whose CPUs are nearest. */
void assign_gpus(struct assignment *work, bool near_shares);

/* Replaces `shares`, once the GPUs are assigned. Needs at least as many CPUs as ranks. */
void assign_cpus(struct assignment *work);

/* The sum of the distances from these GPUs to a domain. An unknown GPU is near every domain. */
int64_t assign_domain_distance(const struct assignment *work, const int *gpus, size_t count,
                               size_t domain);

/* A new array: how many of the rank's CPUs lie in each domain. */
NEVER_NULL int *assign_count_by_domain(const struct assignment *work, size_t rank);
