/* test_coverage.c - what was wanted against what ran: the verdict, the warnings, and reuse. */
#include "agent/coordinator/coverage.h"
#include "checks/driver.h"
#include "tests/unit/table.h"

#include <stdio.h>

struct row {
    const char *title;
    /* A word for each node: its GPUs, then "p" if it has no port, "g" if it is granted GPUs
     * although none is found, or "f" if they are foreign. */
    const char *nodes;
    /* Of the host, gpu, peer and nccl levels: pass, warn, fail, skipped, needless, or held up. */
    const char *ran;
    const char *checked; /* "ok" and the reusable levels, or the first level that fell short */
    const char *warnings;
    enum check_mode mode;
    const char *sharing;
    enum finding_id gap;   /* of one GPU on n2 */
    enum finding_id found; /* on n2 */
};

static const struct row rows[] = {
    {"healthy", "4 4", "pppp", "ok host gpu peer nccl", .warnings = ""},
    {"a warning that leaves nothing out", "4 4", "pwpp", "ok host gpu peer nccl", "",
     .found = FINDING_ECC},
    {"no GPUs", "0 0", "phhh", "ok host", .warnings = ""},
    {"one node", "4", "hppp", "ok gpu peer nccl", .warnings = ""},
    {"one GPU and no NCCL", "1", "hpns", "ok gpu", .warnings = ""},
    {"no peer access by design", "2 2", "ppnp", "ok host gpu nccl", .warnings = ""},
    {"only the host level is asked for", "4 0g", "phhh", "ok host", "", .mode = CHECKS_HOST},
    {"nothing is asked for", "4p 0f", "hhhh", "ok", "", .mode = CHECKS_OFF},
    {"foreign GPUs that nobody granted", "0f", "hhhh", "ok", .warnings = ""},

    {"a node without a port", "0 0p 0", "hhhh", "host", .warnings = "links_unchecked=n2"},
    {"no node has a port", "1p 1p", "hpnp", "host", .warnings = "links_unchecked=n1,n2"},
    {"granted GPUs that are not found", "0g 0g", "phhh", "gpu", .warnings = "gpus_unchecked=n1,n2"},
    {"the same on one node", "4 0g", "phhh", "gpu", .warnings = "gpus_unchecked=n2"},
    {"foreign GPUs", "0gf", "hhhh", "gpu", .warnings = "gpus_unchecked=n1"},
    {"shards", "1 1", "phhh", "gpu", "gpus_unchecked=n1,n2", .sharing = "shards"},
    {"a shared GPU", "4 4", "pshh", "gpu", "gpus_unchecked=n2", .gap = FINDING_GPUS_SHARED},
    {"a shared GPU with held memory", "4 4", "pshh", "gpu", "gpus_unchecked=n2",
     .gap = FINDING_GPUS_SHARED, .found = FINDING_MEMORY_HELD},
    {"a shared GPU, and no NCCL for the rest", "4 4", "pshs", "gpu",
     "gpus_unchecked=n2 level_unchecked=", .gap = FINDING_GPUS_SHARED},
    {"no NCCL", "2 2", "ppps", "nccl", .warnings = "level_unchecked="},
    {"peers that cannot be mapped", "2", "hpsp", "peer", .warnings = "level_unchecked="},
    {"a skip that nobody foresaw", "2 2", "pshh", "gpu", .warnings = "level_unchecked="},

    {"held memory says why", "4 4", "pshh", "gpu", "", .gap = FINDING_GPUS_FULL,
     .found = FINDING_MEMORY_HELD},
    {"so do kernels that do not load", "4 4", "pshh", "gpu", "", .gap = FINDING_GPUS_UNCHECKED,
     .found = FINDING_KERNELS_UNLOADABLE},
    {"and an unusable NCCL", "4 4", "ppps", "nccl", "", .found = FINDING_NCCL_UNUSABLE},
    {"and a GPU without peers", "4 4", "ppnp", "peer", "", .found = FINDING_PEER_ACCESS},
    {"and an unfinished all-reduce", "0 0", "whhh", "host", "",
     .found = FINDING_ALLREDUCE_UNFINISHED},

    {"a fault", "4 4", "pfhh", "peer", "", .found = FINDING_GPU_WRONG},
    {"a fault beside a gap", "0p 0 0", "fhhh", "roll_call", "links_unchecked=n1",
     .found = FINDING_NODE_CORRUPT},
};

