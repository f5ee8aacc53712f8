/* test_options.c - the values of every setting, and how flags are found on srun's command line. */
#include "common/findings/kinds.h"
#include "common/launch/srun_args.h"
#include "tests/unit/table.h"

static struct options options;
static char error[OPTION_ERROR_SIZE];

static bool configure(const char *arguments)
{
    struct strlist words = words_of(arguments);
    options_init(&options);
    bool valid = options_read_site(&options, (int)words.count, words.items, error);
    strlist_clear(&words);
    return valid;
}

static void defaults_are_the_documented_ones(void **state)
{
    (void)state;
    assert_true(configure(""));
    assert_true(!options.on && options.enabled && !options.explain);
    assert_true(options.check == CHECKS_AUTO && options.bind == BIND_AUTO);
    assert_true(options.env == ENV_AUTO && options.on_fail == ON_FAIL_ABORT);
    assert_true(options.ports.first == 25000 && options.ports.last == 29399);
}

static void good_values_are_taken_in_any_case(void **state)
{
    (void)state;
    assert_true(configure("DEFAULT=Yes check=FULL bind=single env=torchrun on-fail=requeue explain "
                          "bootstrap=direct ports=1024-1039 enabled=0 interface=ib0,eth0"));
    assert_true(options.on && !options.enabled && options.explain);
    assert_true(options.check == CHECKS_FULL && options.bind == BIND_SINGLE);
    assert_true(options.env == ENV_TORCHRUN && options.on_fail == ON_FAIL_REQUEUE);
    assert_true(options.bootstrap == BOOTSTRAP_DIRECT && options.ports.last == 1039);
    assert_string_equal(options.text[OPTION_INTERFACE], "ib0,eth0");
    assert_true(configure("check=false") && options.check == CHECKS_OFF);
    assert_true(configure("check=host") && !options_check_gpus(&options));
}

static void bad_values_change_nothing_and_name_the_good(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"default", "write default=on or default=off"},
        {"check=on", "check=on is not valid: write auto, off, host or full"},
        {"check=aut", "auto, off, host or full"},
        {"check=auto|off", "auto, off, host or full"},
        {"bind=\033[2J", "bind=?[2J is not valid"},
        {"timeout=0", "from 1 to 86400"},
        {"timeout=1.5", "from 1 to 86400"},
        {"timeout=nccl:5", "arrival:600,link:5,gpu:180"},
        {"timeout=link:9,gpu:0", "from 1 to 86400"},
        {"timeout=link:9,link:8", "for each phase"},
        {"timeout=1,5", "for each phase"},
        {"timeout=link:9,", "for each phase"},
        {"ignore=", "kinds of warning"},
        {"fatal=few_cpus;shm_small", "kinds of warning"},
        {"interface=\"eth0", "interface names"},
        {"min_busbw=0,5", "min_busbw=0,5 is not valid: write GB/s with a decimal point"},
        {"max_timeout=86401", "from 1 to 86400"},
        {"report=", "a file name"},
        {"report=/dev/stdout", "/dev/stderr"},
        {"nccl=libnccl.so", "an absolute path"},
        {"interface=eth0,", "interface names"},
        {"interface=sixteen-letters0", "interface names"},
        {"ports=25000", "FIRST-LAST"},
        {"ports=25000-25014", "at least 16"},
        {"ports=1000-2000", "between 1024 and 65535"},
        {"ports=65000-65536", "between 1024 and 65535"},
        {"min_busbw=-1", "GB/s"},
        {"min_busbw=1.2.3", "GB/s"},
        {"min_busbw=:5", "GB/s"},
        {"min_busbw=5,", "GB/s"},
        {"chekc=off", "chekc=off is not a setting; the settings are default, check,"},
    };
    static struct options untouched;
    options_init(&untouched);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (configure(rows[i][0]) || !strstr(error, rows[i][1]))
            fail_msg("%s: %s", rows[i][0], error);
        assert_memory_equal(&options, &untouched, sizeof(options));
    }
}

static void the_first_error_is_told_and_the_rest_still_applies(void **state)
{
    (void)state;
    assert_false(configure("bind=x env=y enabled=no"));
    assert_non_null(text_after(error, "bind=x"));
    assert_false(options.enabled);
}

static void a_value_has_a_longest_length(void **state)
{
    (void)state;
    char *value = must_format("%0*d", OPTION_MAX_VALUE + 1, 0);
    assert_false(options_set(&options, OPTION_REPORT, value, "report", error));
    assert_true(options_set(&options, OPTION_REPORT, value + 1, "report", error));
    assert_string_equal(options.text[OPTION_REPORT], value + 1);
    free(value);
}

static void timeouts_and_floors_follow_the_site(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"", "600 180 5, 0"},
        {"timeout=30", "30 30 30, 0"},
        {"max_timeout=60", "60 60 5, 0"},
        {"timeout=900 max_timeout=60", "60 60 60, 0"},
        {"timeout=link:20", "600 180 20, 0"},
        {"timeout=GPU:9,arrival:7", "7 9 5, 0"},
        {"timeout=gpu:90,30", "30 90 30, 0"},
        {"timeout=gpu:90 timeout=link:20", "600 90 20, 0"},
        {"timeout=gpu:90 timeout=20", "20 20 20, 0"},
        {"timeout=link:900 max_timeout=200", "200 180 200, 0"},
        {"timeout='30' \"min_busbw=2\"", "30 30 30, 2"},
        {"min_busbw=0.5", "600 180 5, 0.5"},
        {"min_busbw=gpu:40,10", "600 180 5, 40"},
        {"min_busbw=10,gpu2:40,gp:30", "600 180 5, 10"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        assert_true(configure(rows[i][0]));
        struct timeouts waits = options_timeouts(&options);
        assert_row(rows[i][0],
                   must_format("%g %g %g, %g", waits.arrival, waits.gpu, waits.link,
                               options_floor(&options, "gpu")),
                   rows[i][1]);
    }
}

