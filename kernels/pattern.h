/* pattern.h - test data whose sum over any range of ranks costs no more than one rank's data.
 *
 * A rank's word at a position is  scale(position) * weight(rank) + offset(position),  modulo 2^32,
 * where all three are hashes keyed by the seed. The sum over ranks has the same form, with the sum
 * of their weights and their count, so one formula both fills and verifies.
 *
 * Scales are odd and no two ranks have the same weight, so one rank's data in place of another's
 * changes every word. The weights are hashed so that errors do not cancel as 0 + 3 and 1 + 2 would.
 * A missing, doubled, stale or misplaced contribution leaves a word right only by chance.
 *
 * Plain C that nvcc also compiles for the device. */
#pragma once

#include <stdint.h>

#ifdef __CUDACC__
#define PATTERN_FUNCTION static inline __host__ __device__
#else
#define PATTERN_FUNCTION static inline
#endif

/* Data comes in vectors of four words, the unit of a 16-byte access. */
enum { PATTERN_VECTOR_WORDS = 4, PATTERN_VECTOR_BYTES = 16 };

struct pattern {
    uint32_t scale_key;
    uint32_t offset_key;
    uint32_t weight; /* summed over the ranks */
    uint32_t ranks;
};

/* A bijection in which every input bit affects every output bit: MurmurHash3's finaliser. */
PATTERN_FUNCTION uint32_t pattern_mix(uint32_t x)
{
    x = (x ^ (x >> 16)) * 0x85ebca6bU;
    x = (x ^ (x >> 13)) * 0xc2b2ae35U;
    return x ^ (x >> 16);
}

/* The sum of the data of `ranks` ranks from `first_rank` on; with `ranks` 1, that rank's own data.
 * Takes time in proportion to `ranks`, once, on the host. */
static inline struct pattern pattern_of(uint64_t seed, uint32_t first_rank, uint32_t ranks)
{
    uint32_t low = pattern_mix((uint32_t)seed + 0x9e3779b9U);
    uint32_t high = pattern_mix((uint32_t)(seed >> 32) ^ low);
    struct pattern pattern = {high, pattern_mix(low + high), 0, ranks};
    uint32_t weight_key = pattern_mix(pattern.offset_key ^ low);

    for (uint32_t i = 0; i < ranks; i++)
        pattern.weight += pattern_mix((first_rank + i) ^ weight_key);
    return pattern;
}

/* Word `lane` (0 to 3) of a vector. The lanes share their hashes, which keeps the kernels'
 * arithmetic well below the time of their memory accesses. */
PATTERN_FUNCTION uint32_t pattern_lane(struct pattern pattern, uint64_t vector, uint32_t lane)
{
    uint32_t position = (uint32_t)vector + (uint32_t)(vector >> 32) * 0x9e3779b9U;
    uint32_t hash = pattern_mix(position ^ pattern.scale_key);
    uint32_t offsets = pattern_mix(hash + pattern.offset_key);
    uint32_t scale = (hash | 1U) * (1U + lane * 0x3c6ef372U);
    uint32_t offset = (offsets << (8 * lane)) | (offsets >> ((32 - 8 * lane) & 31));

    return scale * pattern.weight + offset * pattern.ranks;
}

/* The word at `index`, counted in words from the start of the buffer. */
PATTERN_FUNCTION uint32_t pattern_word(struct pattern pattern, uint64_t index)
{
    return pattern_lane(pattern, index / PATTERN_VECTOR_WORDS,
                        (uint32_t)(index % PATTERN_VECTOR_WORDS));
}
