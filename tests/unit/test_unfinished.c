/* test_unfinished.c - a host all-reduce that runs out of time, with scripted nodes. */
#include "checks/host/level.h"
#include "checks/host/order.h"
#include "tests/unit/run_check.h"
#include "tests/unit/table.h"

/* Every link works, and the all-reduce is still moving data at its deadline. */
static bool ask(void *context, json_t *const *orders, json_t **answers, double seconds,
                const char *what)
{
    (void)context, (void)seconds, (void)what;
    for (int node = 0; node < 2; node++) {
        struct order order;
        struct answer answer = {.gbps = 1};
        assert_true(order_from_json(orders[node], &order));
        if (order.task == TASK_ALLREDUCE)
            answer_add_trouble(&answer, node, 1 - node, LINK_UNMEASURED, "out of time");
        answers[node] = answer_to_json(&answer);
        free(answer.troubles.items);
        free(order.peers);
    }
    return true;
}

static void it_is_a_warning_and_has_no_bandwidth(void **state)
{
    (void)state;
    static const struct host_node nodes[] = {{"n1", "127.0.0.1", 1}, {"n2", "127.0.0.1", 2}};
    struct findings found = {0};
    struct check_result result =
        run_host_level(&(struct host_level){nodes, 2, .patience = 5, .ask = ask}, &found);
    assert_int_equal(result.status, CHECK_WARN);
    assert_true(result.busbw_gbps == 0);
    assert_int_equal(found.count, 1);
    assert_string_equal(found.items[0]->kind, "allreduce_unfinished");
    assert_int_equal(found.items[0]->exclude.count, 0);
    findings_clear(&found);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(it_is_a_warning_and_has_no_bandwidth)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
