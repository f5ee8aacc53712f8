/* deal.c - the measures that both halves of placement use. */
#include "gpu_bind/deal.h"

int64_t deal_zone_distance(const struct deal *deal, const int *gpus, size_t count, size_t zone)
{
    int64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        if (deal->gpus[gpus[i]])
            sum += machine_node_distance(deal->machine, deal->gpus[gpus[i]], zone);
    return sum;
}

int *deal_cpus_by_zone(const struct deal *deal, size_t rank)
{
    int *counts = must_calloc(deal->zone_count, sizeof *counts);
    for (size_t i = 0; i < deal->cpu_count; i++)
        counts[deal->cpus[i].node] += cpu_bits_has(&deal->shares[rank], deal->cpus[i].os_index);
    return counts;
}
