/* test_gpu_health.c - which facts about GPUs and nodes deserve a finding, and how they are told. */
#include "checks/gpu/health.h"
#include "checks/gpu/rdma.h"
#include "common/base/text.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { NODES = 3 };

static const char *const names[NODES] = {"n1", "n2", "n3"};
static const struct gpu_slot slots[NODES] = {
    {0, 0, 0, "0000:01:00.0"}, {1, 1, 0, "0000:02:00.0"}, {2, 2, 0, "0000:03:00.0"}};
static const struct gpu_levels levels = {slots, NODES, names, NODES, .timeout = 1};

/* Compares the findings, as "kind@node,node" with a ! for a fault, and empties the troubles. */
static void expect_findings(struct troubles *troubles, const char *title, const char *expected)
{
    struct findings findings = {0};
    struct text text = {0};
    troubles_report(troubles, &levels, &findings);
    for (size_t i = 0; i < findings.count; i++) {
        const struct finding *finding = findings.items[i];
        char *nodes = strlist_join(&finding->nodes, ",");
        text_printf(&text, "%s%s%s@%s", i ? " " : "", finding->kind,
                    finding->severity == SEVERITY_FAULT ? "!" : "", nodes);
        assert_non_null(finding->cure);
        free(nodes);
    }
    char *actual = text_take(&text);
    if (strcmp(actual, expected) != 0)
        fail_msg("%s: got \"%s\", not \"%s\"", title, actual, expected);
    free(actual);
    findings_clear(&findings);
}

