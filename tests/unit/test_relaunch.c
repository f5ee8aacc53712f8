/* test_relaunch.c - how the relauncher chooses nodes, and changes srun's command line. */
#include "supervisor/relaunch/command_line.h"
#include "supervisor/relaunch/addresses.h"
#include "supervisor/relaunch/pool.h"
#include "tests/unit/table.h"

static void spares_take_the_places_of_bad_nodes_in_turn(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        /* bad nodes; the working ones, the spares, and what replaces n2 */
        {"", "n1 n2 n3 | n4 n5 | n2"},
        {"n2", "n1 n4 n3 | n5 | n4"},
        {"n2:suspect n4:dead", "n1 n5 n3 |  | n5"},
        {"n2 n2 x9", "n1 n4 n3 | n5 | n4"},
        {"n2 n4", "n1 n5 n3 |  | n5"},
        {"n4 n2", "n1 n5 n3 |  | n5"},
        {"n3 n1 n2", "n5 n2 n4 |  | n2"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct pool pool;
        struct strlist bad = words_of(rows[i][0]);
        assert_true(pool_init(&pool, "7 n[1-3] n[4-5] /proc/1/fd/333"));
        for (size_t k = 0; k < bad.count; k++)
            assert_int_equal(pool_drop(&pool, bad.items[k]), k < 2 || bad.items[k][0] == 'x');
        char *working = strlist_join(&pool.working, " "), *spares = strlist_join(&pool.spares, " ");
        assert_row(rows[i][0],
                   must_format("%s | %s | %s", working, spares, pool_replacement(&pool, "n2")),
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
    /* The word before, the text, and what becomes of it when n1 is n2 and 10.0.0.1 is 10.0.0.2. */
    static const char *const rows[][3] = {
        {"a", "--master_addr=n1", "--master_addr=n2"},
        {"--master-addr", "n1-ib", "n2-ib"},
        {"-c", "a --main_process_ip n1 --out runs/n1/", "a --main_process_ip n2 --out runs/n1/"},
        {"--url", "tcp://n1", "tcp://n2"},
        {"a", "n1.cluster:29500", "n2.cluster:29500"},
        {"-c", "a --rdzv_endpoint \"n1\":$PORT", "a --rdzv_endpoint \"n2\":$PORT"},
        {"", "MASTER_ADDR=n1", "MASTER_ADDR=n2"},
        {"", "head_node=n1", "head_node=n2"},
        {"", "LAUNCH=a --x 10.0.0.1 runs/10.0.0.1/", "LAUNCH=a --x 10.0.0.2 runs/10.0.0.1/"},
        {"a", "--master_addr=n10 --ip 10.0.0.11 110.0.0.1", ""},
        {"a", "-n1 /data/n1/x FAULT=flip@n1:0 --skip n1 --name=n1 n1:/data", ""},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        char *moved = addresses_replace(rows[i][0], rows[i][1], "n1", "n2");
        if (!moved)
            moved = addresses_replace(rows[i][0], rows[i][1], "10.0.0.1", "10.0.0.2");
        assert_row(rows[i][1], moved ? moved : must_strdup(""), rows[i][2]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spares_take_the_places_of_bad_nodes_in_turn),
        cmocka_unit_test(a_small_step_gets_the_least_busy_nodes),
        cmocka_unit_test(flags_are_changed_and_the_program_is_not),
        cmocka_unit_test(a_step_takes_as_many_nodes_as_with_slurm),
        cmocka_unit_test(an_address_is_told_from_a_mere_mention),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