static void a_bare_ddp_from_yaml_is_told_to_use_quotes(void **state)
{
    (void)state;
    assert_false(options_set(&options, OPTION_DDP, "--error=log", "--ddp", error));
    assert_non_null(strstr(error, "write --ddp=on"));
    assert_non_null(strstr(error, "ddp: \"on\""));
}

static void kinds_are_held_against_the_catalogue(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"ignore=few_cpus,SHM-small fatal=gpu_lost,node_slow", NULL},
        {"ignore=none", NULL},
        {"ignore=few_cpus,few", "few is not a kind of warning"},
        {"fatal=few_cpus2", "few_cpus2 is not a kind of warning"},
        {"ignore=gpu_lost", "gpu_lost is an error"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        assert_true(configure(rows[i][0]));
        bool known = kinds_confirm_site(&options, error);
        if (rows[i][1] ? known || !strstr(error, rows[i][1]) : !known)
            fail_msg("%s: %s", rows[i][0], error);
    }
}

static void note(struct strlist *found, const char *label, const char *value)
{
    if (value)
        strlist_addf(found, "%s=%s", label, value);
}

static void sruns_flags_are_told_from_the_programs(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"srun", ""},
        {"srun --ddp=on train", "ddp=on run=train"},
        {"srun --ddp on -N 2 train", "ddp=on run=train"},
        {"srun train --ddp=on --mpi=pmi2", "run=train"},
        {"srun -- train --ddp=on", "run=train"},
        {"srun -J --ddp=on train", "run=train"},
        {"srun --job-name x --label --ddp=on --ddp=off train", "ddp=off run=train"},
        {"srun --ddp-explain train", "explain= run=train"},
        {"srun --ddp-ch=off --exclusive train", "check=off run=train"},
        {"srun --wait 5 --container /c --exclude n1 train", "run=train"},
        {"srun -F hosts -b now --ddp=on train", "ddp=on run=train"},
        {"srun -lun4 -K train", "n=4 K= run=train"},
        {"srun -n 1 -K0 --mpi pmix train", "mpi=pmix n=1 K=0 run=train"},
        {"srun --ntasks-per-node=1 --kill-on-bad-exit=0 train", "K=0 run=train"},
        {"srun --cpu_bind=cores --gpus-per-task 1 train", "cpus=cores gpus=1 run=train"},
        {"srun --gpus-per-node=1 --cpus-per-task=2 train", "run=train"},
        {"srun --pty bash", "pty= run=bash"},
        {"srun --het-group 0,1 train", "group=0,1 run=train"},
        {"srun -n1 first --mpi=x : --ddp=on -n2 second", "ddp=on n=2 run=first het"},
        {"srun -n1 : -n2 train", "n=2 run=train het"},
        {"srun --ddp=on --spread-segments train -n 1", "ddp=on run=train"},
        {"srun --ddp=on --new-switch sh -n 1 --mpi=x", "ddp=on run=sh"},
        {"srun --new-switch /bin/sh", "run=/bin/sh"},
        {"srun --new-switch -n2 --new-size 4 --new-folder /bin --new-file /dev/null train",
         "n=2 run=train"},
        {"srun --new-name sh --ddp=on train", "ddp=on run=train"},
        {"srun --partition test --job-n sh --task-prolog /bin/sh -n2 train", "n=2 run=train"},
        {"srun --ddp", "ddp="},
        {"srun -n", "n="},
        {"srun --", ""},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct strlist words = words_of(rows[i][0]), found = {0};
        struct srun_args args = srun_args_scan(words.items);
        note(&found, "ddp", args.own[OPTION_DDP]);
        note(&found, "check", args.own[OPTION_CHECK]);
        note(&found, "explain", args.own[OPTION_EXPLAIN]);
        note(&found, "mpi", args.mpi);
        note(&found, "n", args.ntasks);
        note(&found, "K", args.kill_on_bad_exit);
        note(&found, "cpus", args.cpu_bind);
        note(&found, "gpus", args.gpus_per_task);
        note(&found, "pty", args.pty);
        note(&found, "group", args.het_group);
        note(&found, "run", args.command ? args.command[0] : NULL);
        if (args.heterogeneous)
            strlist_add(&found, "het");
        assert_row_list(rows[i][0], &found, rows[i][1]);
        strlist_clear(&words);
    }
}

static void a_verbose_cpu_bind_is_no_binding(void **state)
{
    (void)state;
    assert_false(srun_args_bind_cpus(NULL));
    assert_false(srun_args_bind_cpus("verbose"));
    assert_false(srun_args_bind_cpus("q"));
    assert_true(srun_args_bind_cpus("v,cores"));
    assert_true(srun_args_bind_cpus("none"));
    assert_true(srun_args_bind_cpus("quiet,mask_cpu:0x1,0x2"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_are_the_documented_ones),
        cmocka_unit_test(good_values_are_taken_in_any_case),
        cmocka_unit_test(bad_values_change_nothing_and_name_the_good),
        cmocka_unit_test(the_first_error_is_told_and_the_rest_still_applies),
        cmocka_unit_test(a_value_has_a_longest_length),
        cmocka_unit_test(timeouts_and_floors_follow_the_site),
        cmocka_unit_test(a_bare_ddp_from_yaml_is_told_to_use_quotes),
        cmocka_unit_test(kinds_are_held_against_the_catalogue),
        cmocka_unit_test(sruns_flags_are_told_from_the_programs),
        cmocka_unit_test(a_verbose_cpu_bind_is_no_binding),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
