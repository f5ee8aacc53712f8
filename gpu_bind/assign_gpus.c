/* assign_gpus.c - decide which GPUs each rank gets.
 *
 * The GPUs are first cut into groups of one rank's size, the tightest group first. The best groups
 * then go to the ranks in the order of the list. Where ranks keep their CPUs, the groups are
 * instead matched to them so that the total distance is least, and the fewest ranks change their
 * GPUs. */
#include "gpu_bind/assign.h"

#include "gpu_bind/transport.h"

#include <stdlib.h>
#include <string.h>

enum {
    UNKNOWN_DISTANCE = (MACHINE_FAR + 1) * (MACHINE_MAX_BRIDGES + 1),
    MEAN_SCALE = 1 << 16, /* a mean distance is kept as a whole number of these parts */
};

struct group {
    int *gpus;            /* ascending */
    int64_t spread;       /* the distances from one member to the others */
    int64_t cpu_distance; /* the distances from each member to the nearest granted CPU */
};

struct grouping {
    size_t gpu_count;
    size_t size;           /* of each group */
    int *distances;        /* gpu_count x gpu_count */
    int64_t *cpu_distance; /* by GPU */
    bool *taken;           /* by GPU */
};

static int distance_between(const struct assignment *work, size_t a, size_t b)
{
    if (work->gpus[a] && work->gpus[b])
        return machine_device_distance(work->machine, work->gpus[a], work->gpus[b]);
    return UNKNOWN_DISTANCE;
}

static int64_t distance_to_grant(const struct assignment *work, int gpu)
{
    int64_t nearest = MACHINE_FAR;
    for (size_t i = 0; i < work->cpu_count; i++) {
        if (i > 0 && work->cpus[i].node == work->cpus[i - 1].node)
            continue;
        int64_t distance = assign_domain_distance(work, &gpu, 1, work->cpus[i].node);
        if (distance < nearest)
            nearest = distance;
    }
    return nearest;
}

/* Fills `group` with `seed` and the free GPUs nearest to it. */
static void gather(struct grouping *grouping, size_t seed, struct group *group)
{
    const int *distances = &grouping->distances[seed * grouping->gpu_count];
    group->spread = group->cpu_distance = 0;
    for (size_t i = 0; i < grouping->size; i++) {
        size_t next = seed;
        for (size_t gpu = 0; i > 0 && gpu < grouping->gpu_count; gpu++)
            if (!grouping->taken[gpu] && (next == seed || distances[gpu] < distances[next]))
                next = gpu;
        grouping->taken[next] = true;
        group->gpus[i] = (int)next;
        group->spread += i > 0 ? distances[next] : 0;
        group->cpu_distance += grouping->cpu_distance[next];
    }
    for (size_t i = 0; i < grouping->size; i++)
        grouping->taken[group->gpus[i]] = false;
}

