/* place.h - decide each rank's GPUs, CPUs, memory node and NIC on one node. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct machine;

struct place_rank_input {
    const char *cpus; /* the CPUs that the task has now, as a list of OS numbers: "0-3,8" */
    int first_gpu;    /* with `fixed_gpus`: the task holds this GPU and gpu_count - 1 after it */
    int gpu_count;
};

struct place_input {
    const struct place_rank_input *ranks; /* by local rank; their CPUs together are the grant */
    size_t rank_count;
    const char *const *gpu_pci; /* the step's GPUs as "0000:3b:00.0"; "" where it is not known */
    size_t gpu_count;
    bool fixed_cpus; /* each rank keeps its CPUs, and the GPUs are assigned to suit them */
    bool fixed_gpus; /* each rank keeps its GPUs, and the CPUs are assigned to suit them */
};

struct place_rank {
    int *gpus; /* indexes into gpu_pci */
    size_t gpu_count;
    char *cpus;    /* a list of OS numbers; NULL to leave the task's CPUs alone */
    int cores;     /* how many cores those CPUs touch; 0 if it is not known */
    int numa_node; /* OS number of the memory node to prefer, or -1 */
    char nic[64];  /* the nearest network device, RDMA before Ethernet, or "" */
};

struct placement {
    struct place_rank *ranks; /* by local rank */
    size_t rank_count;
};

/* A pure function. With at least as many GPUs as ranks each rank gets gpu_count / rank_count of
 * its own, and any that remain go to nobody; with fewer, rank r shares the GPU of rank
 * r % gpu_count. With a NULL `machine` the GPUs are assigned in order and nothing else is set. */
struct placement place_ranks(const struct machine *machine, const struct place_input *input);

void placement_clear(struct placement *placement);