static void gpus_are_judged_against_their_like(void **state)
{
    (void)state;
    static const struct {
        const char *title;
        struct gpu_facts others, middle;
        const char *expected;
    } cases[] = {
        {"nothing known", {.name = ""}, {.name = ""}, ""},
        {"lost", {.name = "A"}, {"A", .lost = true, .ecc_errors = 1}, "gpu_lost!@n2"},
        {"ECC", {.name = "A"}, {"A", .ecc_errors = 2}, "gpu_ecc_errors@n2"},
        {"remap pending", {.name = "A"}, {"A", .remap_pending = true}, "gpu_remap_pending@n2"},
        {"remap failed",
         {.name = "A"},
         {"A", .remap_failed = true, .remap_pending = true},
         "gpu_remap_failed!@n2"},
        {"all slowed", {"A", .slowdown = true}, {"A", .slowdown = true}, "gpu_slowdown@n1,n2,n3"},
        {"fabric",
         {.name = "A"},
         {"A", .fabric_fault = FABRIC_NOT_READY},
         "gpu_fabric_not_ready@n2"},
        {"a bad route",
         {.name = "A"},
         {"A", .fabric_fault = FABRIC_BAD_ROUTE},
         "gpu_fabric_degraded@n2"},
        {"hot", {.name = "A"}, {"A", .hot = true}, "gpu_slowdown@n2"},
        {"reset", {.name = "A"}, {"A", .recovery = RECOVERY_RESET}, "gpu_reset_required!@n2"},
        {"reboot", {.name = "A"}, {"A", .recovery = RECOVERY_REBOOT}, "gpu_reboot_required!@n2"},
        {"drain", {.name = "A"}, {"A", .recovery = RECOVERY_DRAIN}, "gpu_recovery_pending@n2"},
        {"some NVLinks down", {"A", .nvlinks = 12}, {"A", .nvlinks = 10}, "gpu_nvlinks_down@n2"},
        {"all NVLinks down", {"A", .nvlinks = 18}, {"A", .nvlinks = 0}, "gpu_nvlinks_down@n2"},
        {"all down on SXM",
         {"A", .on_board = true, .nvlinks = 6},
         {"A", .on_board = true, .nvlinks = 0},
         "gpu_nvlinks_down@n2"},
        {"a card with no bridge", {"A", .nvlinks = 4}, {"A", .nvlinks = 0}, ""},
        {"NVLinks unknown", {"A", .nvlinks = 18}, {"A", .nvlinks = -1}, ""},
        {"another model", {"A", .nvlinks = 18}, {"B", .nvlinks = 8}, ""},
        {"narrower than the rest",
         {"A", .pcie_width = 16, .pcie_max_width = 16},
         {"A", .pcie_width = 8, .pcie_max_width = 16},
         "gpu_pcie_narrow@n2"},
        {"half the lanes by design",
         {"A", .pcie_width = 8, .pcie_max_width = 16},
         {"A", .pcie_width = 8, .pcie_max_width = 16},
         ""},
        {"a quarter of the lanes",
         {.name = "A"},
         {"B", .pcie_width = 4, .pcie_max_width = 16},
         "gpu_pcie_narrow@n2"},
        {"a stray process",
         {.name = "A"},
         {"A", .total_mib = 81920, .others = 1, .others_mib = 500},
         "gpu_memory_held@n2"},
        {"a monitor", {.name = "A"}, {"A", .total_mib = 81920, .others = 1, .others_mib = 30}, ""},
        {"the driver's own memory", {.name = "A"}, {"A", .total_mib = 15360, .used_mib = 1024}, ""},
        {"a hidden process",
         {.name = "A"},
         {"A", .total_mib = 81920, .used_mib = 60000},
         "gpu_memory_held@n2"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct gpu_facts gpus[NODES] = {cases[i].others, cases[i].middle, cases[i].others};
        struct troubles troubles = {0};
        health_judge_gpus(gpus, NODES, &troubles);
        expect_findings(&troubles, cases[i].title, cases[i].expected);
    }
}

#define NODE(driver, nccl, shm_mib, memlock_kib, uses_rdma) \
    {                                                       \
        0, driver, nccl, shm_mib, memlock_kib, uses_rdma    \
    }
#define PLAIN NODE("1", "2", 4096, 64, false)

static void nodes_are_judged_against_each_other(void **state)
{
    (void)state;
    static const struct {
        const char *title;
        struct node_facts others, middle;
        const char *expected;
    } cases[] = {
        {"low memlock without RDMA", PLAIN, PLAIN, ""},
        {"low memlock with RDMA", NODE("1", "2", -1, -1, true), NODE("1", "2", -1, 64, true),
         "memlock_low@n2"},
        {"small /dev/shm", PLAIN, NODE("1", "2", 64, -1, false), "shm_small@n2"},
        {"another driver", PLAIN, NODE("9", "2", -1, -1, false), "driver_versions_differ@n2"},
        {"another NCCL", PLAIN, NODE("1", "9", -1, -1, false), "nccl_versions_differ@n2"},
        {"versions unknown", NODE("", "", -1, -1, false), PLAIN, ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct node_facts nodes[NODES] = {cases[i].others, cases[i].middle, cases[i].others};
        for (size_t n = 0; n < NODES; n++)
            nodes[n].slot = n;
        struct troubles troubles = {0};
        health_judge_nodes(nodes, NODES, &troubles);
        expect_findings(&troubles, cases[i].title, cases[i].expected);
    }
}

enum { MOST_PORTS = 4 };

/* A letter for each port: up at 400 (F), 200 (H) or, on another model, 25 Gb/s (s); down (-); or
 * waiting for a subnet manager (i). */
static struct rdma_node make_ports(size_t slot, const char *letters, struct rdma_port *ports)
{
    static const char *const port_names[MOST_PORTS] = {"a:1", "b:1", "c:1", "d:1"};
    for (size_t i = 0; letters[i]; i++) {
        ports[i] =
            (struct rdma_port){port_names[i], "fast", PORT_UP, letters[i] == 'F' ? 400 : 200};
        if (letters[i] == 's')
            ports[i] = (struct rdma_port){port_names[i], "storage", PORT_UP, 25};
        if (letters[i] == '-' || letters[i] == 'i')
            ports[i].state = letters[i] == '-' ? PORT_DOWN : PORT_INACTIVE;
    }
    return (struct rdma_node){slot, ports, strlen(letters)};
}

static void rdma_ports_are_judged_against_their_like(void **state)
{
    (void)state;
    static const struct {
        const char *title, *nodes[NODES], *expected;
    } cases[] = {
        {"a port down", {"FF", "F-", "FF"}, "rdma_port_down@n2"},
        {"the only port down", {"F", "-", "F"}, "rdma_port_down@n2"},
        {"a port down next to a spare", {"FF-", "F--", "FF-"}, "rdma_port_down@n2"},
        {"a port down, and a node with no adapter", {"FF-", "F--", ""}, "rdma_port_down@n2"},
        {"spare ports everywhere", {"F-", "F-", "-F"}, ""},
        {"the only port uncabled everywhere", {"-", "-", "-"}, ""},
        {"an uncabled adapter in one node", {"", "-", ""}, ""},
        {"fewer adapters", {"FFF-", "F-", "FFF-"}, ""},
        {"no subnet manager", {"i", "i", "i"}, "rdma_port_down@n1,n2,n3"},
        {"a port at half its rate", {"FF", "FH", "FF"}, "rdma_port_slow@n2"},
        {"one of two nodes at half the rate", {"F", "H", ""}, "rdma_port_slow@n2"},
        {"one node with a faster switch", {"H", "F", "H"}, ""},
        {"a slower port by design", {"FFH", "FFH", "FFH"}, ""},
        {"storage ports", {"FFs", "FFs", "FFs"}, ""},
        {"another adapter under the same name", {"FFF", "FFs", "FFF"}, ""},
        {"slower than its siblings, with no other like", {"", "FFHs", ""}, "rdma_port_slow@n2"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct rdma_port ports[NODES][MOST_PORTS];
        struct rdma_node nodes[NODES];
        for (size_t n = 0; n < NODES; n++)
            nodes[n] = make_ports(n, cases[i].nodes[n], ports[n]);
        struct troubles troubles = {0};
        rdma_judge(nodes, NODES, &troubles);
        expect_findings(&troubles, cases[i].title, cases[i].expected);
    }
}

static void held_memory_is_told_with_node_gpu_and_amount(void **state)
{
    (void)state;
    struct gpu_facts gpu = {"A", .total_mib = 81920, .others = 1, .others_mib = 40960,
                            .other_pid = 77};
    struct troubles troubles = {0};
    struct findings findings = {0};
    health_judge_gpus(&gpu, 1, &troubles);
    troubles_report(&troubles, &levels, &findings);
    assert_string_equal(findings.items[0]->message,
                        "GPU 0000:01:00.0 on n1: another process (77) holds 40960 of 81920 MiB");
    assert_string_equal(findings.items[0]->gpus.items[0], "n1:0000:01:00.0");
    findings_clear(&findings);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gpus_are_judged_against_their_like),
        cmocka_unit_test(nodes_are_judged_against_each_other),
        cmocka_unit_test(rdma_ports_are_judged_against_their_like),
        cmocka_unit_test(held_memory_is_told_with_node_gpu_and_amount),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
