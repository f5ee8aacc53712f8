/* deal_gpus.c - decide which GPUs each rank gets.
 *
 * The GPUs are first cut into groups of one rank's size, the tightest group first. The best groups
 * then go to the ranks in the order of the list. Where ranks keep their CPUs, the groups are
 * instead matched to them so that the total distance is least, and the fewest ranks change their
 * GPUs. */
#include "gpu_bind/deal.h"

#include "gpu_bind/transport.h"

#include <stdlib.h>
#include <string.h>

enum {
    UNKNOWN_GAP = (MACHINE_FAR + 1) * (MACHINE_MAX_BRIDGES + 1),
    MEAN_SCALE = 1 << 16, /* a mean distance is kept as a whole number of these parts */
};

struct group {
    int *gpus;          /* ascending */
    int64_t spread;     /* the distances from one member to the others */
    int64_t remoteness; /* the distances from each member to the nearest granted CPU */
};

struct grouping {
    size_t gpu_count;
    size_t size;     /* of each group */
    int *gaps;       /* gpu_count x gpu_count */
    int64_t *remote; /* by GPU */
    bool *taken;     /* by GPU */
};

static int gap_between(const struct deal *deal, size_t a, size_t b)
{
    if (deal->gpus[a] && deal->gpus[b])
        return machine_device_distance(deal->machine, deal->gpus[a], deal->gpus[b]);
    return UNKNOWN_GAP;
}

static int64_t distance_to_grant(const struct deal *deal, int gpu)
{
    int64_t nearest = MACHINE_FAR;
    for (size_t i = 0; i < deal->cpu_count; i++) {
        if (i > 0 && deal->cpus[i].node == deal->cpus[i - 1].node)
            continue;
        int64_t distance = deal_zone_distance(deal, &gpu, 1, deal->cpus[i].node);
        if (distance < nearest)
            nearest = distance;
    }
    return nearest;
}

/* Fills `group` with `seed` and the free GPUs nearest to it. */
static void gather(struct grouping *grouping, size_t seed, struct group *group)
{
    const int *gaps = &grouping->gaps[seed * grouping->gpu_count];
    group->spread = group->remoteness = 0;
    for (size_t i = 0; i < grouping->size; i++) {
        size_t next = seed;
        for (size_t gpu = 0; i > 0 && gpu < grouping->gpu_count; gpu++)
            if (!grouping->taken[gpu] && (next == seed || gaps[gpu] < gaps[next]))
                next = gpu;
        grouping->taken[next] = true;
        group->gpus[i] = (int)next;
        group->spread += i > 0 ? gaps[next] : 0;
        group->remoteness += grouping->remote[next];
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
            (trial.spread == best.spread && trial.remoteness < best.remoteness)) {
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
static struct group *make_groups(const struct deal *deal, size_t size)
{
    size_t count = deal->input->gpu_count;
    struct grouping grouping = {
        .gpu_count = count,
        .size = size,
        .gaps = must_calloc(count * count, sizeof(int)),
        .remote = must_calloc(count, sizeof(int64_t)),
        .taken = must_calloc(count, sizeof(bool)),
    };
    for (size_t a = 0; a < count; a++) {
        grouping.remote[a] = distance_to_grant(deal, (int)a);
        for (size_t b = 0; size > 1 && b < count; b++)
            grouping.gaps[a * count + b] = gap_between(deal, a, b);
    }

    struct group *groups = must_calloc(count / size, sizeof *groups);
    for (size_t i = 0; i < count / size; i++)
        groups[i] = take_best_group(&grouping);
    free(grouping.gaps);
    free(grouping.remote);
    free(grouping.taken);
    return groups;
}

/* The distance from a group to a rank's CPUs, averaged over those CPUs. */
static int64_t mean_distance(const struct deal *deal, const int *cpus_by_zone,
                             const struct group *group, size_t size)
{
    int64_t sum = 0, cpus = 0;
    for (size_t zone = 0; zone < deal->zone_count; zone++) {
        if (cpus_by_zone[zone] > 0)
            sum += cpus_by_zone[zone] * deal_zone_distance(deal, group->gpus, size, zone);
        cpus += cpus_by_zone[zone];
    }
    return cpus ? sum * MEAN_SCALE / cpus : 0;
}

/* Rewrites `choice`, the group of each team. A team is the ranks that share their GPUs. */
static void match_teams(const struct deal *deal, const struct group *groups, size_t size,
                        size_t *choice, size_t team_count)
{
    size_t group_count = deal->input->gpu_count / size;
    struct transport problem = transport_create(team_count, group_count);
    for (size_t group = 0; group < group_count; group++) {
        problem.room[group] = 1;
        for (size_t team = 0; team < team_count; team++) {
            problem.supply[team] = 1;
            problem.cost[team * group_count + group] = group != choice[team];
        }
    }
    /* All changes together weigh less than the smallest difference in distance. */
    int64_t weight = (int64_t)team_count + 1;
    for (size_t rank = 0; rank < deal->input->rank_count; rank++) {
        int *cpus_by_zone = deal_cpus_by_zone(deal, rank);
        int64_t *costs = &problem.cost[rank % team_count * group_count];
        for (size_t group = 0; group < group_count; group++)
            costs[group] += weight * mean_distance(deal, cpus_by_zone, &groups[group], size);
        free(cpus_by_zone);
    }

    transport_solve(&problem);
    for (size_t team = 0; team < team_count; team++)
        for (size_t group = 0; group < group_count; group++)
            if (problem.moved[team * group_count + group])
                choice[team] = group;
    transport_clear(&problem);
}

/* Gives each rank what it holds, as far as the list has it. */
static void keep_gpus(struct deal *deal)
{
    for (size_t rank = 0; rank < deal->input->rank_count; rank++) {
        const struct place_rank_input *held = &deal->input->ranks[rank];
        struct place_rank *placed = &deal->ranks[rank];
        placed->gpus = must_calloc(deal->input->gpu_count, sizeof *placed->gpus);
        for (int gpu = 0; gpu < (int)deal->input->gpu_count; gpu++)
            if (held->first_gpu >= 0 && gpu >= held->first_gpu &&
                gpu - held->first_gpu < held->gpu_count)
                placed->gpus[placed->gpu_count++] = gpu;
    }
}

void deal_gpus(struct deal *deal, bool suit_shares)
{
    size_t rank_count = deal->input->rank_count, gpu_count = deal->input->gpu_count;
    if (gpu_count == 0 || rank_count == 0)
        return;
    if (deal->input->fixed_gpus) {
        keep_gpus(deal);
        return;
    }

    size_t team_count = rank_count < gpu_count ? rank_count : gpu_count;
    size_t size = gpu_count / team_count;
    struct group *groups = make_groups(deal, size);
    qsort(groups, team_count, sizeof *groups, by_first_gpu);
    size_t *choice = must_calloc(team_count, sizeof *choice);
    for (size_t team = 0; team < team_count; team++)
        choice[team] = team;
    if (suit_shares)
        match_teams(deal, groups, size, choice, team_count);

    for (size_t rank = 0; rank < rank_count; rank++) {
        struct place_rank *placed = &deal->ranks[rank];
        placed->gpus = must_calloc(size, sizeof *placed->gpus);
        placed->gpu_count = size;
        memcpy(placed->gpus, groups[choice[rank % team_count]].gpus, size * sizeof *placed->gpus);
    }
    for (size_t group = 0; group < gpu_count / size; group++)
        free(groups[group].gpus);
    free(groups);
    free(choice);
}
