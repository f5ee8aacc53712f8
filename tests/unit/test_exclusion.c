/* test_exclusion.c - which suspects are excluded, by their evidence. */
#include "common/findings/exclusion.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

struct suspicion {
    enum finding_id id;
    const char *nodes;
    enum basis basis;
    size_t passed;
};

#define ALL_TOOK(id, nodes)                      \
    {                                            \
        FINDING_##id, nodes, BASIS_EVERY_NODE, 0 \
    }
#define PASSED(count, id, nodes)                     \
    {                                                \
        FINDING_##id, nodes, BASIS_SOME_NODES, count \
    }
#define HARDWARE(id, nodes)                    \
    {                                          \
        FINDING_##id, nodes, BASIS_HARDWARE, 0 \
    }

static const struct row {
    const char *title;
    size_t nodes;
    const char *excluded;
    struct suspicion found[3];
    bool known_good;
} rows[] = {
    {"a late node", 3, "n2", .found = {ALL_TOOK(MISSING_TASK, "n2")}},
    {"a late task on every node", 2, "", .found = {ALL_TOOK(MISSING_TASK, "n1 n2")}},
    {"a lost task on the only node", 1, "", .found = {ALL_TOOK(LOST_TASK, "n1")}},
    {"a driver that hangs on two of four", 4, "n1 n3",
     .found = {ALL_TOOK(DRIVER_HANG, "n1"), ALL_TOOK(DRIVER_HANG, "n3")}},
    {"a driver that hangs on two of three", 3, "",
     .found = {ALL_TOOK(DRIVER_HANG, "n1"), ALL_TOOK(DRIVER_HANG, "n3")}},
    {"two crashes where only one node has passed", 4, "",
     .found = {PASSED(1, PROBE_CRASHED, "n1 n2")}},
    {"a driver that hangs on all", 2, "",
     .found = {ALL_TOOK(DRIVER_HANG, "n1"), ALL_TOOK(DRIVER_HANG, "n2")}},
    {"a limit on all but a lost node", 3, "n3",
     .found = {ALL_TOOK(HOST_CHECK_FAILED, "n1 n2"), ALL_TOOK(LOST_TASK, "n3")}},
    {"two faults on two nodes", 2, "n1 n2",
     .found = {HARDWARE(GPU_WRONG, "n1"), PASSED(1, GPU_HUNG, "n2")}},
    {"a crash while the others wait", 3, "", .found = {PASSED(0, PROBE_CRASHED, "n1")}},
    {"a crash where others pass", 3, "n1", .found = {PASSED(2, PROBE_CRASHED, "n1")}},
    {"wrong data on the only node", 1, "n1", .found = {HARDWARE(GPU_WRONG, "n1")}},
    {"wrong data on all nodes", 2, "n1 n2", .found = {HARDWARE(GPU_WRONG, "n1 n2")}},
    {"narrow slots on the only node", 1, "n1", .found = {HARDWARE(PCIE_NARROW, "n1")}},
    {"narrow slots on all nodes", 2, "", .found = {HARDWARE(PCIE_NARROW, "n1 n2")}},
    {"no driver on the only node", 1, "", .found = {PASSED(0, NO_DRIVER, "n1")}},
    {"the same for the doctor", 1, "n1", {PASSED(0, NO_DRIVER, "n1")}, .known_good = true},
};

static void try_row(void **state)
{
    const struct row *row = *state;
    struct findings findings = {0};
    struct strlist excluded = {0};
    for (const struct suspicion *each = row->found; each->nodes; each++) {
        struct finding *finding = findings_raise(&findings, each->id, "%s", row->title);
        strlist_split(&finding->exclude, each->nodes, " ");
        finding->evidence = (struct finding_evidence){each->basis, .passed = each->passed};
    }
    exclusions_decide(&findings, (struct exclusion_step){row->nodes, row->known_good});
    for (size_t i = 0; i < findings.count; i++) {
        const struct finding *finding = findings.items[i];
        bool explained = finding->cure && strstr(finding->cure, "none is excluded");
        assert_int_equal(explained, !finding->exclude.count && row->nodes > 1 &&
                                        finding->severity != SEVERITY_WARNING);
        strlist_add_all(&excluded, &finding->exclude);
    }
    char *list = strlist_join(&excluded, " ");
    assert_string_equal(list, row->excluded);
    free(list);
    strlist_clear(&excluded);
    findings_clear(&findings);
}

static void a_bad_node_explains_its_link(void **state)
{
    (void)state;
    struct findings findings = {0};
    static const char *const ends[][2] = {{"n2", "n4"}, {"n1", "n5"}};
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        struct finding *link = findings_raise(&findings, FINDING_LINK_CORRUPT, "a link");
        strlist_add(&link->nodes, ends[i][0]);
        finding_blame(link, ends[i][1]);
    }
    finding_blame(findings_raise(&findings, FINDING_NODE_CORRUPT, "a node"), "n2");
    exclusions_decide(&findings, (struct exclusion_step){.node_count = 5});
    assert_int_equal(findings.items[0]->exclude.count, 0);
    assert_true(strlist_has(&findings.items[1]->exclude, "n5"));
    assert_true(strlist_has(&findings.items[2]->exclude, "n2"));
    findings_clear(&findings);
}

int main(void)
{
    struct CMUnitTest tests[COUNT_OF(rows) + 1] = {
        [COUNT_OF(rows)] = cmocka_unit_test(a_bad_node_explains_its_link)};
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        tests[i] = (struct CMUnitTest){rows[i].title, try_row, .initial_state = (void *)&rows[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
