/* test_relaunch.c - the relauncher's decisions, and the notes that it goes by. */
#include "supervisor/relaunch/command_line.h"
#include "supervisor/relaunch/ending.h"
#include "supervisor/relaunch/pool.h"
#include "tests/unit/table.h"

static void spares_take_the_places_of_bad_nodes_in_turn(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        /* bad nodes; the working ones, the spares, and the heir of n2 */
        {"", "n1 n2 n3 | n4 n5 | n2"},      {"n2", "n1 n4 n3 | n5 | n4"},
        {"n2 n2 x9", "n1 n4 n3 | n5 | n4"}, {"n2 n4", "n1 n5 n3 |  | n5"},
        {"n4 n2", "n1 n5 n3 |  | n5"},      {"n3 n1 n2", "n5 n2 n4 |  | n2"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct pool pool;
        struct strlist bad = words_of(rows[i][0]);
        assert_true(pool_init(&pool, "7 n[1-3] n[4-5] /proc/1/fd/333"));
        for (size_t k = 0; k < bad.count; k++)
            assert_int_equal(pool_drop(&pool, bad.items[k]), k < 2 || bad.items[k][0] == 'x');
        char *working = strlist_join(&pool.working, " "), *spares = strlist_join(&pool.spares, " ");
        assert_row(rows[i][0], must_format("%s | %s | %s", working, spares, pool_heir(&pool, "n2")),
                   rows[i][1]);
        free(working);
        free(spares);
        strlist_clear(&bad);
        pool_clear(&pool);
    }
}

static void a_small_step_gets_the_least_busy_nodes(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"", "a b"}, {"a b x", "c d"}, {"a b d", "c b"}, {"a a b b c c d", "d b"}};
    struct strlist nodes = words_of("a b c d");
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct strlist busy = words_of(rows[i][0]), chosen = {0};
        pool_choose(&nodes, &busy, 2, 1, &chosen);
        assert_row_list(rows[i][0], &chosen, rows[i][1]);
        strlist_clear(&busy);
    }
    strlist_clear(&nodes);
}

#define RUNNING .job_runs = true, .asked = true
#define EAGER RUNNING, .launch = LAUNCH_PASSED, .restarts = 1, .has_spares = true
#define FAILED RUNNING, .launch = LAUNCH_PASSED, .status = 1

static void only_a_failure_has_a_sequel(void **state)
{
    (void)state;
    static const struct {
        struct ending ending;
        enum sequel sequel;
    } rows[] = {
        {{EAGER, .status = 1}, SEQUEL_POSTMORTEM},
        {{EAGER, .status = 75}, SEQUEL_POSTMORTEM},
        {{EAGER, .status = 134}, SEQUEL_POSTMORTEM},
        {{EAGER, .status = 0}, SEQUEL_NONE},
        {{EAGER, .status = 0, .node_lost = true}, SEQUEL_POSTMORTEM},
        {{EAGER, .status = 130}, SEQUEL_NONE},
        {{EAGER, .status = 137}, SEQUEL_NONE},
        {{EAGER, .status = 138}, SEQUEL_NONE},
        {{EAGER, .status = 143}, SEQUEL_NONE},
        {{EAGER, .status = 137, .first_failure = 137}, SEQUEL_POSTMORTEM},
        {{EAGER, .status = 143, .first_failure = 1}, SEQUEL_POSTMORTEM},
        {{EAGER, .status = 138, .first_failure = 138}, SEQUEL_NONE},
        {{EAGER, .status = 137, .ended_for_fault = true}, SEQUEL_POSTMORTEM},
        {{EAGER, .status = 137, .only_slurm_knows = true}, SEQUEL_NONE},
        {{EAGER, .status = 143, .only_slurm_knows = true}, SEQUEL_POSTMORTEM},
        {{EAGER, .status = 1, .seconds = 60, .time_limit = 60}, SEQUEL_NONE},
        {{.launch = LAUNCH_PASSED, .restarts = 1, .status = 1, .first_failure = 1}, SEQUEL_NONE},
        {{FAILED, .batch = true, .seconds = 61}, SEQUEL_POSTMORTEM},
        {{FAILED, .batch = true, .seconds = 59}, SEQUEL_NONE},
        {{FAILED, .seconds = 61}, SEQUEL_NONE},
        {{FAILED, .batch = true, .seconds = 61, .postmortem = POSTMORTEM_OFF}, SEQUEL_NONE},
        {{FAILED, .postmortem = POSTMORTEM_ON}, SEQUEL_POSTMORTEM},
        {{.job_runs = true, .launch = LAUNCH_PASSED, .status = 1, .batch = true, .seconds = 61},
         SEQUEL_NONE},
        {{RUNNING, .launch = LAUNCH_UNCHECKED, .status = 1, .restarts = 1}, SEQUEL_NONE},
        {{RUNNING, .launch = LAUNCH_STOPPED, .status = 75, .restarts = 1}, SEQUEL_NONE},
        {{RUNNING, .launch = LAUNCH_STOPPED, .status = 137, .has_spares = true}, SEQUEL_REPLACE},
        {{RUNNING, .status = 75, .has_spares = true}, SEQUEL_REPEAT_CHECK},
        {{RUNNING, .status = 137, .has_spares = true}, SEQUEL_SEEK_DEAD},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (ending_decide(&rows[i].ending) != rows[i].sequel)
            fail_msg("row %zu gives %d", i, ending_decide(&rows[i].ending));
}

static void a_time_limit_is_read_in_all_its_forms(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"2", "120"},       {"2:03", "123"},         {"1:02:03", "3723"}, {"1-2", "93600"},
        {"1-2:3", "93780"}, {"1-02:03:04", "93784"}, {"UNLIMITED", "0"},  {"", "0"}};
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_row(rows[i][0], must_format("%ld", ending_time_limit(rows[i][0])), rows[i][1]);
}