static void play_levels(const char *ran, struct coverage *coverage, struct check_result *results)
{
    static const enum check_level levels[] = {LEVEL_HOST, LEVEL_GPU, LEVEL_PEER, LEVEL_NCCL};
    for (enum check_level level = 0; level < LEVEL_COUNT; level++)
        results[level] = (struct check_result){.status = CHECK_PASS};
    for (size_t i = 0; i < COUNT_OF(levels); i++) {
        results[levels[i]].status = ran[i] == 'p'   ? CHECK_PASS
                                    : ran[i] == 'w' ? CHECK_WARN
                                    : ran[i] == 'f' ? CHECK_FAIL
                                                    : CHECK_SKIPPED;
        coverage->needless |= (unsigned)(ran[i] == 'n') << levels[i];
        coverage->held_up |= (unsigned)(ran[i] == 'h') << levels[i];
    }
}

static void assert_account(const struct row *row, struct checked_scope checked)
{
    struct strlist words = {0};
    strlist_add(&words, checked.complete ? "ok" : checks_level_name(checked.shortfall));
    for (enum check_level level = 0; level <= LEVEL_NCCL; level++)
        if (checked.reusable >> level & 1)
            strlist_add(&words, checks_level_name(level));
    assert_row_list(row->title, &words, row->checked);
}

static void assert_warnings(const struct row *row, const struct findings *findings, size_t first)
{
    struct strlist words = {0};
    for (size_t i = first; i < findings->count; i++) {
        const struct finding *warning = findings->items[i];
        char *nodes = strlist_join(&warning->nodes, ",");
        strlist_addf(&words, "%s=%s", warning->kind, nodes);
        assert_true(warning->severity == SEVERITY_WARNING && warning->cure);
        assert_int_equal(warning->exclude.count, 0);
        free(nodes);
    }
    assert_row_list(row->title, &words, row->warnings);
}

static void each_step_gets_its_account(void **state)
{
    (void)state;
    static const char *const names[] = {"n1", "n2", "n3"};
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++) {
        struct coverage_node nodes[COUNT_OF(names)];
        struct strlist words = words_of(row->nodes);
        for (size_t n = 0; n < words.count; n++) {
            const char *word = words.items[n];
            nodes[n] = (struct coverage_node){names[n], !strchr(word, 'p'), strchr(word, 'g'),
                                              strchr(word, 'f'), (size_t)(*word - '0')};
        }
        struct coverage_step step = {row->mode, nodes, words.count, .sharing = row->sharing};
        struct check_result results[LEVEL_COUNT];
        struct coverage coverage = {0};
        struct findings findings = {0};
        const char *lacking[NEEDS_COUNT];

        coverage_open(&step, lacking, &coverage);
        play_levels(row->ran, &coverage, results);
        if (row->gap)
            coverage_add_gap(&coverage, (struct gap){NEEDS_GPUS, row->gap, "n2", "0:1a", "why"});
        if (row->found)
            strlist_add(&findings_raise(&findings, row->found, "seen")->nodes, "n2");
        size_t first = findings.count;
        assert_account(row, coverage_settle(&step, &coverage, results, &findings));
        assert_warnings(row, &findings, first);

        findings_clear(&findings);
        coverage_clear(&coverage);
        strlist_clear(&words);
    }
}

static void a_driver_that_hides_ungranted_gpus_costs_the_ok(void **state)
{
    (void)state;
    for (enum check_mode mode = CHECKS_AUTO; mode != CHECKS_OFF;
         mode = mode == CHECKS_AUTO ? CHECKS_HOST : CHECKS_OFF) {
        struct coverage_step step = {mode, &(struct coverage_node){.name = "n1"}, .node_count = 1};
        struct check_result results[LEVEL_COUNT];
        struct coverage coverage = {0};
        struct findings findings = {0};
        const char *lacking[NEEDS_COUNT];
        coverage_open(&step, lacking, &coverage);
        play_levels("hhhh", &coverage, results);
        findings_raise(&findings, FINDING_NO_DRIVER, "seen")->severity = SEVERITY_WARNING;
        assert_int_equal(coverage_settle(&step, &coverage, results, &findings).complete,
                         mode == CHECKS_HOST);
        assert_int_equal(findings.count, 1);
        findings_clear(&findings);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_step_gets_its_account),
        cmocka_unit_test(a_driver_that_hides_ungranted_gpus_costs_the_ok),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
