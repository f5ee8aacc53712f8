/* test_schedule.c - the rounds in which pairs of nodes are tested. */
#include "checks/diagnosis/schedule.h"

#include <setjmp.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

static void assert_disjoint(const struct node_pairs *round, size_t node_count)
{
    int *uses = must_calloc(node_count, sizeof(*uses));
    for (size_t i = 0; i < round->count; i++) {
        assert_in_range(round->items[i].b, round->items[i].a + 1, node_count - 1);
        assert_int_equal(++uses[round->items[i].a], 1);
        assert_int_equal(++uses[round->items[i].b], 1);
    }
    free(uses);
}

/* All pairs, once it is sure that each round is full and that no pair comes twice. */
static struct node_pairs whole_schedule(size_t node_count, bool every_pair)
{
    struct node_pairs all = {0};
    for (size_t i = 0; i < schedule_rounds(node_count, every_pair); i++) {
        struct node_pairs round = {0};
        schedule_round(node_count, every_pair, i, &round);
        assert_int_equal(round.count, node_count / 2);
        assert_disjoint(&round, node_count);
        free(round.items);
        schedule_round(node_count, every_pair, i, &all);
    }
    size_t count = all.count;
    node_pairs_tidy(&all);
    assert_int_equal(all.count, count);
    return all;
}

static void assert_every_pair(size_t node_count, bool every_pair)
{
    struct node_pairs all = whole_schedule(node_count, every_pair);
    assert_int_equal(all.count, node_count * (node_count - 1) / 2);
    free(all.items);
}

static void small_steps_test_every_pair(void **state)
{
    (void)state;
    for (size_t nodes = 1; nodes <= SCHEDULE_DENSE_NODES; nodes++)
        assert_every_pair(nodes, false);
}

static void larger_steps_test_every_pair_on_request(void **state)
{
    (void)state;
    assert_every_pair(17, true);
    assert_every_pair(64, true);
    assert_every_pair(SCHEDULE_EVERY_PAIR_NODES, true);

    struct node_pairs all = whole_schedule(2048, true);
    assert_int_equal(all.count, 32 * 1024);
    free(all.items);
}

static int group_of(int *groups, int node)
{
    while (groups[node] != node)
        node = groups[node] = groups[groups[node]];
    return node;
}

static void few_rounds_connect_a_large_step(void **state)
{
    (void)state;
    for (int nodes = 17; nodes <= 4100; nodes += nodes < 140 ? 1 : 99) {
        assert_in_range(schedule_rounds((size_t)nodes, false), 3, 5);
        struct node_pairs all = whole_schedule((size_t)nodes, false);
        int *groups = must_calloc((size_t)nodes, sizeof(*groups));
        for (int node = 0; node < nodes; node++)
            groups[node] = node;
        for (size_t i = 0; i < all.count; i++) {
            int group = group_of(groups, all.items[i].b);
            groups[group_of(groups, all.items[i].a)] = group;
        }
        for (int node = 1; node < nodes; node++)
            assert_int_equal(group_of(groups, node), group_of(groups, 0));
        free(groups);
        free(all.items);
    }
}

static void any_pairs_can_be_dealt_into_rounds(void **state)
{
    (void)state;
    for (size_t width = 1; width <= 5; width++) {
        struct node_pairs waiting = whole_schedule(9, false), dealt = {0};
        while (waiting.count) {
            struct node_pairs round = {0};
            schedule_take_round(&waiting, 9, width, &round);
            assert_in_range(round.count, 1, width);
            assert_disjoint(&round, 9);
            for (size_t i = 0; i < round.count; i++)
                node_pairs_add(&dealt, round.items[i].a, round.items[i].b);
            free(round.items);
        }
        node_pairs_tidy(&dealt);
        assert_int_equal(dealt.count, 36);
        free(dealt.items);
        free(waiting.items);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_steps_test_every_pair),
        cmocka_unit_test(larger_steps_test_every_pair_on_request),
        cmocka_unit_test(few_rounds_connect_a_large_step),
        cmocka_unit_test(any_pairs_can_be_dealt_into_rounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
