/* test_survey.c - whole surveys of modelled networks, with noise and with seeded faults. */
#include "checks/diagnosis/links.h"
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
    bool half;               /* of the rate, in place of a tenth */
    bool network_only;
    double starved; /* the share of the time for which the node waits for a CPU */
};

struct model {
    struct survey survey;
    struct survey_node nodes[MOST_NODES];
    char names[MOST_NODES][16];
    struct ailment ailments[MOST_NODES];
    int gpus;
    int rails[MOST_NODES][4];
    double rail_factor; /* of the rate on the first rail, by design; 0 for 1 */
    bool steady;        /* every reading of a link is the same */
    uint64_t random;
    double scatter;    /* GB/s either way */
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
        (ailment->network_only && link_path(&model.survey, link) == PATH_NVLINK) ||
        (model.heals_after && model.rounds > model.heals_after))
        return;
    link->gbps /= ailment->half ? 2 : 10;
    link->starved = link_starvation(link->starved, ailment->starved);
    if (ailment->status != LINK_OK)
        link->status = ailment->status;
}

/* Returns true if it hung. */
static bool add_reading(enum survey_test test, int from, int to, int gpu, struct link_results *out)
{
    struct link_result link = {
        from, to, gpu, gpu, LINK_OK, .gbps = 10 + model.scatter * (2 * random_share() - 1)};
    static const double factors[PATH_COUNT] = {
        [PATH_NETWORK] = 1, [PATH_CROSSED] = 0.25, [PATH_NVLINK] = 16};
    if (model.steady)
        link.gbps = 10 + (from + 2 * to) % 5;
    link.gbps *= factors[link_path(&model.survey, &link)];
    if (gpu == 0 && model.rail_factor > 0)
        link.gbps *= model.rail_factor;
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
        model.nodes[node] =
            (struct survey_node){model.names[node], gpus, .gpu_count = (size_t)gpu_count};
    }
    model.gpus = gpu_count;
    model.scatter = 3;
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
    model.ailments[0] = (struct ailment){SENDING | RECEIVING, LINK_STALLED, .gpu = -1};
    run(SURVEY_REACH);
    assert_only("node_mtu");
    assert_int_equal(model.rounds, 2);
    assert_true(model.waited == 7);
}

static void a_healthy_step_takes_only_the_schedule(void **state)
{
    (void)state;
    static double rates[MOST_NODES];
    struct survey_rates result = {.node_gbps = rates};
    build(MOST_NODES, 0, 1);
    assert_true(survey_run(&model.survey, SURVEY_TIME, &model.found, &result));
    assert_int_equal(model.found.count, 0);
    assert_int_equal(model.rounds, schedule_rounds(MOST_NODES, false));
    assert_true(fabs(result.pair_gbps - 7) < 0.1);
    for (int node = 0; node < MOST_NODES; node++)
        assert_true(fabs(rates[node] - 10) <= 3);
}

static void a_slow_node_is_timed_again_one_pair_at_a_time(void **state)
{
    (void)state;
    build(16, 0, 1);
    model.ailments[7] = (struct ailment){RECEIVING, LINK_OK, .gpu = -1};
    run(SURVEY_TIME);
    assert_only("node_slow");
    assert_int_equal(model.last_width, 1);
    assert_in_range(model.rounds, 15 + 4, 15 + 12);
}

static void a_starved_cpu_excuses_as_much_as_it_explains(void **state)
{
    (void)state;
    for (int gpus = 0; gpus <= 2; gpus += 2) {
        build(5, gpus, 1);
        model.ailments[3] = (struct ailment){SENDING | RECEIVING, LINK_OK, -1, .starved = 0.9};
        run(SURVEY_TIME);
        assert_int_equal(model.found.count, 0);

        build(5, gpus, 1);
        model.ailments[3] = (struct ailment){SENDING | RECEIVING, LINK_OK, -1, .starved = 0.3};
        run(SURVEY_TIME);
        assert_only("node_slow");

        build(5, gpus, 1);
        model.ailments[3] = (struct ailment){SENDING | RECEIVING, LINK_OK, -1, .starved = 0.9};
        model.steady = true;
        run(SURVEY_TIME);
        assert_only("node_slow");
    }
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
        model.ailments[2] = (struct ailment){SENDING, statuses[i], .gpu = -1};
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
    model.ailments[9] = (struct ailment){SENDING, LINK_STALLED, .gpu = -1};
    struct link_results seen = {0};
    for (int node = 0; node <= 40; node++) /* the last two name nodes that do not exist */
        link_results_add(&seen,
                         &(struct link_result){node, node + 1, -1, -1, LINK_STALLED, .gbps = 0});
    assert_true(survey_follow_up(&model.survey, &seen, &model.found));
    assert_only("node_mtu");
    assert_true(is_excluded(9));
    free(seen.items);
}

