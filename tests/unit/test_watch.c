/* test_watch.c - what an agent makes of its samples, and how little the tasks' parent depends on
 * it. */
#include "agent/watch/hardware.h"
#include "agent/watch/idle_gpus.h"
#include "common/findings/report.h"
#include "common/launch/inbox.h"
#include "common/wire/json.h"
#include "tests/unit/table.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

static void add_findings(const struct findings *findings, struct strlist *out)
{
    for (size_t i = 0; i < findings->count; i++) {
        char *nodes = strlist_join(&findings->items[i]->nodes, ",");
        strlist_addf(out, "%s@%s", findings->items[i]->kind, nodes);
        free(nodes);
    }
}

static struct node node_of(size_t tasks, bool ranks)
{
    return (struct node){.plan.step.ranks = ranks,
                         .task_count = tasks,
                         .name = "n0",
                         .noun = ranks ? "rank" : "task"};
}

/* A task's processes, all but the first its children: a for alive, T stopped, t traced, D in one
 * sleep in the kernel, and d in a new one at each look. */
static void read_processes(const char *letters, long look, struct proc_list *list)
{
    list->count = strlen(letters);
    for (size_t i = 0; i < list->count; i++)
        list->items[i] = (struct proc){
            .pid = -1 - (pid_t)i,
            .parent = i ? -1 : 1,
            .state = letters[i] == 'a'   ? PROC_ALIVE
                     : letters[i] == 'T' ? PROC_STOPPED
                     : letters[i] == 't' ? PROC_TRACED
                                         : PROC_IN_KERNEL,
            .sleeps = letters[i] == 'd' ? look + 1 : 1,
        };
}

static void a_stall_must_last(void **state)
{
    (void)state;
    static const struct {
        const char *tasks;
        bool ranks;
        long seconds;
        const char *expected;
    } rows[] = {
        {"a T", true, 25, "moving"},
        {"a T", true, 30, "stopped_rank@n0 moving"},
        {"a aT aT", true, 30, "stopped_rank@n0 moving"},
        {"aTa aTa", true, 30, "stopped_rank@n0"},
        {"aTa", false, 30, "stopped_rank@n0 moving"},
        {"aTT", false, 30, "stopped_rank@n0"},
        {"a D", true, 115, "moving"},
        {"a D", true, 120, "stuck_rank@n0 moving"},
        {"D D", true, 120, "stuck_rank@n0"},
        {"d", true, 1000, "moving"},
        {"a t", true, 1000, "moving"},
    };
    for (size_t row = 0; row < COUNT_OF(rows); row++) {
        struct strlist tasks = words_of(rows[row].tasks), result = {0};
        struct proc processes[3][3];
        struct task_view views[3] = {0};
        for (long now = 0; now <= rows[row].seconds; now += WATCH_LOOK_SECONDS) {
            for (size_t id = 0; id < tasks.count; id++) {
                views[id].processes.items = processes[id];
                read_processes(tasks.items[id], now, &views[id].processes);
                stalls_follow(&views[id], (double)now);
            }
        }
        struct findings found = {0};
        struct node node = node_of(tasks.count, rows[row].ranks);
        bool moving = stalls_describe(views, &node, (double)rows[row].seconds, &found);
        add_findings(&found, &result);
        if (moving)
            strlist_add(&result, "moving");
        assert_row_list(rows[row].tasks, &result, rows[row].expected);
        findings_clear(&found);
        strlist_clear(&tasks);
    }
}

/* For each GPU, the tasks that are on it, or: - for none, ? if that is unknown, ! if it is lost,
 * and
 * * if it is busy with no process to be seen. */
static void waste_is_measured(void **state)
{
    (void)state;
    static const struct {
        size_t tasks;
        const char *gpus, *expected;
    } rows[] = {
        {2, "1 2", ""},
        {2, "12 2", ""},
        {2, "12 -", "ranks_on_one_gpu@n0"},
        {2, "1 -", "idle_gpus@n0"},
        {2, "- -", "idle_gpus@n0"},
        {1, "1 - -", "one_task_many_gpus@n0"},
        {1, "1 1 -", "idle_gpus@n0"},
        {1, "1 ?", ""},
        {1, "1 ! -", ""},
        {1, "1 *", ""},
    };
    struct proc processes[] = {{.pid = 1}, {.pid = 2}};
    struct task_view views[] = {{.processes = {processes, 1}}, {.processes = {processes + 1, 1}}};
    for (size_t row = 0; row < COUNT_OF(rows); row++) {
        struct strlist words = words_of(rows[row].gpus), result = {0};
        struct sampled_gpu gpus[3];
        int pids[3][2];
        for (size_t i = 0; i < words.count; i++) {
            const char *word = words.items[i];
            gpus[i] = (struct sampled_gpu){"pci", .lost = *word == '!', .use = *word == '*',
                                           .pids_known = *word != '?', .pids = pids[i]};
            for (; *word == '1' || *word == '2'; word++)
                pids[i][gpus[i].pid_count++] = *word - '0';
        }
        struct gpu_sample sample = {"", gpus, words.count};
        struct idle_gpus idle_gpus = idle_gpus_measure(&sample, views, rows[row].tasks);
        struct node node = node_of(rows[row].tasks, true);
        struct findings found = {0};
        idle_gpus_describe(&idle_gpus, &node, &found);
        add_findings(&found, &result);
        assert_row_list(rows[row].gpus, &result, rows[row].expected);
        findings_clear(&found);
        strlist_clear(&words);
    }
}

