/* deal_cpus.c - divide the granted CPUs among the ranks.
 *
 * What is dealt is a unit: a core's granted threads, or one thread if ranks outnumber cores. Every
 * rank gets the same number of units, or one more. Ranks that are equally far from every zone form
 * a party. How many units each party gets from each zone is a transportation problem, solved for
 * the least total distance; so no exchange of units, or of shares, can help one rank for free. A
 * party's units are then cut into shares, along the zones' borders where the sizes allow. */
#include "gpu_bind/deal.h"

#include "gpu_bind/transport.h"

#include <stdlib.h>
#include <string.h>

/* Above any sum of distances, so that no rank gets one more until all have their minimum. */
#define EXTRA_UNIT_COST (INT64_C(1) << 40)

struct unit {
    const struct machine_cpu *cpus;
    int cpu_count;
};

/* A zone's units in two piles, since a core that is only partly granted is worth less. */
struct pile {
    struct unit *units;
    int count;
    int dealt;
};

struct stock {
    struct pile full;
    struct pile partial;
};

struct parties {
    size_t count;
    size_t *of_rank;
    int *sizes;
    int64_t *distances; /* at [party * zone_count + zone] */
};

static size_t make_units(const struct deal *deal, bool whole_cores, struct unit *units)
{
    size_t count = 0;
    for (size_t i = 0; i < deal->cpu_count; i++) {
        const struct machine_cpu *cpu = &deal->cpus[i];
        if (whole_cores && i > 0 && cpu->core == cpu[-1].core)
            units[count - 1].cpu_count++;
        else
            units[count++] = (struct unit){.cpus = cpu, .cpu_count = 1};
    }
    return count;
}

/* Fills the stock of each zone, and returns the number of units. */
static int stock_up(const struct deal *deal, struct stock *stocks)
{
    struct unit *units = must_calloc(deal->cpu_count, sizeof *units);
    size_t count = make_units(deal, true, units);
    if (count < deal->input->rank_count)
        count = make_units(deal, false, units);

    int widest = 0;
    for (size_t i = 0; i < count; i++)
        if (units[i].cpu_count > widest)
            widest = units[i].cpu_count;
    for (size_t i = 0; i < count; i++) {
        struct stock *stock = &stocks[units[i].cpus->node];
        struct pile *pile = units[i].cpu_count == widest ? &stock->full : &stock->partial;
        pile->units = must_grow(pile->units, pile->count, sizeof *pile->units);
        pile->units[pile->count++] = units[i];
    }
    free(units);
    return (int)count;
}

static void take_from_pile(struct pile *pile, int count, struct cpu_bits *share)
{
    for (; count > 0 && pile->dealt < pile->count; count--) {
        const struct unit *unit = &pile->units[pile->dealt++];
        for (int i = 0; i < unit->cpu_count; i++)
            cpu_bits_add(share, unit->cpus[i].os_index);
    }
}

/* Takes from both piles in proportion to what is left of them. */
static void take_from_stock(struct stock *stock, int count, struct cpu_bits *share)
{
    int partial_left = stock->partial.count - stock->partial.dealt;
    int left = partial_left + stock->full.count - stock->full.dealt;
    if (left == 0)
        return;
    int partial = (count * partial_left + left / 2) / left;
    take_from_pile(&stock->partial, partial, share);
    take_from_pile(&stock->full, count - partial, share);
}

static struct parties form_parties(const struct deal *deal)
{
    size_t ranks = deal->input->rank_count, zones = deal->zone_count;
    struct parties parties = {
        .of_rank = must_calloc(ranks, sizeof(size_t)),
        .sizes = must_calloc(ranks, sizeof(int)),
        .distances = must_calloc(ranks * zones, sizeof(int64_t)),
    };
    for (size_t rank = 0; rank < ranks; rank++) {
        const struct place_rank *placed = &deal->ranks[rank];
        int64_t *own = &parties.distances[parties.count * zones];
        for (size_t zone = 0; zone < zones; zone++)
            own[zone] = deal_zone_distance(deal, placed->gpus, placed->gpu_count, zone);

        size_t party = 0;
        while (memcmp(&parties.distances[party * zones], own, zones * sizeof *own) != 0)
            party++;
        if (party == parties.count)
            parties.count++;
        parties.of_rank[rank] = party;
        parties.sizes[party]++;
    }
    return parties;
}

/* A new array: the units that each party gets from each zone, laid out as its distances. */
static int *allot(const struct deal *deal, const struct stock *stocks,
                  const struct parties *parties, int minimum)
{
    /* Each party is two sinks: one for its ranks' minimum, one for an extra unit each. */
    size_t zones = deal->zone_count, sinks = 2 * parties->count;
    struct transport problem = transport_create(zones, sinks);
    for (size_t zone = 0; zone < zones; zone++)
        problem.supply[zone] = stocks[zone].full.count + stocks[zone].partial.count;
    for (size_t sink = 0; sink < sinks; sink++) {
        size_t party = sink / 2;
        bool extra = sink % 2;
        problem.room[sink] = parties->sizes[party] * (extra ? 1 : minimum);
        for (size_t zone = 0; zone < zones; zone++)
            problem.cost[zone * sinks + sink] =
                parties->distances[party * zones + zone] + (extra ? EXTRA_UNIT_COST : 0);
    }
    transport_solve(&problem);

    int *allotted = must_calloc(parties->count * zones, sizeof *allotted);
    for (size_t sink = 0; sink < sinks; sink++)
        for (size_t zone = 0; zone < zones; zone++)
            allotted[sink / 2 * zones + zone] += problem.moved[zone * sinks + sink];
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

/* The size of a party's next share, given what it has left in each zone for `ranks` ranks. */
static int next_share_size(const int *left, size_t zones, int ranks, int minimum)
{
    int total = 0, in_first_zone = 0;
    for (size_t zone = 0; zone < zones; zone++) {
        total += left[zone];
        if (in_first_zone == 0)
            in_first_zone = left[zone];
    }
    int large = total - ranks * minimum, small = ranks - large;
    if (large == 0 || small == 0)
        return minimum + (large > 0);
    if (fills_exactly(in_first_zone - minimum - 1, minimum, small, large - 1))
        return minimum + 1;
    return minimum;
}

void deal_cpus(struct deal *deal)
{
    size_t zones = deal->zone_count;
    struct stock *stocks = must_calloc(zones, sizeof *stocks);
    int minimum = stock_up(deal, stocks) / (int)deal->input->rank_count;
    struct parties parties = form_parties(deal);
    int *allotted = allot(deal, stocks, &parties, minimum);

    for (size_t rank = 0; rank < deal->input->rank_count; rank++) {
        size_t party = parties.of_rank[rank];
        int *left = &allotted[party * zones];
        int wanted = next_share_size(left, zones, parties.sizes[party]--, minimum);
        deal->shares[rank] = (struct cpu_bits){0};
        for (size_t zone = 0; zone < zones; zone++) {
            int count = wanted < left[zone] ? wanted : left[zone];
            take_from_stock(&stocks[zone], count, &deal->shares[rank]);
            left[zone] -= count;
            wanted -= count;
        }
    }

    for (size_t zone = 0; zone < zones; zone++) {
        free(stocks[zone].full.units);
        free(stocks[zone].partial.units);
    }
    free(stocks);
    free(allotted);
    free(parties.of_rank);
    free(parties.sizes);
    free(parties.distances);
}
