/* test_survey.c - whole surveys of modelled networks, with noise and with seeded faults. */
#include "checks/diagnosis/schedule.h"

#include <math.h>
#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { MOST_NODES = 2048, SENDING = 1, RECEIVING = 2 };

struct ailment {
    int sides;               /* 0 for a healthy node */
    enum link_status status; /* LINK_OK stands for a tenth of the rate */
    int gpu;                 /* or -1 for all */
};

struct model {
    struct survey survey;
    struct survey_node nodes[MOST_NODES];
    char names[MOST_NODES][16];
    struct ailment ailments[MOST_NODES];
    int gpus;
    uint64_t random;
    double dip_chance; /* that load cuts a reading to a fraction */
    int heals_after;   /* rounds; 0 for never */
    int lost_after;
    int rounds;
    double waited; /* for links that hung */
    size_t last_width;
    struct findings found;
};

static struct model model;

static double random_share(void)
{
    model.random = model.random * 6364136223846793005U + 1442695040888963407U;
    return (double)(model.random >> 11) / (double)(1ULL << 53);
}

static int random_below(int limit)
{
    return (int)(random_share() * limit);
}

static void afflict(struct link_result *link, const struct ailment *ailment, int side)
{
    if (!(ailment->sides & side) || (ailment->gpu >= 0 && ailment->gpu != link->from_gpu) ||
        (model.heals_after && model.rounds > model.heals_after))
        return;
    link->gbps /= 10;
    if (ailment->status != LINK_OK)
        link->status = ailment->status;
}

/* Returns true if it hung. */
static bool add_reading(enum survey_test test, int from, int to, int gpu, struct link_results *out)
{
    struct link_result link = {from, to, gpu, gpu, LINK_OK, 7 + 6 * random_share(), ""};
    if (random_share() < model.dip_chance)
        link.gbps *= 0.02 + 0.3 * random_share();
    afflict(&link, &model.ailments[from], SENDING);
    afflict(&link, &model.ailments[to], RECEIVING);
    if (test == SURVEY_REACH || link.status != LINK_OK)
        link.gbps = 0;
    link_results_add(out, &link);
    return link.status == LINK_UNREACHABLE || link.status == LINK_STALLED;
}

static bool measure(void *context, enum survey_test test, const struct node_pair *pairs,
                    size_t count, double patience, struct link_results *out)
{
    (void)context;
    bool busy[MOST_NODES] = {false}, hung = false;
    model.rounds++;
    model.last_width = count;
    for (size_t i = 0; i < count; i++) {
        assert_true(test == SURVEY_REACH || (!busy[pairs[i].a] && !busy[pairs[i].b]));
        busy[pairs[i].a] = busy[pairs[i].b] = true;
        for (int gpu = model.gpus ? 0 : -1; gpu < model.gpus; gpu++) {
            hung |= add_reading(test, pairs[i].a, pairs[i].b, gpu, out);
            hung |= add_reading(test, pairs[i].b, pairs[i].a, gpu, out);
        }
    }
    model.waited += hung ? patience : 0;
    return model.rounds != model.lost_after;
}

static void build(int node_count, int gpu_count, uint64_t seed)
{
    static const char *const gpus[] = {"a", "b", "c", "d"};
    findings_clear(&model.found);
    memset(&model, 0, sizeof(model));
    for (int node = 0; node < node_count; node++) {
        snprintf(model.names[node], sizeof(model.names[node]), "n%d", node);
        model.nodes[node] = (struct survey_node){model.names[node], gpus, (size_t)gpu_count};
    }
    model.gpus = gpu_count;
    model.random = seed * 0x9e3779b97f4a7c15U;
    model.survey = (struct survey){.nodes = model.nodes,
                                   .node_count = (size_t)node_count,
                                   .nccl = gpu_count > 0,
                                   .patience = 5,
                                   .measure = measure};
}

static void run(enum survey_test test)
{
    assert_true(survey_run(&model.survey, test, &model.found, NULL));
}

static void assert_only(const char *kind)
{
    assert_int_equal(model.found.count, 1);
    assert_string_equal(model.found.items[0]->kind, kind);
}

static bool is_excluded(int node)
{
    for (size_t i = 0; i < model.found.count; i++)
        if (strlist_has(&model.found.items[i]->exclude, model.names[node]))
            return true;
    return false;
}

static void check_seed(uint64_t seed, enum survey_test test, int gpus)
{
    int nodes = seed < 16 ? 2 + (int)seed : seed == 16 ? MOST_NODES : 0;
    model.random = seed * 0x2545f4914f6cdd1dU;
    if (!nodes)
        nodes = (int)(2 * pow(MOST_NODES / 2.0, random_share()));
    build(nodes, gpus, seed);
    model.dip_chance = 0.02;

    bool slow = test == SURVEY_TIME && seed % 2 == 0;
    int culprits = seed <= 16 ? (nodes + 9) / 10 : random_below((nodes + 9) / 10 + 1);
    for (int i = 0; i < culprits; i++)
        model.ailments[random_below(nodes)] = (struct ailment){
            .sides = 1 + random_below(SENDING | RECEIVING),
            .status = slow ? LINK_OK : (enum link_status)(LINK_UNREACHABLE + random_below(3)),
            .gpu = random_below(gpus + 1) - 1};
    run(test);

    for (int node = 0; node < nodes; node++) {
        bool bad = model.ailments[node].sides != 0;
        if (is_excluded(node) != bad && (!bad || nodes >= 4))
            fail_msg("seed %d, %d nodes: n%d is %s", (int)seed, nodes, node,
                     bad ? "missed" : "blamed wrongly");
    }
    assert_true(culprits > 0 || model.found.count == 0);
}