static struct strlist events_after(struct hardware *hardware, struct sampled_gpu gpu)
{
    struct gpu_sample copy;
    struct node_status news = {0};
    struct strlist result = {0};
    wire_copy(&gpu_sample_type, &(struct gpu_sample){"", &gpu, 1}, &copy);
    hardware_compare(hardware, copy, &news);
    for (size_t i = 0; i < news.events.count; i++)
        strlist_addf(&result, "%s%s", news.events.items[i]->kind,
                     news.events.items[i]->exclude.count ? "!" : "");
    if (news.lost_gpu)
        strlist_add(&result, "ends");
    findings_clear(&news.events);
    return result;
}

static void each_hardware_event_is_told_once(void **state)
{
    (void)state;
    static int xids[] = {13, 48, 79};
    static const struct {
        struct sampled_gpu gpu;
        const char *expected; /* ! excludes the node */
    } rows[] = {
        {{.ecc_errors = 2}, ""},
        {{.ecc_errors = 2, .xids = xids, .xid_count = 1}, "gpu_xid"},
        {{.ecc_errors = 3, .xids = xids, .xid_count = 2}, "gpu_ecc_errors! gpu_xid!"},
        {{.ecc_errors = 4, .xids = xids, .xid_count = 3}, "gpu_xid! ends"},
        {{.lost = true}, "gpu_lost! ends"},
        {{.lost = true}, "ends"},
    };
    struct node node = node_of(1, true);
    struct hardware hardware = {&node, .log.fd = -1};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct strlist result = events_after(&hardware, rows[i].gpu);
        assert_row_list(rows[i].expected, &result, rows[i].expected);
    }
    wire_clear(&gpu_sample_type, &hardware.sample);
    strlist_clear(&hardware.told);
}

static void the_outcome_goes_only_into_its_own_steps_report(void **state)
{
    (void)state;
    char path[] = "/tmp/ddp-outcome-XXXXXX";
    close(mkstemp(path));
    struct report report = {.job = "1", .step = "0"};
    struct report_outcome outcome = {3, .first_failure.rank = -1};
    report_stamp(&report);
    assert_int_equal(report_write(path, &report), 0);
    assert_int_equal(report_set_outcome(path, "1", "1", &outcome), ESRCH);
    assert_int_equal(report_set_outcome(path, "1", "0", NULL), 0);
    json_t *json = json_load_file(path, 0, NULL);
    assert_null(json_object_get(json, "outcome"));
    json_decref(json);

    assert_int_equal(report_set_outcome(path, "1", "0", &outcome), 0);
    json = json_load_file(path, 0, NULL);
    assert_int_equal(json_int(json_object_get(json, "outcome"), "status", -1), 3);
    json_decref(json);
    unlink(path);
    assert_int_equal(report_set_outcome(path, "1", "0", &outcome), ESRCH);
    assert_int_not_equal(access(path, F_OK), 0);
}

static void one_task_gets_the_inbox_and_the_parent_never_waits(void **state)
{
    (void)state;
    int inbox = inbox_open(), agents_end = inbox_claim(inbox);
    assert_true(agents_end >= 0);
    assert_int_equal(inbox_claim(inbox), -1);
    for (int i = 0; i < 10000; i++)
        inbox_tell_end(inbox, i, SIGKILL); /* which nobody reads */
    assert_false(inbox_has_passed(inbox));

    inbox_mark_passed(agents_end);
    assert_int_equal(inbox_claim(inbox), -1);
    close(agents_end);
    assert_true(inbox_has_passed(inbox));
    inbox_tell_end(inbox, 0, 0);
    assert_true(inbox_has_passed(inbox));
    close(inbox);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stall_must_last),
        cmocka_unit_test(waste_is_measured),
        cmocka_unit_test(each_hardware_event_is_told_once),
        cmocka_unit_test(the_outcome_goes_only_into_its_own_steps_report),
        cmocka_unit_test(one_task_gets_the_inbox_and_the_parent_never_waits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
