/* assign_cpus.c - divide the granted CPUs among the ranks.
 *
 * What is divided is a unit: a core's granted threads, or one thread if ranks outnumber cores.
 * Every rank gets the same number of units, or one more. Ranks that are equally far from every
 * domain form a group. How many units each group gets from each domain is a transportation problem,
 * solved for the least total distance; so no exchange of units, or of shares, can help one rank for
 * free. A group's units are then cut into shares, along domain borders where sizes allow. */
#include "gpu_bind/assign.h"

#include "gpu_bind/transport.h"

#include <stdlib.h>
#include <string.h>

/* Above any sum of distances, so that no rank gets one more until all have their minimum. */
#define EXTRA_UNIT_COST (INT64_C(1) << 40)

struct unit {
    const struct machine_cpu *cpus;
    int cpu_count;
};

/* A domain's units in two lists, since a core that is only partly granted is worth less. */
struct unit_list {
    struct unit *units;
    int count;
    int taken;
};

struct pool {
    struct unit_list full;
    struct unit_list partial;
};

struct groups {
    size_t count;
    size_t *of_rank;
    int *sizes;
    int64_t *distances; /* at [group * domain_count + domain] */
};

static size_t make_units(const struct assignment *work, bool whole_cores, struct unit *units)
{
    size_t count = 0;
    for (size_t i = 0; i < work->cpu_count; i++) {
        const struct machine_cpu *cpu = &work->cpus[i];
        if (whole_cores && i > 0 && cpu->core == cpu[-1].core)
            units[count - 1].cpu_count++;
        else
            units[count++] = (struct unit){.cpus = cpu, .cpu_count = 1};
    }
    return count;
}

/* Fills the pool of each domain, and returns the number of units. */
static int fill_pools(const struct assignment *work, struct pool *pools)
{
    struct unit *units = must_calloc(work->cpu_count, sizeof *units);
    size_t count = make_units(work, true, units);
    if (count < work->input->rank_count)
        count = make_units(work, false, units);

    int widest = 0;
    for (size_t i = 0; i < count; i++)
        if (units[i].cpu_count > widest)
            widest = units[i].cpu_count;
    for (size_t i = 0; i < count; i++) {
        struct pool *pool = &pools[units[i].cpus->node];
        struct unit_list *list = units[i].cpu_count == widest ? &pool->full : &pool->partial;
        list->units = must_grow(list->units, list->count, sizeof *list->units);
        list->units[list->count++] = units[i];
    }
    free(units);
    return (int)count;
}

static void take_from_list(struct unit_list *list, int count, hwloc_bitmap_t share)
{
    for (; count > 0 && list->taken < list->count; count--) {
        const struct unit *unit = &list->units[list->taken++];
        for (int i = 0; i < unit->cpu_count; i++)
            hwloc_bitmap_set(share, unit->cpus[i].os_index);
    }
}

/* Takes from both lists in proportion to what is left of them. */
static void take_from_pool(struct pool *pool, int count, hwloc_bitmap_t share)
{
    int partial_left = pool->partial.count - pool->partial.taken;
    int left = partial_left + pool->full.count - pool->full.taken;
    if (left == 0)
        return;
    int partial = (count * partial_left + left / 2) / left;
    take_from_list(&pool->partial, partial, share);
    take_from_list(&pool->full, count - partial, share);
}

static struct groups group_ranks(const struct assignment *work)
{
    size_t ranks = work->input->rank_count, domains = work->domain_count;
    struct groups groups = {
        .of_rank = must_calloc(ranks, sizeof(size_t)),
        .sizes = must_calloc(ranks, sizeof(int)),
        .distances = must_calloc(ranks * domains, sizeof(int64_t)),
    };
    for (size_t rank = 0; rank < ranks; rank++) {
        const struct place_rank *placed = &work->ranks[rank];
        int64_t *own = &groups.distances[groups.count * domains];
        for (size_t domain = 0; domain < domains; domain++)
            own[domain] = assign_domain_distance(work, placed->gpus, placed->gpu_count, domain);

        size_t group = 0;
        while (memcmp(&groups.distances[group * domains], own, domains * sizeof *own) != 0)
            group++;
        if (group == groups.count)
            groups.count++;
        groups.of_rank[rank] = group;
        groups.sizes[group]++;
    }
    return groups;
}

