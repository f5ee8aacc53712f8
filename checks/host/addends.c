/* addends.c - the numbers that the host all-reduce adds up, and the loops over them.
 *
 * Node k holds a(i) + w(k) * b(i) at position i, modulo 2^32. a, b and w are seeded hashes, b is
 * odd and no two nodes share a w. The sum over n nodes is exact and has the same form,
 * n * a(i) + (the sum of w) * b(i), so verifying costs the same for any n. A contribution that is
 * missing, doubled, from another run or at another position changes it. */
#include "checks/host/addends.h"

/* The words need no more than their own alignment. */
typedef uint32_t lanes __attribute__((vector_size(4 * ADDENDS_LANES), aligned(4), may_alias));

/* Elsewhere the compiler uses the architecture's baseline vectors, such as NEON. gcc 8 crashes on
 * the clones. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && __GNUC__ > 8
#define WIDEST_VECTORS __attribute__((target_clones("avx2", "default")))
#else
#define WIDEST_VECTORS
#endif

#define SPREAD 0x9e3779b1U
#define SCRAMBLE 0x85ebca6bU

static const lanes LANE_NUMBERS = {0, 1, 2, 3, 4, 5, 6, 7};

struct addends addends_of_node(uint32_t seed, uint32_t node)
{
    /* Each step is reversible, which keeps the weights distinct. */
    uint32_t weight = (node + 1) * SPREAD ^ seed;
    weight = (weight ^ weight >> 16) * SCRAMBLE;
    return (struct addends){.seed = seed, .nodes = 1, .weight = weight ^ weight >> 13};
}

struct addends addends_of_all(uint32_t seed, uint32_t node_count)
{
    struct addends sum = {.seed = seed, .nodes = node_count};
    for (uint32_t node = 0; node < node_count; node++)
        sum.weight += addends_of_node(seed, node).weight;
    return sum;
}

/* Vectors travel by pointer, as passing them by value depends on the instruction set. */
static inline __attribute__((always_inline)) void next_values(struct addends addends,
                                                              lanes *counter, lanes *values)
{
    lanes a = (*counter ^ *counter >> 15) * SCRAMBLE;
    lanes b = (a ^ a >> 13) | 1;
    *values = a * addends.nodes + b * addends.weight;
    *counter += ADDENDS_LANES * SPREAD;
}

WIDEST_VECTORS void addends_fill(const struct addends *addends, uint32_t first, uint32_t *words,
                                 size_t count)
{
    struct addends own = *addends;
    lanes counter = (LANE_NUMBERS + first) * SPREAD + own.seed;
    for (size_t i = 0; i < count; i += ADDENDS_LANES)
        next_values(own, &counter, (lanes *)&words[i]);
}

WIDEST_VECTORS size_t addends_count_wrong(const struct addends *addends, uint32_t first,
                                          const uint32_t *words, size_t count)
{
    struct addends own = *addends;
    lanes counter = (LANE_NUMBERS + first) * SPREAD + own.seed, expected, wrong = {0};
    for (size_t i = 0; i < count; i += ADDENDS_LANES) {
        next_values(own, &counter, &expected);
        wrong -= (lanes)(*(const lanes *)&words[i] != expected); /* true is all ones */
    }
    size_t total = 0;
    for (int lane = 0; lane < ADDENDS_LANES; lane++)
        total += wrong[lane];
    return total;
}

WIDEST_VECTORS void addends_add(uint32_t *sums, const uint32_t *words, size_t count)
{
    for (size_t i = 0; i < count; i += ADDENDS_LANES)
        *(lanes *)&sums[i] += *(const lanes *)&words[i];
}
