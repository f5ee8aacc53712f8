/* cpu_bits.h - a set of CPUs by OS number, and its text: "0-3,8". */
#ifndef DDP_GPU_BIND_CPU_BITS_H
#define DDP_GPU_BIND_CPU_BITS_H

#include "common/alloc.h"

#include <stdbool.h>
#include <stdint.h>

enum { CPU_BITS_LIMIT = 8192 }; /* the most that Linux can be built for */

/* Starts zeroed. */
struct cpu_bits {
    uint64_t words[CPU_BITS_LIMIT / 64];
};

/* Numbers outside 0 to CPU_BITS_LIMIT - 1 are never members. */
void cpu_bits_add(struct cpu_bits *set, int cpu);
void cpu_bits_remove(struct cpu_bits *set, int cpu);
bool cpu_bits_has(const struct cpu_bits *set, int cpu);

void cpu_bits_merge(struct cpu_bits *set, const struct cpu_bits *other);
int cpu_bits_count(const struct cpu_bits *set);

/* The lowest member that is at least `from`, or -1. */
int cpu_bits_next(const struct cpu_bits *set, int from);

/* Replaces the set. False, leaving it empty, if `list` is NULL, empty or malformed. */
bool cpu_bits_parse(struct cpu_bits *set, const char *list);

NEVER_NULL char *cpu_bits_format(const struct cpu_bits *set);

#endif
