/* test_outcome.c - what follows from findings: the lines printed, the report's name, a requeue. */
#include "findings/print.h"
#include "findings/report.h"
#include "preflight/slurm/requeue.h"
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

static void the_reports_name_takes_job_and_step(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"r.json", "r.json"}, {"%j/%s-%j", "42/batch-42"}, {"%%j", "%j"}, {"%n%", "%n%"}};
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_row(rows[i][0], report_path(rows[i][0], "42", "batch"), rows[i][1]);
}

static void a_job_is_requeued_only_with_a_new_exclusion(void **state)
{
    (void)state;
    /* The fields that differ from a fresh batch job's, the nodes blamed, and the outcome. */
    static const char *const rows[][3] = {
        {"", "n2", "exclude n2"},
        {"ExcNodeList=n[1,7] Restarts=1", "n2 n1", "exclude n[1-2,7]"},
        {"ReqNodeList=n1", "n2", "exclude n2"},
        {"", "", "there is no further node to exclude"},
        {"ExcNodeList=n2", "n2", "there is no further node to exclude"},
        {"ReqNodeList=n[1-2]", "n2", "the job asks for that node with --nodelist"},
        {"Restarts=2", "n2", "it has been restarted twice already"},
        {"BatchFlag=0", "n2", "only a batch job can be requeued"},
        {"Requeue=0", "n2", "the job does not allow it; submit it with --requeue"},
        {"HetJobId=41", "n2", "the job is heterogeneous"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        char *exclusions = NULL;
        char *record = must_format("JobId=42 %s\n   Requeue=1 Restarts=0 BatchFlag=1\n"
                                   "   ReqNodeList=(null) ExcNodeList=(null)\n",
                                   rows[i][0]);
        struct strlist blamed = words_of(rows[i][1]);
        const char *objection = requeue_decide(record, &blamed, &exclusions);
        assert_row(record,
                   objection ? must_strdup(objection) : must_format("exclude %s", exclusions),
                   rows[i][2]);
        assert_non_null(requeue_decide(NULL, &blamed, &exclusions));
        strlist_clear(&blamed);
        free(exclusions);
        free(record);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(warnings_come_first_and_one_exclude_last),
        cmocka_unit_test(many_of_a_kind_are_summed_up),
        cmocka_unit_test(the_reports_name_takes_job_and_step),
        cmocka_unit_test(a_job_is_requeued_only_with_a_new_exclusion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