static void a_lost_helper_ends_the_survey_without_blame(void **state)
{
    (void)state;
    build(8, 0, 1);
    model.ailments[2] = (struct ailment){SENDING, LINK_CORRUPT, .gpu = -1};
    model.lost_after = 3;
    assert_false(survey_run(&model.survey, SURVEY_TIME, &model.found, NULL));
    assert_int_equal(model.rounds, 3);
    assert_int_equal(model.found.count, 0);
}

/* The first `count` nodes are in one rack, and the rest in another. */
static void build_racks(int count, int rest, uint64_t seed)
{
    build(count + rest, 4, seed);
    model.dip_chance = 0.02;
    for (int node = 0; node < count + rest; node++)
        model.nodes[node].fabric = node < count ? "one" : "other";
}

static const int SPLITS[][2] = {{18, 2}, {2, 18}, {10, 10}, {6, 2}, {18, 18}, {18, 1}, {2, 1}};

static void split_racks_are_healthy(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 20 * COUNT_OF(SPLITS); seed++) {
        const int *split = SPLITS[seed % COUNT_OF(SPLITS)];
        build_racks(split[0], split[1], seed);
        model.survey.floor_gbps = 20;
        model.survey.ways = 4;
        run(SURVEY_TIME);
        if (model.found.count)
            fail_msg("%d + %d: %s", split[0], split[1], model.found.items[0]->message);
    }
}

static bool meets_other_rack(int node)
{
    struct node_pairs pairs = {0};
    bool meets = false;
    for (size_t round = 0; round < schedule_rounds(model.survey.node_count, false); round++)
        schedule_round(model.survey.node_count, false, round, &pairs);
    for (const struct node_pair *pair = pairs.items; pair < pairs.items + pairs.count; pair++)
        meets |= (pair->a == node || pair->b == node) &&
                 survey_medium(&model.survey, pair->a, pair->b) == MEDIUM_NETWORK;
    free(pairs.items);
    return meets;
}

static void a_bad_node_in_split_racks_is_named(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(SPLITS) && SPLITS[i][1] > 1; i++) {
        for (int test = 0; test < 4 * (SPLITS[i][0] + SPLITS[i][1]); test++) {
            int node = test / 4;
            bool network_only = test % 2, cut = test / 2 % 2;
            build_racks(SPLITS[i][0], SPLITS[i][1], (uint64_t)test);
            if (network_only && !meets_other_rack(node))
                continue;
            model.ailments[node] =
                (struct ailment){SENDING | RECEIVING, cut ? LINK_UNREACHABLE : LINK_OK, -1,
                                 .network_only = network_only};
            run(SURVEY_TIME);
            if (model.found.count != 1 || !is_excluded(node) ||
                strcmp(model.found.items[0]->kind, cut ? "node_unreachable" : "node_slow") != 0)
                fail_msg("%d + %d, test %d: %zu findings; %s", SPLITS[i][0], SPLITS[i][1], test,
                         model.found.count, model.found.count ? model.found.items[0]->message : "");
        }
    }
}

