/* test_host_floor.c - the host level's pair rate against min_busbw, with scripted nodes. */
#include "checks/host/level.h"
#include "checks/host/order.h"
#include "tests/unit/run_check.h"
#include "tests/unit/table.h"

enum { NODES = 4 };

/* Node n receives at 3 + n GB/s. */
static bool ask(void *context, json_t *const *orders, json_t **answers, double seconds,
                const char *what)
{
    (void)context, (void)seconds, (void)what;
    for (int node = 0; node < NODES; node++)
        if (orders[node])
            answers[node] = answer_to_json(&(struct answer){.gbps = 3 + node, .seconds = 1});
    return true;
}

static void the_pair_rate_is_the_highest_floor_that_passes(void **state)
{
    (void)state;
    static const struct host_node nodes[NODES] = {{"n1", "127.0.0.1", 1},
                                                  {"n2", "127.0.0.1", 2},
                                                  {"n3", "127.0.0.1", 3},
                                                  {"n4", "127.0.0.1", 4}};
    static const struct {
        double floor_gbps;
        enum check_status status;
    } rows[] = {{0, CHECK_PASS}, {2.999, CHECK_PASS}, {3.001, CHECK_FAIL}};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct host_level level = {nodes, NODES, .patience = 5, .floor_gbps = rows[i].floor_gbps,
                                   .ask = ask};
        struct findings found = {0};
        struct check_result result = run_host_level(&level, &found);
        assert_int_equal(result.status, rows[i].status);
        assert_float_equal(result.pair_gbps, 3, 1e-6);
        if (result.status == CHECK_FAIL)
            assert_string_equal(found.items[0]->kind, "node_below_floor");
        findings_clear(&found);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_pair_rate_is_the_highest_floor_that_passes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
