/* test_outcome.c - what follows from findings: the lines printed, the report's name, a requeue. */
#include "common/findings/policy.h"
#include "common/findings/print.h"
#include "common/findings/report.h"
#include "common/findings/report_name.h"
#include "common/slurm/requeue.h"
#include "tests/unit/table.h"

static struct finding *warn(struct findings *findings, const char *message, const char *cure)
{
    struct finding *finding = findings_raise(findings, FINDING_SHM_SMALL, "%s", message);
    free(finding->cure);
    finding->cure = must_strdup(cure);
    return finding;
}

static void warnings_come_first_and_one_exclude_last(void **state)
{
    (void)state;
    struct findings findings = {0};
    assert_row("no findings", print_format_findings(&findings), "");
    finding_blame(findings_raise(&findings, FINDING_NO_FREE_PORT, "n3 is cut\noff"), "n3");
    warn(&findings, "too few", "ask for more");
    finding_blame(findings_raise(&findings, FINDING_LOST_TASK, "n2 is lost"), "n2");
    assert_row("three kinds", print_format_findings(&findings),
               "ddp: warning: too few\n"
               "ddp:   ask for more\n"
               "ddp: error: n3 is cut?off\n"
               "ddp: error: n2 is lost\n"
               "ddp:   run again with --exclude=n[2-3], and send this message to your "
               "administrator\n");
    findings_clear(&findings);
}

static void many_of_a_kind_are_summed_up(void **state)
{
    (void)state;
    struct findings findings = {0};
    for (int n = 1; n <= 6; n++) {
        char message[] = "on n?";
        message[4] = (char)('0' + n);
        strlist_addf(&warn(&findings, message, n == 1 ? "mend it" : "enlarge it")->nodes, "n%d", n);
    }
    assert_row("six alike", print_format_findings(&findings),
               "ddp: warning: on n1\n"
               "ddp:   mend it\n"
               "ddp: warning: on n2\n"
               "ddp: warning: on n3\n"
               "ddp:   and 3 more like that, on n[4-6]\n"
               "ddp:   enlarge it\n");
    findings_clear(&findings);
}

static void the_reports_name_takes_slurms_patterns(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"r.json", "r.json"}, {"%j/%s-%J", "42/7-42.7"}, {"%%j", "%j"},  {"%A_%a", "40_2"},
        {"%N-%n", "n3-1"},    {"%x-%5j", "train-00042"}, {"%q%", "%q%"},
    };
    struct request request = {.slurm = {.job = "42", .step = "7"},
                              .layout = {.node_name = "n3", .node = 1}};
    request.env = words_of("SLURM_ARRAY_JOB_ID=40 SLURM_ARRAY_TASK_ID=2 SLURM_JOB_NAME=train");
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        snprintf(request.options.text[OPTION_REPORT], OPTION_MAX_VALUE, "%s", rows[i][0]);
        assert_row(rows[i][0], report_name(&request, REPORT_OF_USER), rows[i][1]);
    }
    request_clear(&request);
}

