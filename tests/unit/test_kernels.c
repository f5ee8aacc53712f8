/* test_kernels.c - the kernels' source, on the CPU: right sums pass and every error shows. */
#include "common/base/alloc.h"
#include "tests/sim/host_kernels.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define SEED 0x0123456789abcdefULL
enum { VECTORS = 1031, WORDS = VECTORS * PATTERN_VECTOR_WORDS };

struct buffer {
    _Alignas(PATTERN_VECTOR_BYTES) uint32_t words[WORDS];
};

static const struct grid grids[] = {{1, 1}, {3, 7}, {3, KERNEL_THREADS}, {9, KERNEL_THREADS}};
static const struct grid usual = {3, KERNEL_THREADS};

static struct buffer filled(uint64_t seed, uint32_t rank)
{
    struct buffer buffer;

    memset(&buffer, 0, sizeof(buffer));
    host_fill(usual, &(struct fill_args){(uintptr_t)&buffer, VECTORS, pattern_of(seed, rank, 1)});
    return buffer;
}

static void add(struct buffer *sum, struct buffer part)
{
    for (size_t i = 0; i < WORDS; i++)
        sum->words[i] += part.words[i];
}

static struct buffer sum_of(const uint32_t *ranks, size_t count)
{
    struct buffer sum = {0};

    for (size_t i = 0; i < count; i++)
        add(&sum, filled(SEED, ranks[i]));
    return sum;
}

#define SUM_OF(...) sum_of((uint32_t[]){__VA_ARGS__}, COUNT_OF(((uint32_t[]){__VA_ARGS__})))

static struct verify_result verify(struct grid grid, const struct buffer *buffer, uint32_t first,
                                   uint32_t ranks)
{
    struct verify_result result = {0, VERIFY_NONE};

    host_verify(grid, &(struct verify_args){(uintptr_t)buffer, VECTORS,
                                            pattern_of(SEED, first, ranks), (uintptr_t)&result});
    return result;
}

static uint64_t wrong_for_four_ranks(struct buffer buffer)
{
    return verify(usual, &buffer, 0, 4).mismatches;
}

static void fill_writes_the_pattern_and_no_more_on_any_grid(void **state)
{
    struct pattern pattern = pattern_of(SEED, 5, 1);

    (void)state;
    for (size_t g = 0; g < COUNT_OF(grids); g++) {
        struct buffer buffer = {0};

        host_fill(grids[g], &(struct fill_args){(uintptr_t)&buffer, VECTORS - 1, pattern});
        for (size_t i = 0; i < WORDS; i++)
            assert_int_equal(buffer.words[i],
                             i < WORDS - PATTERN_VECTOR_WORDS ? pattern_word(pattern, i) : 0);
    }
}

static void a_range_of_ranks_verifies_as_their_sum(void **state)
{
    struct buffer one = filled(SEED, 9), three = SUM_OF(7, 8, 9);

    (void)state;
    assert_int_equal(verify(usual, &one, 9, 1).mismatches, 0);
    assert_int_equal(verify(usual, &three, 7, 3).mismatches, 0);
    assert_int_equal(verify(usual, &three, 7, 3).first_bad, VERIFY_NONE);
}

static void the_sum_of_16384_ranks_is_exact_and_one_missing_shows(void **state)
{
    enum { RANKS = 16384 };
    struct buffer sum = {0};

    (void)state;
    for (uint32_t rank = 1; rank < RANKS; rank++)
        add(&sum, filled(SEED, rank));
    assert_int_equal(verify(usual, &sum, 0, RANKS).mismatches, WORDS);
    add(&sum, filled(SEED, 0));
    assert_int_equal(verify(usual, &sum, 0, RANKS).mismatches, 0);
}

static void missing_doubled_and_exchanged_ranks_show_in_every_word(void **state)
{
    (void)state;
    assert_int_equal(wrong_for_four_ranks(SUM_OF(3, 1, 0, 2)), 0);
    assert_int_equal(wrong_for_four_ranks((struct buffer){0}), WORDS);
    assert_int_equal(wrong_for_four_ranks(SUM_OF(1, 2, 3)), WORDS);
    assert_int_equal(wrong_for_four_ranks(SUM_OF(0, 1, 2, 3, 3)), WORDS);
    assert_int_equal(wrong_for_four_ranks(SUM_OF(0, 1, 1, 3)), WORDS);
    assert_int_equal(wrong_for_four_ranks(SUM_OF(1, 1, 2, 2)), WORDS);
}

static void a_stale_contribution_shows_whichever_bit_of_the_seed_differs(void **state)
{
    (void)state;
    for (int bit = 0; bit < 64; bit++) {
        struct buffer sum = SUM_OF(0, 1, 2);

        add(&sum, filled(SEED ^ (1ULL << bit), 3));
        assert_int_equal(wrong_for_four_ranks(sum), WORDS);
    }
}

