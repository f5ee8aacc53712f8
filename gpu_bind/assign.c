/* assign.c - the measures that both halves of placement use. */
#include "gpu_bind/assign.h"

int64_t assign_domain_distance(const struct assignment *work, const int *gpus, size_t count,
                               size_t domain)
{
    int64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        if (work->gpus[gpus[i]])
            sum += machine_node_distance(work->machine, work->gpus[gpus[i]], domain);
    return sum;
}

int *assign_count_by_domain(const struct assignment *work, size_t rank)
{
    int *counts = must_calloc(work->domain_count, sizeof *counts);
    for (size_t i = 0; i < work->cpu_count; i++)
        counts[work->cpus[i].node] +=
            hwloc_bitmap_isset(work->shares[rank], work->cpus[i].os_index);
    return counts;
}
