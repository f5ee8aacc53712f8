/* test_hostnet_data.c - the bytes of the host network check: greetings, streams and sums. */
#include "checks/host/addends.h"
#include "checks/host/greeting.h"
#include "checks/host/pattern.h"
#include "common/base/alloc.h"

#include <setjmp.h>
#include <string.h>

#include <cmocka.h>

enum { WORDS = 64, SEED = 7, NODES = 5 };

static const unsigned char KEY[HOSTNET_KEY_BYTES] = {1, 2, 3};

static void a_greeting_is_valid_only_whole_and_unchanged(void **state)
{
    (void)state;
    struct greeting sent = {PURPOSE_STREAM, 2047, 3, 0x7fffffff, 12}, heard;
    unsigned char bytes[GREETING_BYTES];
    greeting_write(KEY, &sent, bytes);
    assert_int_equal(greeting_parse(KEY, bytes, sizeof(bytes), &heard), GREETING_VALID);
    assert_memory_equal(&heard, &sent, sizeof(sent));

    for (size_t length = 0; length < sizeof(bytes); length++)
        assert_int_equal(greeting_parse(KEY, bytes, length, &heard), GREETING_INCOMPLETE);
    for (size_t bit = 0; bit < 8 * sizeof(bytes); bit++) {
        bytes[bit / 8] ^= 1 << bit % 8;
        assert_int_equal(greeting_parse(KEY, bytes, sizeof(bytes), &heard), GREETING_REFUSED);
        bytes[bit / 8] ^= 1 << bit % 8;
    }
    sent.from = GREETING_MAX_NODES;
    greeting_write(KEY, &sent, bytes);
    assert_int_equal(greeting_parse(KEY, bytes, sizeof(bytes), &heard), GREETING_REFUSED);
}

static void the_stream_matches_only_in_its_place(void **state)
{
    (void)state;
    static struct pattern pattern;
    static unsigned char stream[3 * PATTERN_PERIOD];
    pattern_init(&pattern, KEY);
    for (size_t i = 0; i < sizeof(stream); i++)
        stream[i] = pattern.bytes[(i + 100) % PATTERN_PERIOD];
    assert_true(pattern_matches(&pattern, 100, stream, sizeof(stream)));
    assert_false(pattern_matches(&pattern, 100 + 4096, stream, sizeof(stream)));
    stream[sizeof(stream) - 1] ^= 1;
    assert_false(pattern_matches(&pattern, 100, stream, sizeof(stream)));
}

static void add_node(uint32_t *sums, uint32_t seed, uint32_t node, uint32_t first)
{
    uint32_t words[WORDS];
    struct addends own = addends_of_node(seed, node);
    addends_fill(&own, first, words, WORDS);
    addends_add(sums, words, WORDS);
}

static void sums_are_exact_and_each_flipped_bit_shows(void **state)
{
    (void)state;
    uint32_t sums[WORDS] = {0};
    for (uint32_t node = 0; node < 2048; node++)
        add_node(sums, SEED, node, 800);
    struct addends all = addends_of_all(SEED, 2048);
    assert_int_equal(addends_count_wrong(&all, 800, sums, WORDS), 0);
    for (size_t bit = 0; bit < 8 * sizeof(sums); bit++) {
        sums[bit / 32] ^= 1U << bit % 32;
        assert_int_equal(addends_count_wrong(&all, 800, sums, WORDS), 1);
        sums[bit / 32] ^= 1U << bit % 32;
    }
}

static void a_missing_doubled_stale_or_misplaced_share_shows(void **state)
{
    (void)state;
    struct addends all = addends_of_all(SEED, NODES);
    uint32_t others[WORDS] = {0}, sums[WORDS];
    for (uint32_t node = 1; node < NODES; node++)
        add_node(others, SEED, node, 0);
    assert_int_equal(addends_count_wrong(&all, 0, others, WORDS), WORDS);

    static const struct {
        uint32_t seed, node, first;
    } in_place_of_node_0[] = {{SEED, 1, 0}, {SEED + 1, 0, 0}, {SEED, 0, ADDENDS_LANES}};
    for (size_t i = 0; i < COUNT_OF(in_place_of_node_0); i++) {
        memcpy(sums, others, sizeof(sums));
        add_node(sums, in_place_of_node_0[i].seed, in_place_of_node_0[i].node,
                 in_place_of_node_0[i].first);
        assert_int_equal(addends_count_wrong(&all, 0, sums, WORDS), WORDS);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_greeting_is_valid_only_whole_and_unchanged),
        cmocka_unit_test(the_stream_matches_only_in_its_place),
        cmocka_unit_test(sums_are_exact_and_each_flipped_bit_shows),
        cmocka_unit_test(a_missing_doubled_stale_or_misplaced_share_shows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