static void flags_are_changed_and_the_program_is_not(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"srun a -r1", "srun --x=1 a -r1"},
        {"srun -l -- a", "srun -l --x=1 -- a"},
        {"srun -r 1 -N2 a", "srun -N2 --x=1 a"},
        {"srun -lr1 --rel 2 --relative=3 a", "srun -l --x=1 a"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct strlist words = words_of(rows[i][0]);
        command_line_drop_relative(&words);
        command_line_add(&words, "--x=%d", 1);
        assert_row_list(rows[i][0], &words, rows[i][1]);
    }
    struct strlist words = words_of("srun --bcast=/tmp/a --epilog e -n2 --multi-prog "
                                    "--container-save=s --container-image i a.conf b");
    command_line_only_check(&words, false);
    assert_row_list("a check", &words,
                    "srun -n2 --container-image i --input=none --output=none --error=none "
                    "--job-name=ddp-check true");
    words = words_of("srun -n2 env -u A B=1 ./train.sh C=2");
    command_line_only_check(&words, true);
    assert_row_list("a script's check", &words,
                    "srun -n2 --input=none --output=none --error=none --job-name=ddp-check "
                    "env -u A B=1 sh -c true");
}

static void a_step_takes_as_many_nodes_as_with_slurm(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"srun a", "4"},       {"srun -N2 a", "2"}, {"srun -n1 a", "1"},    {"srun -N2-9 a", "4"},
        {"srun -N1-3 a", "3"}, {"srun -N5 a", "5"}, {"srun -N3 -n2 a", "2"}};
    char *env[] = {"SLURM_JOB_NUM_NODES=4", "SLURM_NTASKS=8", NULL};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct strlist words = words_of(rows[i][0]);
        assert_row(rows[i][0], must_format("%ld", command_line_node_count(&words, env, 4)),
                   rows[i][1]);
        strlist_clear(&words);
    }
}

static void an_address_is_told_from_a_mere_mention(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"srun a --master_addr=n1", "dials"},
        {"srun a --master-addr n1-ib", "dials"},
        {"srun sh -c a~--main_process_ip~n1~b", "dials"},
        {"srun a --url tcp://n1", "dials"},
        {"srun a n1.cluster:29500", "dials"},
        {"srun a --master_addr=n10", "no"},
        {"srun a -n1 /data/n1/x FAULT=flip@n1:0", "no"},
        {"srun -x n1 -o n1:2024 a", "no"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct strlist words = words_of(rows[i][0]);
        assert_row(rows[i][0], must_strdup(command_line_dials(&words, "n1") ? "dials" : "no"),
                   rows[i][1]);
        strlist_clear(&words);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spares_take_the_places_of_bad_nodes_in_turn),
        cmocka_unit_test(a_small_step_gets_the_least_busy_nodes),
        cmocka_unit_test(only_a_failure_has_a_sequel),
        cmocka_unit_test(a_time_limit_is_read_in_all_its_forms),
        cmocka_unit_test(flags_are_changed_and_the_program_is_not),
        cmocka_unit_test(a_step_takes_as_many_nodes_as_with_slurm),
        cmocka_unit_test(an_address_is_told_from_a_mere_mention),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
