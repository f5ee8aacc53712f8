/* test_node_table.c - what the coordinator makes of agents that do not fit, or are lost. */
#include "agent/coordinator/loss.h"
#include "tests/unit/table.h"

/* Three nodes of two ranks each, with rank 0 on n1. */
static struct task task = {.request.layout = {.world_size = 6, .node_count = 3, .node_name = "n1"}};
static struct node_table node_table;
static struct findings findings;

static int greet(const char *version, int node, long first_rank)
{
    char name[] = {'n', (char)('1' + node), '\0'};
    long ranks[] = {first_rank, first_rank + 1};
    json_t *json = message_encode(
        &(struct message){MESSAGE_HELLO, .hello = {version, name, node, ranks, .rank_count = 2}});
    struct message hello = message_decode(json);
    int admitted = node_table_admit(&node_table, &hello);
    message_clear(&hello);
    json_decref(json);
    return admitted;
}

static void start(void)
{
    for (size_t n = 0; n < node_table.count; n++)
        message_clear(&(struct message){MESSAGE_HELLO, .hello = node_table.nodes[n].hello});
    free(node_table.nodes);
    free(node_table.node_of_rank);
    findings_clear(&findings);
    node_table_init(&node_table, &task, &findings);
    assert_int_equal(greet(PACKAGE_VERSION, 0, 0), 0);
}

static void assert_finding(const char *expected)
{
    assert_int_equal(findings.count, 1);
    const struct finding *finding = findings.items[0];
    char *nodes = strlist_join(&finding->nodes, ",");
    assert_row(finding->message,
               must_format("%s %s %s", finding->kind,
                           finding->severity == SEVERITY_WARNING ? "warns of" : "on", nodes),
               expected);
    free(nodes);
}

static void a_agent_that_claims_anothers_place_is_refused(void **state)
{
    (void)state;
    static const struct {
        int node;
        long rank;
        const char *expected;
    } rows[] = {{0, 2, "layout_mismatch on n1"},
                {3, 2, "layout_mismatch on n4"},
                {1, 1, "layout_mismatch on n2"},
                {1, 5, "layout_mismatch on n2"}};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        start();
        assert_int_equal(greet(PACKAGE_VERSION, rows[i].node, rows[i].rank), -1);
        assert_finding(rows[i].expected);
        assert_true(node_table.broken && node_table.must_kill);
    }
}

static void another_version_stops_only_a_step_that_asked(void **state)
{
    (void)state;
    for (int by_default = 0; by_default <= 1; by_default++) {
        task.request.origin.by_default = by_default;
        start();
        assert_int_equal(greet("0.0.1", 1, 2), 1);
        assert_int_equal(greet("0.0.2", 2, 4), 2);
        assert_finding(by_default ? "version_mismatch warns of n2" : "version_mismatch on n2");
        assert_true(node_table.mixed && !node_table.broken);
    }
}

static void a_silent_node_is_named_unless_all_are_silent(void **state)
{
    (void)state;
    for (size_t silent = 1; silent <= 2; silent++) {
        start();
        greet(PACKAGE_VERSION, 1, 2);
        greet(PACKAGE_VERSION, 2, 4);
        for (size_t node = 1; node <= silent; node++)
            node_table_record(&node_table, node,
                              &(struct message){MESSAGE_LOST_TASK, .lost_task = {-1, END_SILENT}});
        loss_report_lost(&node_table);
        assert_finding(silent == 1 ? "lost_task on n2" : "lost_task on n1");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_agent_that_claims_anothers_place_is_refused),
        cmocka_unit_test(another_version_stops_only_a_step_that_asked),
        cmocka_unit_test(a_silent_node_is_named_unless_all_are_silent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