static void a_rail_at_half_speed_is_named(void **state)
{
    (void)state;
    static const int sizes[] = {3, 4, 8, 17, 300};
    static const double rail_factors[] = {1, 0.5, 2};
    for (uint64_t seed = 0; seed < 150; seed++) {
        int nodes = sizes[seed % COUNT_OF(sizes)];
        build(nodes, 4, seed);
        model.dip_chance = 0.02;
        model.scatter = 1;
        model.rail_factor = rail_factors[seed % COUNT_OF(rail_factors)];
        int node = random_below(nodes), gpu = random_below(4);
        model.ailments[node] =
            (struct ailment){SENDING | RECEIVING, LINK_OK, .gpu = gpu, .half = true};
        run(SURVEY_TIME);
        if (model.found.count != 1)
            fail_msg("seed %d: %zu findings", (int)seed, model.found.count);
        assert_only("gpu_link_slow");
        char *label = must_format("n%d:%c", node, 'a' + gpu);
        assert_int_equal(model.found.items[0]->gpus.count, 1);
        assert_string_equal(model.found.items[0]->gpus.items[0], label);
        free(label);
    }
}

static void neither_noise_nor_design_makes_a_rail_lag(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 1000; seed++) {
        build(2 + (int)seed % 20, 4, seed);
        model.dip_chance = 0.1;
        model.rail_factor = seed % 3 ? 1 : 0.5;
        if (seed % 7 == 0) /* a node that is slower on all its rails */
            model.ailments[1] =
                (struct ailment){SENDING | RECEIVING, LINK_OK, .gpu = -1, .half = true};
        run(SURVEY_TIME);
        for (size_t i = 0; i < model.found.count; i++)
            assert_null(strstr(model.found.items[i]->message, "same rail"));
    }
}

/* The last node's GPUs are on rails of their own. */
static void build_crossed(int nodes)
{
    build(nodes, 2, 1);
    model.rails[nodes - 1][0] = 2;
    model.rails[nodes - 1][1] = 3;
    model.nodes[nodes - 1].rails = model.rails[nodes - 1];
}

static void crossing_rails_may_be_slower_but_not_without_end(void **state)
{
    (void)state;
    build_crossed(5);
    model.survey.floor_gbps = 6;
    run(SURVEY_TIME);
    assert_int_equal(model.found.count, 0);

    build_crossed(5);
    model.ailments[4] = (struct ailment){SENDING | RECEIVING, LINK_OK, .gpu = -1};
    run(SURVEY_TIME);
    assert_only("node_slow");
    assert_true(is_excluded(4));
}

static void build_steady(int layout)
{
    if (layout == 0)
        build(5, 0, 1);
    else if (layout == 1)
        build_racks(18, 2, 1);
    else
        build_crossed(2);
    model.steady = true;
    model.dip_chance = 0;
    model.survey.ways = layout ? 8 : 0;
}

static void the_pair_rate_is_the_highest_floor_that_passes(void **state)
{
    (void)state;
    static const double expected[] = {10, 80, 110};
    for (int layout = 0; layout < (int)COUNT_OF(expected); layout++) {
        struct survey_rates rates = {0};
        build_steady(layout);
        assert_true(survey_run(&model.survey, SURVEY_TIME, &model.found, &rates));
        assert_float_equal(rates.pair_gbps, expected[layout], 1e-3);
        for (int above = 0; above < 2; above++) {
            build_steady(layout);
            model.survey.floor_gbps = rates.pair_gbps * (above ? 1.001 : 0.999);
            run(SURVEY_TIME);
            assert_int_equal(findings_errors(&model.found, 0) > 0, above);
        }
    }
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
        cmocka_unit_test(a_starved_cpu_excuses_as_much_as_it_explains),
        cmocka_unit_test(a_floor_that_all_miss_is_one_finding_in_few_rounds),
        cmocka_unit_test(a_fault_that_passes_only_warns_unless_data_changed),
        cmocka_unit_test(a_follow_up_clears_those_who_only_waited),
        cmocka_unit_test(split_racks_are_healthy),
        cmocka_unit_test(a_bad_node_in_split_racks_is_named),
        cmocka_unit_test(a_rail_at_half_speed_is_named),
        cmocka_unit_test(neither_noise_nor_design_makes_a_rail_lag),
        cmocka_unit_test(crossing_rails_may_be_slower_but_not_without_end),
        cmocka_unit_test(the_pair_rate_is_the_highest_floor_that_passes),
        cmocka_unit_test(a_lost_helper_ends_the_survey_without_blame),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
