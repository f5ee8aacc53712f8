/* addends.h - the numbers that the host all-reduce adds up, and the loops over them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Every `count` below is a multiple of this. */
enum { ADDENDS_LANES = 8 };

/* One node's numbers, or the sum of several nodes'. */
struct addends {
    uint32_t seed, nodes, weight;
};

struct addends addends_of_node(uint32_t seed, uint32_t node);
struct addends addends_of_all(uint32_t seed, uint32_t node_count);

/* Writes the numbers at positions `first` to `first + count - 1`. */
void addends_fill(const struct addends *addends, uint32_t first, uint32_t *words, size_t count);

/* How many of `words` differ from what addends_fill() would write. */
size_t addends_count_wrong(const struct addends *addends, uint32_t first, const uint32_t *words,
                           size_t count);

void addends_add(uint32_t *sums, const uint32_t *words, size_t count);
