/* test_place_properties.c - what must hold of any placement, on seeded random machines. */
#include "common/base/text.h"
#include "gpu_bind/cpuset.h"
#include "gpu_bind/place.h"
#include "tests/unit/test_place_machine.h"

#include <limits.h>
#include <setjmp.h>
#include <stdlib.h>

#include <cmocka.h>

enum { TRIALS = 5000, MAX_RANKS = 16, MAX_GPUS = 16, FIRST_UNLISTED_CPU = 1000 };

#define HOLDS(trial, condition)                                 \
    do {                                                        \
        if (!(condition))                                       \
            fail_msg("seed %u: %s", (trial)->seed, #condition); \
    } while (0)

struct trial {
    unsigned seed;
    unsigned short random[3];
    struct machine *machine;
    char addresses[MAX_GPUS][PCI_TEXT_SIZE];
    const char *gpu_pci[MAX_GPUS];
    struct place_rank_input ranks[MAX_RANKS];
    struct place_input input;
    hwloc_bitmap_t grant;
    struct placement placement;
    hwloc_bitmap_t shares[MAX_RANKS]; /* what each rank ends up running on */
};

static int below(struct trial *trial, size_t limit)
{
    return limit ? (int)(nrand48(trial->random) % (long)limit) : 0;
}

static void draw_machine(struct trial *trial)
{
    int per_package = 1 << below(trial, 3), nodes = per_package * (1 + below(trial, 3));
    struct text cores = {0}, gpus = {0}, unusable = {0};
    for (int node = 0; node < nodes; node++)
        text_printf(&cores, "%d ", below(trial, 9) + (node == 0));
    for (int gpu = 0; gpu < MAX_GPUS; gpu++) {
        int node = below(trial, nodes), first = node - node % per_package;
        if (below(trial, 8) == 0)
            text_printf(&gpus, "%d-%d ", first, first + per_package - 1);
        else
            text_printf(&gpus, "%d%c ", node, 'a' + below(trial, 2));
    }
    text_printf(&unusable, "%d", below(trial, 2 * nodes));
    trial->machine = machine_generate(&(struct machine_shape){
        .cores = cores.data,
        .threads = 1 << below(trial, 3),
        .nodes_per_package = per_package,
        .gpus = gpus.data,
        .unusable = unusable.data,
    });
    /* Firmware tables need not be symmetric, nor obey the triangle inequality. */
    if (below(trial, 3) == 0)
        for (int i = 0; i < nodes * nodes; i++)
            trial->machine->distances[i] = i / nodes == i % nodes ? 0 : 20 + below(trial, 100);
    free(cores.data);
    free(gpus.data);
    free(unusable.data);
}

static void draw_step(struct trial *trial)
{
    struct place_input *input = &trial->input;
    *input = (struct place_input){.ranks = trial->ranks, .gpu_pci = trial->gpu_pci};
    input->rank_count = 1 + below(trial, MAX_RANKS);
    input->gpu_count = below(trial, 2) ? input->rank_count : (size_t)below(trial, MAX_GPUS + 1);
    input->fixed_cpus = below(trial, 4) == 0;
    input->fixed_gpus = below(trial, 4) == 0 && input->gpu_count > 0;
    for (size_t gpu = 0; gpu < input->gpu_count; gpu++) {
        if (below(trial, 12) > 0)
            generated_gpu_address(below(trial, MAX_GPUS), trial->addresses[gpu]);
        trial->gpu_pci[gpu] = trial->addresses[gpu];
    }

    trial->grant = cpuset_create(NULL);
    for (size_t rank = 0; rank < input->rank_count; rank++) {
        trial->shares[rank] = cpuset_create(NULL);
        size_t first = below(trial, trial->machine->cpu_count);
        size_t count = 1 + below(trial, trial->machine->cpu_count - first);
        for (size_t i = first; i < first + count; i += 1 + (below(trial, 4) == 0))
            hwloc_bitmap_set(trial->shares[rank], trial->machine->cpus[i].os_index);
        if (below(trial, 40) == 0)
            hwloc_bitmap_set(trial->shares[rank], FIRST_UNLISTED_CPU + below(trial, 4));
        hwloc_bitmap_or(trial->grant, trial->grant, trial->shares[rank]);
        trial->ranks[rank].cpus = cpuset_format(trial->shares[rank]);
        trial->ranks[rank].first_gpu = below(trial, input->gpu_count);
        trial->ranks[rank].gpu_count = 1;
    }
}

static struct machine_cpu describe(const struct trial *trial, int cpu)
{
    for (size_t i = 0; i < trial->machine->cpu_count; i++)
        if (trial->machine->cpus[i].os_index == cpu)
            return trial->machine->cpus[i];
    return (struct machine_cpu){cpu, cpu, (int)trial->machine->node_count, true};
}

static int count_cores(const struct trial *trial, hwloc_const_bitmap_t cpus)
{
    hwloc_bitmap_t cores = cpuset_create(NULL);
    for (int cpu = hwloc_bitmap_first(cpus); cpu >= 0; cpu = hwloc_bitmap_next(cpus, cpu))
        hwloc_bitmap_set(cores, describe(trial, cpu).core);
    int count = hwloc_bitmap_weight(cores);
    hwloc_bitmap_free(cores);
    return count;
}

static bool cpus_are_divided(const struct trial *trial)
{
    return !trial->input.fixed_cpus &&
           hwloc_bitmap_weight(trial->grant) >= (int)trial->input.rank_count;
}

static bool cores_are_divided(const struct trial *trial)
{
    return cpus_are_divided(trial) &&
           count_cores(trial, trial->grant) >= (int)trial->input.rank_count;
}

static void for_each_trial(void (*check)(const struct trial *))
{
    for (unsigned seed = 0; seed < TRIALS; seed++) {
        struct trial trial = {.seed = seed, .random = {0x330e, seed, seed * 31}};
        draw_machine(&trial);
        draw_step(&trial);
        trial.placement = place_ranks(trial.machine, &trial.input);
        HOLDS(&trial, trial.placement.rank_count == trial.input.rank_count);
        for (size_t rank = 0; rank < trial.input.rank_count; rank++) {
            const char *cpus = trial.placement.ranks[rank].cpus;
            HOLDS(&trial, (cpus != NULL) == cpus_are_divided(&trial));
            HOLDS(&trial, !cpus || hwloc_bitmap_list_sscanf(trial.shares[rank], cpus) == 0);
        }
        check(&trial);
        for (size_t rank = 0; rank < trial.input.rank_count; rank++) {
            free((char *)trial.ranks[rank].cpus);
            hwloc_bitmap_free(trial.shares[rank]);
        }
        hwloc_bitmap_free(trial.grant);
        placement_clear(&trial.placement);
        machine_destroy(trial.machine);
    }
}

static void check_shares(const struct trial *trial)
{
    if (!cpus_are_divided(trial))
        return;
    bool whole_cores = cores_are_divided(trial);
    hwloc_bitmap_t all = cpuset_create(NULL);
    int cpu_total = 0, core_total = 0, smallest = INT_MAX, largest = 0;
    for (size_t rank = 0; rank < trial->input.rank_count; rank++) {
        int cores = count_cores(trial, trial->shares[rank]);
        HOLDS(trial, trial->placement.ranks[rank].cores == cores);
        hwloc_bitmap_or(all, all, trial->shares[rank]);
        cpu_total += hwloc_bitmap_weight(trial->shares[rank]);
        core_total += cores;
        int size = whole_cores ? cores : hwloc_bitmap_weight(trial->shares[rank]);
        smallest = size < smallest ? size : smallest;
        largest = size > largest ? size : largest;
    }
    HOLDS(trial, hwloc_bitmap_isequal(all, trial->grant));
    hwloc_bitmap_free(all);
    HOLDS(trial, cpu_total == hwloc_bitmap_weight(trial->grant));
    HOLDS(trial, !whole_cores || core_total == count_cores(trial, trial->grant));
    HOLDS(trial, smallest >= 1 && largest - smallest <= 1);
}

static void check_gpus(const struct trial *trial)
{
    size_t ranks = trial->input.rank_count, gpus = trial->input.gpu_count;
    bool taken[MAX_GPUS] = {0};
    for (size_t rank = 0; rank < ranks; rank++) {
        const struct place_rank *placed = &trial->placement.ranks[rank];
        if (trial->input.fixed_gpus) {
            HOLDS(trial, placed->gpu_count == 1 && placed->gpus[0] == trial->ranks[rank].first_gpu);
            continue;
        }
        HOLDS(trial, placed->gpu_count == (gpus >= ranks ? gpus / ranks : gpus > 0));
        if (gpus > 0 && rank >= gpus) {
            HOLDS(trial, placed->gpus[0] == trial->placement.ranks[rank - gpus].gpus[0]);
            continue;
        }
        for (size_t i = 0; i < placed->gpu_count; i++) {
            HOLDS(trial, placed->gpus[i] >= 0 && placed->gpus[i] < (int)gpus);
            HOLDS(trial, !taken[placed->gpus[i]]);
            taken[placed->gpus[i]] = true;
        }
        if (gpus == ranks && cpus_are_divided(trial))
            HOLDS(trial, placed->gpus[0] == (int)rank);
    }
}

/* From one rank's GPUs to another's share, averaged over what was divided: cores, or else CPUs. */
static double distance(const struct trial *trial, size_t rank, size_t holder, bool by_core)
{
    const struct place_rank *placed = &trial->placement.ranks[rank];
    hwloc_const_bitmap_t share = trial->shares[holder];
    hwloc_bitmap_t seen = cpuset_create(NULL);
    double sum = 0;
    for (int cpu = hwloc_bitmap_first(share); cpu >= 0; cpu = hwloc_bitmap_next(share, cpu)) {
        struct machine_cpu where = describe(trial, cpu);
        int unit = by_core ? where.core : cpu;
        for (size_t i = 0; i < placed->gpu_count && !hwloc_bitmap_isset(seen, unit); i++) {
            const struct machine_device *gpu =
                machine_find_device(trial->machine, trial->gpu_pci[placed->gpus[i]]);
            sum += gpu ? machine_node_distance(trial->machine, gpu, where.node) : 0;
        }
        hwloc_bitmap_set(seen, unit);
    }
    int units = hwloc_bitmap_weight(seen);
    hwloc_bitmap_free(seen);
    return sum / units;
}

static void check_swaps(const struct trial *trial)
{
    const struct place_input *input = &trial->input;
    bool each_has_own_gpus = !input->fixed_gpus && input->gpu_count >= input->rank_count;
    if (!cpus_are_divided(trial) && !each_has_own_gpus)
        return;
    bool by_core = cores_are_divided(trial);
    for (size_t a = 0; a < input->rank_count; a++) {
        double own = distance(trial, a, a, by_core);
        for (size_t b = 0; b < a; b++)
            HOLDS(trial, distance(trial, a, b, by_core) >= own ||
                             distance(trial, b, a, by_core) >= distance(trial, b, b, by_core));
    }
}

static void check_memory(const struct trial *trial)
{
    for (size_t rank = 0; rank < trial->input.rank_count; rank++) {
        hwloc_const_bitmap_t share = trial->shares[rank];
        int *counts = must_calloc(trial->machine->node_count + 1, sizeof *counts);
        for (int cpu = hwloc_bitmap_first(share); cpu >= 0; cpu = hwloc_bitmap_next(share, cpu))
            counts[describe(trial, cpu).node]++;
        int chosen = trial->placement.ranks[rank].numa_node;
        HOLDS(trial, chosen == -1 || trial->machine->nodes[chosen].usable);
        for (int node = 0; node < (int)trial->machine->node_count; node++) {
            HOLDS(trial, chosen == -1 || counts[node] <= counts[chosen]);
            if (2 * counts[node] > hwloc_bitmap_weight(share) && trial->machine->nodes[node].usable)
                HOLDS(trial, chosen == node);
        }
        free(counts);
    }
}

static void shares_divide_the_grant_evenly(void **state)
{
    (void)state;
    for_each_trial(check_shares);
}

static void each_rank_has_its_own_granted_gpus(void **state)
{
    (void)state;
    for_each_trial(check_gpus);
}

static void no_swap_of_shares_brings_both_ranks_nearer(void **state)
{
    (void)state;
    for_each_trial(check_swaps);
}

static void the_memory_node_is_usable_and_holds_most_of_the_share(void **state)
{
    (void)state;
    for_each_trial(check_memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shares_divide_the_grant_evenly),
        cmocka_unit_test(each_rank_has_its_own_granted_gpus),
        cmocka_unit_test(no_swap_of_shares_brings_both_ranks_nearer),
        cmocka_unit_test(the_memory_node_is_usable_and_holds_most_of_the_share),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