static void reach_finds_every_bad_node_and_no_other(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 400; seed++)
        check_seed(seed, SURVEY_REACH, 0);
}

static void timing_finds_every_bad_node_and_no_other(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 400; seed++)
        check_seed(seed, SURVEY_TIME, 0);
}

static void timing_finds_every_bad_gpu_and_no_other(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 100; seed++)
        check_seed(seed, SURVEY_TIME, 4);
}

static void wild_scatter_rarely_warns(void **state)
{
    (void)state;
    size_t warnings = 0;
    for (uint64_t seed = 0; seed < 1000; seed++) {
        build(5, 0, seed);
        model.dip_chance = 0.2;
        run(SURVEY_TIME);
        warnings += model.found.count > 0;
    }
    assert_in_range(warnings, 0, 10);
}

static void a_dead_node_costs_one_long_wait_and_one_short(void **state)
{
    (void)state;
    build(MOST_NODES, 0, 1);
    model.ailments[0] = (struct ailment){SENDING | RECEIVING, LINK_STALLED, -1};
    run(SURVEY_REACH);
    assert_only("node_mtu");
    assert_int_equal(model.rounds, 2);
    assert_true(model.waited == 7);
}

static void a_healthy_step_takes_only_the_schedule(void **state)
{
    (void)state;
    static double rates[MOST_NODES];
    double median;
    build(MOST_NODES, 0, 1);
    assert_true(survey_run_rates(&model.survey, SURVEY_TIME, &model.found, &median, rates));
    assert_int_equal(model.found.count, 0);
    assert_int_equal(model.rounds, schedule_rounds(MOST_NODES, false));
    assert_true(fabs(median - 10) < 0.5);
    for (int node = 0; node < MOST_NODES; node++)
        assert_true(fabs(rates[node] - 10) <= 3);
}

static void a_slow_node_is_timed_again_one_pair_at_a_time(void **state)
{
    (void)state;
    build(16, 0, 1);
    model.ailments[7] = (struct ailment){RECEIVING, LINK_OK, -1};
    run(SURVEY_TIME);
    assert_only("node_slow");
    assert_int_equal(model.last_width, 1);
    assert_in_range(model.rounds, 15 + 4, 15 + 12);
}

static void a_floor_that_all_miss_is_one_finding_in_few_rounds(void **state)
{
    (void)state;
    build(MOST_NODES, 0, 1);
    model.survey.floor_gbps = 100;
    run(SURVEY_TIME);
    assert_only("network_below_floor");
    assert_in_range(model.rounds, 6, 80);
}

static void a_fault_that_passes_only_warns_unless_data_changed(void **state)
{
    (void)state;
    const enum link_status statuses[] = {LINK_UNREACHABLE, LINK_CORRUPT};
    for (size_t i = 0; i < COUNT_OF(statuses); i++) {
        build(5, 0, 1);
        model.ailments[2] = (struct ailment){SENDING, statuses[i], -1};
        model.heals_after = 1;
        run(SURVEY_REACH);
        assert_only(statuses[i] == LINK_CORRUPT ? "node_corrupt" : "link_recovered");
        assert_int_equal(findings_errors(&model.found, 0), statuses[i] == LINK_CORRUPT);
    }
}

static void a_follow_up_clears_those_who_only_waited(void **state)
{
    (void)state;
    build(40, 0, 1);
    model.ailments[9] = (struct ailment){SENDING, LINK_STALLED, -1};
    struct link_results seen = {0};
    for (int node = 0; node <= 40; node++) /* the last two name nodes that do not exist */
        link_results_add(&seen, &(struct link_result){node, node + 1, -1, -1, LINK_STALLED, 0, ""});
    assert_true(survey_follow_up(&model.survey, &seen, &model.found));
    assert_only("node_mtu");
    assert_true(is_excluded(9));
    free(seen.items);
}

static void a_lost_helper_ends_the_survey_without_blame(void **state)
{
    (void)state;
    build(8, 0, 1);
    model.ailments[2] = (struct ailment){SENDING, LINK_CORRUPT, -1};
    model.lost_after = 3;
    assert_false(survey_run(&model.survey, SURVEY_TIME, &model.found, NULL));
    assert_int_equal(model.rounds, 3);
    assert_int_equal(model.found.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reach_finds_every_bad_node_and_no_other),
        cmocka_unit_test(timing_finds_every_bad_node_and_no_other),
        cmocka_unit_test(timing_finds_every_bad_gpu_and_no_other),
        cmocka_unit_test(wild_scatter_rarely_warns),
        cmocka_unit_test(a_dead_node_costs_one_long_wait_and_one_short),
        cmocka_unit_test(a_healthy_step_takes_only_the_schedule),
        cmocka_unit_test(a_slow_node_is_timed_again_one_pair_at_a_time),
        cmocka_unit_test(a_floor_that_all_miss_is_one_finding_in_few_rounds),
        cmocka_unit_test(a_fault_that_passes_only_warns_unless_data_changed),
        cmocka_unit_test(a_follow_up_clears_those_who_only_waited),
        cmocka_unit_test(a_lost_helper_ends_the_survey_without_blame),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
