/* test_driver.c - the check goes on without the nodes that it has named. */
#include "checks/driver.h"
#include "checks/host/order.h"
#include "checks/remainder.h"
#include "tests/unit/table.h"

/* The nodes are n0 to n5. The masks have a bit for each. */
struct network {
    const char *title;
    const char *statuses_and_culprits;
    unsigned unreachable, stalls_when_timed, portless;
    int lost_in_round; /* an agent, if not 0 */
    int rounds;
};

static const struct host_node all_nodes[] = {{"n0", "a", 1}, {"n1", "a", 1}, {"n2", "a", 1},
                                             {"n3", "a", 1}, {"n4", "a", 1}, {"n5", "a", 1}};

static json_t *answer_order(struct network *network, int node, const json_t *json)
{
    struct order order;
    assert_true(order_from_json(json, &order));
    struct answer answer = {.gbps = 1, .seconds = 1};
    for (size_t i = 0; i < order.peer_count; i++) {
        int peer = order.peers[i].node;
        unsigned ends = 1U << node | 1U << peer;
        assert_false(ends & network->portless);
        if (ends & network->unreachable)
            answer_add_trouble(&answer, node, peer, LINK_UNREACHABLE, "cut");
        else if ((ends & network->stalls_when_timed) && order.task == TASK_TIME)
            answer_add_trouble(&answer, node, peer, LINK_STALLED, "stalled");
    }
    json_t *reply = answer_to_json(&answer);
    free(answer.troubles.items);
    free(order.peers);
    return reply;
}

static bool ask(void *context, json_t *const *orders, json_t **answers, double seconds,
                const char *what)
{
    (void)seconds;
    (void)what;
    struct network *network = context;
    assert_true(++network->rounds <= network->lost_in_round || !network->lost_in_round);
    for (int node = 0; node < (int)COUNT_OF(all_nodes); node++)
        if (orders[node])
            answers[node] = answer_order(network, node, orders[node]);
    return network->rounds != network->lost_in_round;
}

static void one_run_names_all_bad_links(void **state)
{
    (void)state;
    static struct network rows[] = {
        {"healthy", .statuses_and_culprits = "pass"},
        {"a fault that hides another", "fail n2 n4", .unreachable = 4, .stalls_when_timed = 16},
        {"the head's node is cut off", "fail n0 n4", .unreachable = 1, .stalls_when_timed = 16},
        {"a node without a port", "skipped", .portless = 2},
        {"and a fault elsewhere", "fail n3", .unreachable = 8, .portless = 2},
        {"a helper is lost", "fail", .unreachable = 4, .lost_in_round = 1},
        {"and only once the check goes on", "fail n2", .unreachable = 4, .lost_in_round = 3},
    };
    for (struct network *row = rows; row < rows + COUNT_OF(rows); row++) {
        struct host_level level = {all_nodes, COUNT_OF(all_nodes), .patience = 5, .ask = ask,
                                   .context = row};
        struct findings findings = {0};
        struct check check = {
            .lacking[NEEDS_GPUS] = "none", .network = &level, .head = "n0", .findings = &findings};
        if (row->portless)
            coverage_add_gap(&check.coverage,
                             (struct gap){NEEDS_NETWORK, .node = "n1", .reason = "no port"});
        struct check_result results[LEVEL_COUNT];
        checks_run(&check, results);

        struct strlist words = {0};
        strlist_add(&words, check_status_names[results[LEVEL_HOST].status]);
        for (size_t i = 0; i < findings.count; i++)
            strlist_add_all(&words, &findings.items[i]->exclude);
        assert_row_list(row->title, &words, row->statuses_and_culprits);
        findings_clear(&findings);
        coverage_clear(&check.coverage);
    }
}

static void an_error_decides_who_drops_out(void **state)
{
    (void)state;
    static const struct {
        enum finding_id id;
        const char *nodes, *exclude;
        const char *dropouts; /* then "again" if the level should run once more */
    } rows[] = {
        {FINDING_GPU_WRONG, "n1 n2", "n1 n2", "n1 n2 again"},
        {FINDING_GPU_WRONG, "n0", "n0", "n0 again"},
        {FINDING_ECC, "n1", "n1", "again"},
        {FINDING_LINK_UNREACHABLE, "n1 n2", "n2", "n2 again"},
        {FINDING_LINK_MTU, "n0 n2", "n0", "n0 n2 again"},
        {FINDING_NCCL_UNEXPLAINED, "n1 n2 n3", "", "n1 n2 n3"},
        {FINDING_NODE_MTU, "n1", "n1", "n1 again"},
        {FINDING_NODE_MTU, "n0", "n0", "all"},
        {FINDING_NETWORK_CORRUPT, "n1 n2 n3", "", "all"},
        {FINDING_ALLREDUCE_STALLED, "", "", "all"},
        {FINDING_UNEVEN_LAYOUT, "n1", "", "all"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct findings findings = {0};
        struct dropouts dropouts = {0};
        struct finding *finding = findings_raise(&findings, rows[i].id, "seen");
        finding->nodes = words_of(rows[i].nodes);
        finding->exclude = words_of(rows[i].exclude);
        struct strlist *words = &dropouts.from[NEEDS_GPUS];
        if (dropouts_add_errors(&dropouts, &findings, 0, "n0"))
            strlist_add(words, "again");
        if (dropouts.all)
            strlist_add(words, "all");
        assert_row(finding->kind, strlist_join(words, " "), rows[i].dropouts);
        dropouts_clear(&dropouts);
        findings_clear(&findings);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_run_names_all_bad_links),
        cmocka_unit_test(an_error_decides_who_drops_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