static int ascending(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

static int by_first_gpu(const void *left, const void *right)
{
    return ((const struct group *)left)->gpus[0] - ((const struct group *)right)->gpus[0];
}

static struct group take_best_group(struct grouping *grouping)
{
    struct group best = {.gpus = must_calloc(grouping->size, sizeof(int)), .spread = INT64_MAX};
    struct group trial = {.gpus = must_calloc(grouping->size, sizeof(int))};
    for (size_t seed = 0; seed < grouping->gpu_count; seed++) {
        if (grouping->taken[seed])
            continue;
        gather(grouping, seed, &trial);
        if (trial.spread < best.spread ||
            (trial.spread == best.spread && trial.cpu_distance < best.cpu_distance)) {
            struct group beaten = best;
            best = trial;
            trial = beaten;
        }
    }
    free(trial.gpus);
    for (size_t i = 0; i < grouping->size; i++)
        grouping->taken[best.gpus[i]] = true;
    qsort(best.gpus, grouping->size, sizeof *best.gpus, ascending);
    return best;
}

/* All the disjoint groups of `size` that the GPUs make, the best first. */
static struct group *make_groups(const struct assignment *work, size_t size)
{
    size_t count = work->input->gpu_count;
    struct grouping grouping = {
        .gpu_count = count,
        .size = size,
        .distances = must_calloc(count * count, sizeof(int)),
        .cpu_distance = must_calloc(count, sizeof(int64_t)),
        .taken = must_calloc(count, sizeof(bool)),
    };
    for (size_t a = 0; a < count; a++) {
        grouping.cpu_distance[a] = distance_to_grant(work, (int)a);
        for (size_t b = 0; size > 1 && b < count; b++)
            grouping.distances[a * count + b] = distance_between(work, a, b);
    }

    struct group *groups = must_calloc(count / size, sizeof *groups);
    for (size_t i = 0; i < count / size; i++)
        groups[i] = take_best_group(&grouping);
    free(grouping.distances);
    free(grouping.cpu_distance);
    free(grouping.taken);
    return groups;
}

/* The distance from a group to a rank's CPUs, averaged over those CPUs. */
static int64_t mean_distance(const struct assignment *work, const int *cpus_by_domain,
                             const struct group *group, size_t size)
{
    int64_t sum = 0, cpus = 0;
    for (size_t domain = 0; domain < work->domain_count; domain++) {
        if (cpus_by_domain[domain] > 0)
            sum += cpus_by_domain[domain] * assign_domain_distance(work, group->gpus, size, domain);
        cpus += cpus_by_domain[domain];
    }
    return cpus ? sum * MEAN_SCALE / cpus : 0;
}

/* Rewrites `choice`, the group of each owner: a rank, or the ranks that share a GPU. */
static void match_owners(const struct assignment *work, const struct group *groups, size_t size,
                         size_t *choice, size_t owner_count)
{
    size_t group_count = work->input->gpu_count / size;
    struct transport problem = transport_create(owner_count, group_count);
    for (size_t group = 0; group < group_count; group++) {
        problem.room[group] = 1;
        for (size_t owner = 0; owner < owner_count; owner++) {
            problem.supply[owner] = 1;
            problem.cost[owner * group_count + group] = group != choice[owner];
        }
    }
    /* All changes together weigh less than the smallest difference in distance. */
    int64_t weight = (int64_t)owner_count + 1;
    for (size_t rank = 0; rank < work->input->rank_count; rank++) {
        int *cpus_by_domain = assign_count_by_domain(work, rank);
        int64_t *costs = &problem.cost[rank % owner_count * group_count];
        for (size_t group = 0; group < group_count; group++)
            costs[group] += weight * mean_distance(work, cpus_by_domain, &groups[group], size);
        free(cpus_by_domain);
    }

    transport_solve(&problem);
    for (size_t owner = 0; owner < owner_count; owner++)
        for (size_t group = 0; group < group_count; group++)
            if (problem.moved[owner * group_count + group])
                choice[owner] = group;
    transport_clear(&problem);
}

/* Gives each rank what it holds, as far as the list has it. */
static void keep_gpus(struct assignment *work)
{
    for (size_t rank = 0; rank < work->input->rank_count; rank++) {
        const struct place_rank_input *held = &work->input->ranks[rank];
        struct place_rank *placed = &work->ranks[rank];
        placed->gpus = must_calloc(work->input->gpu_count, sizeof *placed->gpus);
        for (int gpu = 0; gpu < (int)work->input->gpu_count; gpu++)
            if (held->first_gpu >= 0 && gpu >= held->first_gpu &&
                gpu - held->first_gpu < held->gpu_count)
                placed->gpus[placed->gpu_count++] = gpu;
    }
}

void assign_gpus(struct assignment *work, bool near_shares)
{
    size_t rank_count = work->input->rank_count, gpu_count = work->input->gpu_count;
    if (gpu_count == 0 || rank_count == 0)
        return;
    if (work->input->fixed_gpus) {
        keep_gpus(work);
        return;
    }

    size_t owner_count = rank_count < gpu_count ? rank_count : gpu_count;
    size_t size = gpu_count / owner_count;
    struct group *groups = make_groups(work, size);
    qsort(groups, owner_count, sizeof *groups, by_first_gpu);
    size_t *choice = must_calloc(owner_count, sizeof *choice);
    for (size_t owner = 0; owner < owner_count; owner++)
        choice[owner] = owner;
    if (near_shares)
        match_owners(work, groups, size, choice, owner_count);

    for (size_t rank = 0; rank < rank_count; rank++) {
        struct place_rank *placed = &work->ranks[rank];
        placed->gpus = must_calloc(size, sizeof *placed->gpus);
        placed->gpu_count = size;
        memcpy(placed->gpus, groups[choice[rank % owner_count]].gpus, size * sizeof *placed->gpus);
    }
    for (size_t group = 0; group < gpu_count / size; group++)
        free(groups[group].gpus);
    free(groups);
    free(choice);
}