static void a_job_is_requeued_only_with_a_new_exclusion(void **state)
{
    (void)state;
#define BATCH .batch = true, .may_requeue = true
    static const struct {
        struct job_record job;
        const char *blamed, *outcome;
    } rows[] = {
        {{BATCH}, "n2", "exclude n2"},
        {{BATCH, .excluded = "n[1,7]", .restarts = 1}, "n2 n1", "exclude n[1-2,7]"},
        {{BATCH, .required = "n1"}, "n2", "exclude n2"},
        {{BATCH}, "", "there is no further node to exclude"},
        {{BATCH, .excluded = "n2"}, "n2", "there is no further node to exclude"},
        {{BATCH, .required = "n[1-2]"}, "n2", "the job asks for that node with --nodelist"},
        {{BATCH, .restarts = 2}, "n2", "it has been restarted twice already"},
        {{.may_requeue = true}, "n2", "only a batch job can be requeued"},
        {{.batch = true}, "n2", "the job does not allow it; submit it with --requeue"},
        {{BATCH, .het_leader = 41}, "n2", "the job is heterogeneous"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        char *exclusions = NULL;
        struct records sent = {.jobs = (struct job_record *)&rows[i].job, .job_count = 1}, got;
        wire_copy(&records_type, &sent, &got);
        struct strlist blamed = words_of(rows[i].blamed);
        const char *objection = requeue_decide(got.jobs, &blamed, &exclusions);
        assert_row(rows[i].outcome,
                   objection ? must_strdup(objection) : must_format("exclude %s", exclusions),
                   rows[i].outcome);
        strlist_clear(&blamed);
        records_clear(&got);
        free(exclusions);
    }
}

static void adopt(const char *settings, struct request_origin origin)
{
    static struct options options;
    char error[OPTION_ERROR_SIZE];
    struct strlist words = words_of(settings);
    options_init(&options);
    assert_true(options_read_site(&options, (int)words.count, words.items, error));
    policy_adopt(&options, origin, true);
    strlist_clear(&words);
}

static void the_policy_decides_what_is_printed_and_how_grave(void **state)
{
    (void)state;
    /* Of a warning about the launch, one that blames n2, and an error that blames n3. */
    static const struct {
        const char *settings;
        bool by_default;
        const char *printed;
    } rows[] = {
        {"", false, "warning:cpus warning:ecc error:lost --exclude=n[2-3],"},
        {"ignore=gpu_ecc_errors", false, "warning:cpus error:lost --exclude=n3,"},
        {"ignore=few_cpus,lost_task", false, "warning:ecc error:lost --exclude=n[2-3],"},
        {"ignore=few_cpus,gpu_ecc_errors fatal=gpu_ecc_errors", false,
         "error:ecc error:lost --exclude=n[2-3],"},
        {"", true, "warning:ecc error:lost --exclude=n[2-3],"},
        {"explain", true, "warning:cpus warning:ecc error:lost --exclude=n[2-3],"},
        {"fatal=few_cpus", true, "warning:ecc error:cpus error:lost --exclude=n[2-3],"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct findings findings = {0};
        struct strlist seen = {0};
        adopt(rows[i].settings, (struct request_origin){.by_default = rows[i].by_default});
        findings_raise(&findings, FINDING_FEW_CPUS, "cpus");
        finding_blame(findings_raise(&findings, FINDING_ECC, "ecc"), "n2");
        finding_blame(findings_raise(&findings, FINDING_LOST_TASK, "lost"), "n3");
        char *lines = print_format_findings(&findings);
        struct strlist words = {0};
        strlist_split(&words, lines, " \n");
        for (char **word = words.items; *word; word++) {
            if (strcmp(*word, "warning:") == 0 || strcmp(*word, "error:") == 0)
                strlist_addf(&seen, "%s%s", word[0], word[1]);
            else if (text_after(*word, "--exclude="))
                strlist_add(&seen, *word);
        }
        assert_row_list(rows[i].settings, &seen, rows[i].printed);
        strlist_clear(&words);
        free(lines);
        findings_clear(&findings);
    }
    adopt("fatal=few_cpus,gpu_ecc_errors", (struct request_origin){0});
    assert_int_equal(policy_severity(FINDING_FEW_CPUS), SEVERITY_REFUSAL);
    assert_int_equal(policy_severity(FINDING_ECC), SEVERITY_FAULT);
}

static void a_cure_for_a_timeout_raises_one_phase_and_keeps_the_others(void **state)
{
    (void)state;
    static const struct {
        const char *settings, *cure;
        struct request_origin origin;
        const char *spelt;
    } rows[] = {
        {"", "so {more link time}.", {0}, "so run srun with --ddp-timeout=link:20."},
        {"timeout=20",
         "{more gpu time}",
         {.batch = true},
         "run sbatch with --ddp-timeout=arrival:20,link:20,gpu:180"},
        {"timeout=gpu:300",
         "{more arrival time}",
         {.by_ddp_run = true},
         "run with --timeout=arrival:2400,gpu:300"},
        {"max_timeout=9", "{more link time}", {0}, "run srun with --ddp-timeout=link:9"},
        {"max_timeout=9",
         "{more gpu time}",
         {0},
         "ask your administrator to raise max_timeout, which allows 9 s"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        adopt(rows[i].settings, rows[i].origin);
        assert_row(rows[i].cure, policy_spell_cure(rows[i].cure), rows[i].spelt);
    }
}

static void no_cure_names_the_timeout_without_its_value(void **state)
{
    (void)state;
    adopt("", (struct request_origin){0});
    for (enum finding_id id = 0; id < FINDING_COUNT; id++) {
        for (enum audience reader = 0; reader < READER_COUNT; reader++) {
            const char *cure = catalogue[id].cures[reader];
            char *spelt = policy_spell_cure(cure ? cure : "");
            if (cure && (strstr(cure, "-timeout") || strstr(spelt, "{more")))
                fail_msg("%s: %s", catalogue[id].kind, cure);
            free(spelt);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(warnings_come_first_and_one_exclude_last),
        cmocka_unit_test(many_of_a_kind_are_summed_up),
        cmocka_unit_test(the_reports_name_takes_slurms_patterns),
        cmocka_unit_test(a_job_is_requeued_only_with_a_new_exclusion),
        cmocka_unit_test(the_policy_decides_what_is_printed_and_how_grave),
        cmocka_unit_test(a_cure_for_a_timeout_raises_one_phase_and_keeps_the_others),
        cmocka_unit_test(no_cure_names_the_timeout_without_its_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