static void a_misplaced_contribution_shows(void **state)
{
    static const size_t shifts[] = {1, 2, 3, 4, 128, 1024};
    const struct buffer last = filled(SEED, 3);

    (void)state;
    for (size_t s = 0; s < COUNT_OF(shifts); s++) {
        struct buffer sum = SUM_OF(0, 1, 2);

        for (size_t i = 0; i < WORDS; i++)
            sum.words[i] += last.words[(i + shifts[s]) % WORDS];
        assert_int_equal(wrong_for_four_ranks(sum), WORDS);
    }
}

static void positions_beyond_32_bits_have_other_data(void **state)
{
    struct pattern pattern = pattern_of(SEED, 0, 1);

    (void)state;
    for (int bit = 0; bit < 48; bit++)
        assert_int_not_equal(pattern_word(pattern, 0), pattern_word(pattern, 1ULL << bit));
}

static void a_flipped_bit_is_found_in_any_word_on_any_grid(void **state)
{
    struct buffer sum = SUM_OF(0, 1, 2, 3);

    (void)state;
    for (size_t g = 0; g < COUNT_OF(grids); g++)
        for (size_t i = 0; i < WORDS; i++) {
            sum.words[i] ^= 1U << (i / 4 % 32);
            struct verify_result result = verify(grids[g], &sum, 0, 4);

            sum.words[i] ^= 1U << (i / 4 % 32);
            assert_int_equal(result.mismatches, 1);
            assert_int_equal(result.first_bad, i);
        }
}

static void swapped_words_are_counted_and_the_lowest_is_named(void **state)
{
    const struct buffer right = SUM_OF(0, 1, 2, 3);
    struct buffer sum = right;

    (void)state;
    sum.words[42] = right.words[43];
    sum.words[43] = right.words[42];
    sum.words[3072] = right.words[4000];
    sum.words[4000] = right.words[3072];
    for (size_t g = 0; g < COUNT_OF(grids); g++) {
        assert_int_equal(verify(grids[g], &sum, 0, 4).mismatches, 4);
        assert_int_equal(verify(grids[g], &sum, 0, 4).first_bad, 42);
    }
}

static void reduce_among(uint32_t count, struct buffer *inputs, struct buffer *outputs)
{
    struct peer_allreduce_args args = {.vectors = VECTORS, .count = count};

    for (uint32_t i = 0; i < count; i++) {
        memset(&outputs[i], 0, sizeof(outputs[i]));
        inputs[i] = filled(SEED, i);
        args.inputs[i] = (uintptr_t)&inputs[i];
        args.outputs[i] = (uintptr_t)&outputs[i];
    }
    for (args.self = 0; args.self < count; args.self++) {
        host_peer_allreduce(grids[count % COUNT_OF(grids)], &args);

        /* It writes its own slice, and only that. */
        uint64_t done = kernel_slice_start(VECTORS, args.self + 1, count);

        assert_int_equal(verify(usual, &outputs[0], 0, count).mismatches,
                         (VECTORS - done) * PATTERN_VECTOR_WORDS);
    }
    for (uint32_t i = 0; i < count; i++)
        assert_int_equal(verify(usual, &outputs[i], 0, count).mismatches, 0);
}

static void the_peer_allreduce_is_right_for_1_to_32_gpus_also_in_place(void **state)
{
    static struct buffer inputs[KERNEL_MAX_PEERS], outputs[KERNEL_MAX_PEERS];

    (void)state;
    for (uint32_t count = 1; count <= KERNEL_MAX_PEERS; count++) {
        reduce_among(count, inputs, outputs);
        reduce_among(count, inputs, inputs);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fill_writes_the_pattern_and_no_more_on_any_grid),
        cmocka_unit_test(a_range_of_ranks_verifies_as_their_sum),
        cmocka_unit_test(the_sum_of_16384_ranks_is_exact_and_one_missing_shows),
        cmocka_unit_test(missing_doubled_and_exchanged_ranks_show_in_every_word),
        cmocka_unit_test(a_stale_contribution_shows_whichever_bit_of_the_seed_differs),
        cmocka_unit_test(a_misplaced_contribution_shows),
        cmocka_unit_test(positions_beyond_32_bits_have_other_data),
        cmocka_unit_test(a_flipped_bit_is_found_in_any_word_on_any_grid),
        cmocka_unit_test(swapped_words_are_counted_and_the_lowest_is_named),
        cmocka_unit_test(the_peer_allreduce_is_right_for_1_to_32_gpus_also_in_place),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
