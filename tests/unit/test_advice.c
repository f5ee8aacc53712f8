/* test_advice.c - which launches are warned or refused, and with what cure. */
#include "preflight/head/advice.h"
#include "tests/unit/table.h"

static const struct row {
    const char *command;
    struct advice_node nodes[2]; /* name, tasks, GPUs, CPUs */
    struct advice_input rest;
    const char *kinds; /* with a ! for a refusal */
    const char *cure;  /* part of the first one's */
} rows[] = {
#define PLAIN            \
    {                    \
        .lenient = false \
    }
    {"python", {{"n1", 4, 4, 8}, {"n2", 4, 4, 8}}, PLAIN, "", NULL},
    {"python", {{"n1", 2, 4, 8}}, PLAIN, "", NULL},
    {"python", {{"n1", 8, 0, 8}}, PLAIN, "", NULL},
    {"python",
     {{"n1", 1, 2, 2}},
     PLAIN,
     "one_task_many_gpus",
     "--ntasks-per-node=2, or put ddp-run"},
    {"python", {{"n1", 1, 2, 1}}, PLAIN, "one_task_many_gpus few_cpus", NULL},
    {"python", {{"n1", 1, 2, 2}}, {.launch.mode = ENV_NODE}, "", NULL},
    {"python", {{"n1", 1, 2, 2}}, {.launch.submitit = true}, "", NULL},
    {"bash job.sh", {{"n1", 1, 2, 2}}, PLAIN, "", NULL},
    {"torchrun t.py", {{"n1", 1, 8, 8}}, PLAIN, "", NULL},
    {"python", {{"n1", 3, 8, 3}}, PLAIN, "few_cpus", "--cpus-per-task=3"},
    {"python", {{"n1", 4, 4, 0}}, PLAIN, "", NULL},
    {"python", {{"n1", 3, 2, 3}, {"n2", 1, 2, 2}}, PLAIN, "uneven_layout!", "--ntasks-per-node=2"},
    {"python", {{"n1", 3, 2, 3}, {"n2", 1, 2, 2}}, {.lenient = true}, "uneven_layout", NULL},
    {"python", {{"n1", 8, 4, 8}, {"n2", 8, 4, 8}}, PLAIN, "shared_gpus", "--ntasks-per-node=4"},
    {"python", {{"n1", 5, 5, 5}, {"n2", 3, 3, 3}}, PLAIN, "unequal_nodes", "--ntasks-per-node"},
    {"python", {{"n1", 1, 0, 1}, {"n2", 4, 4, 4}}, PLAIN, "unequal_nodes", NULL},
    {"torchrun --nproc-per-node=4 t.py",
     {{"n1", 4, 4, 4}},
     PLAIN,
     "launcher_per_task!",
     "--ntasks-per-node=1"},
    {"torchrun t.py", {{"n1", 4, 4, 4}}, {.lenient = true}, "launcher_per_task", NULL},
    {"torchrun t.py", {{"n1", 4, 4, 4}}, {.launch.mode = ENV_RANKS}, "", NULL},
    {"accelerate launch", {{"n1", 2, 0, 2}}, PLAIN, "launcher_per_task!", "leave accelerate out"},
    {"torchrun --standalone --nproc-per-node=2 t.py", {{"n1", 2, 4, 4}}, PLAIN, "", NULL},
    {"torchrun --standalone --nproc-per-node=4 t.py",
     {{"n1", 2, 4, 4}},
     PLAIN,
     "launcher_per_task!",
     NULL},
    {"job",
     {{"n1", 1, 1, 1}},
     {.launch.batch = true, .job_nodes = 4},
     "forgotten_srun",
     "put srun"},
    {"job",
     {{"n1", 1, 0, 4}},
     {.launch.batch = true, .job_nodes = 1, .job_tasks = 4},
     "forgotten_srun",
     NULL},
    {"job",
     {{"n1", 1, 2, 1}},
     {.launch.batch = true, .job_nodes = 1},
     "few_cpus",
     "--cpus-per-task=2"},
    {"job", {{"n1", 1, 2, 2}}, {.launch.batch = true, .job_nodes = 1, .job_tasks = 1}, "", NULL},
};

static struct findings advise(const struct row *row)
{
    struct strlist words = words_of(row->command);
    struct advice_input input = row->rest;
    input.nodes = row->nodes;
    input.node_count = row->nodes[1].name ? 2 : 1;
    input.launch.command = command_classify(words.items);
    input.launch.nodes = (long)input.node_count;
    for (size_t n = 0; n < input.node_count; n++) {
        if (row->nodes[n].tasks > input.launch.most_tasks)
            input.launch.most_tasks = row->nodes[n].tasks;
        if (row->nodes[n].gpus > input.launch.most_gpus)
            input.launch.most_gpus = row->nodes[n].gpus;
    }
    struct findings findings = {0};
    advice_give(&input, &findings);
    strlist_clear(&words);
    return findings;
}

static void each_mistake_gets_one_finding_and_its_cure(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct findings findings = advise(&rows[i]);
        struct strlist kinds = {0};
        for (size_t k = 0; k < findings.count; k++) {
            const struct finding *finding = findings.items[k];
            strlist_addf(&kinds, "%s%s", finding->kind,
                         finding->severity == SEVERITY_REFUSAL ? "!" : "");
            assert_non_null(finding->cure);
            assert_int_equal(finding->exclude.count, 0);
            if (k == 0 && rows[i].cure && !strstr(finding->cure, rows[i].cure))
                fail_msg("row %zu: %s", i, finding->cure);
        }
        char *label = must_format("row %zu, %s", i, rows[i].command);
        assert_row_list(label, &kinds, rows[i].kinds);
        free(label);
        findings_clear(&findings);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_mistake_gets_one_finding_and_its_cure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