/* A new array: the units that each group gets from each domain, laid out as its distances. */
static int *allot(const struct assignment *work, const struct pool *pools,
                  const struct groups *groups, int minimum)
{
    /* Each group is two sinks: one for its ranks' minimum, one for an extra unit each. */
    size_t domains = work->domain_count, sinks = 2 * groups->count;
    struct transport problem = transport_create(domains, sinks);
    for (size_t domain = 0; domain < domains; domain++)
        problem.supply[domain] = pools[domain].full.count + pools[domain].partial.count;
    for (size_t sink = 0; sink < sinks; sink++) {
        size_t group = sink / 2;
        bool extra = sink % 2;
        problem.room[sink] = groups->sizes[group] * (extra ? 1 : minimum);
        for (size_t domain = 0; domain < domains; domain++)
            problem.cost[domain * sinks + sink] =
                groups->distances[group * domains + domain] + (extra ? EXTRA_UNIT_COST : 0);
    }
    transport_solve(&problem);

    int *allotted = must_calloc(groups->count * domains, sizeof *allotted);
    for (size_t sink = 0; sink < sinks; sink++)
        for (size_t domain = 0; domain < domains; domain++)
            allotted[sink / 2 * domains + domain] += problem.moved[domain * sinks + sink];
    transport_clear(&problem);
    return allotted;
}

/* Whether some of `small` shares of `minimum` units and `large` of one more add up to `units`. */
static bool fills_exactly(int units, int minimum, int small, int large)
{
    for (int count = 0; count * minimum <= units; count++) {
        int of_large = units - count * minimum;
        if (of_large <= count && of_large <= large && count - of_large <= small)
            return true;
    }
    return false;
}

/* The size of a group's next share, given what it has left in each domain for `ranks` ranks. */
static int next_share_size(const int *left, size_t domains, int ranks, int minimum)
{
    int total = 0, in_first_domain = 0;
    for (size_t domain = 0; domain < domains; domain++) {
        total += left[domain];
        if (in_first_domain == 0)
            in_first_domain = left[domain];
    }
    int large = total - ranks * minimum, small = ranks - large;
    if (large == 0 || small == 0)
        return minimum + (large > 0);
    if (fills_exactly(in_first_domain - minimum - 1, minimum, small, large - 1))
        return minimum + 1;
    return minimum;
}

void assign_cpus(struct assignment *work)
{
    size_t domains = work->domain_count;
    struct pool *pools = must_calloc(domains, sizeof *pools);
    int minimum = fill_pools(work, pools) / (int)work->input->rank_count;
    struct groups groups = group_ranks(work);
    int *allotted = allot(work, pools, &groups, minimum);

    for (size_t rank = 0; rank < work->input->rank_count; rank++) {
        size_t group = groups.of_rank[rank];
        int *left = &allotted[group * domains];
        int wanted = next_share_size(left, domains, groups.sizes[group]--, minimum);
        hwloc_bitmap_zero(work->shares[rank]);
        for (size_t domain = 0; domain < domains; domain++) {
            int count = wanted < left[domain] ? wanted : left[domain];
            take_from_pool(&pools[domain], count, work->shares[rank]);
            left[domain] -= count;
            wanted -= count;
        }
    }

    for (size_t domain = 0; domain < domains; domain++) {
        free(pools[domain].full.units);
        free(pools[domain].partial.units);
    }
    free(pools);
    free(allotted);
    free(groups.of_rank);
    free(groups.sizes);
    free(groups.distances);
}
