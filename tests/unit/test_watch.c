/* test_watch.c - the watcher's decisions, and how little its parent depends on it. */
#include "agent/watch/hardware.h"
#include "agent/watch/judge.h"
#include "agent/watch/waste.h"
#include "common/findings/report.h"
#include "common/launch/exits.h"
#include "common/wire/json.h"
#include "tests/unit/table.h"

#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

enum { NODES = 3, GRACE = 60 };

static const char *const names[NODES] = {"n0", "n1", "n2"};

static void add_findings(const struct findings *findings, struct strlist *out)
{
    for (size_t i = 0; i < findings->count; i++) {
        char *nodes = strlist_join(&findings->items[i]->nodes, ",");
        strlist_addf(out, "%s@%s", findings->items[i]->kind, nodes);
        free(nodes);
    }
}

/* One node with one task. `what` is runs, answers, knows, done, halted, paused, uses, wastes, or
 * its failure as exitN or killN, perhaps with -AGE. */
static void hear(struct judge *judge, int node, const char *what, double now)
{
    struct news news = {node, names[node], .first.rank = -1}, copy;
    const char *exited = text_after(what, "exit"), *killed = text_after(what, "kill");
    if (exited || killed) {
        char *age;
        int number = (int)strtol(exited ? exited : killed, &age, 10);
        news.first =
            (struct failure){node, exited ? number << 8 : number, .age = -strtod(age, NULL)};
        news.failed = news.alike = 1;
    }
    news.leaving = strcmp(what, "done") == 0;
    news.ended = news.failed || news.leaving;
    news.running = !news.ended;
    news.named = strcmp(what, "knows") == 0;
    news.asked = strcmp(what, "answers") == 0;
    news.uses_gpus = strcmp(what, "uses") == 0;
    news.moving = strcmp(what, "runs") == 0;
    if (strcmp(what, "halted") == 0)
        finding_blame(findings_raise(&news.halts, FINDING_STOPPED_RANK, "%d", node), names[node]);
    if (strcmp(what, "wastes") == 0)
        finding_blame(findings_raise(&news.waste, FINDING_IDLE_GPUS, "%d", node), names[node]);
    wire_copy(&news_type, &news, &copy);
    assert_true(judge_hear(judge, &copy, now));
    findings_clear(&news.halts);
    findings_clear(&news.waste);
}

/* A word is a time, at which the judge decides, restarts, or NODE:WHAT. */
static struct strlist play(const char *script)
{
    struct judge judge = {"n0", NODES, NODES, .grace = GRACE};
    struct strlist words = words_of(script), result = {0};
    double now = 0;
    judge_open(&judge, now);
    for (size_t i = 0; i < words.count; i++) {
        const char *word = words.items[i], *what = word + 2;
        if (strcmp(word, "restarts") == 0)
            judge.calls_roll = true;
        else if (word[1] != ':')
            judge_decide(&judge, now = strtod(word, NULL), false);
        else if (strcmp(what, "silent") == 0)
            judge_lose(&judge, *word - '0', NULL, NODE_SILENT, WATCH_SILENT_SECONDS, now);
        else if (strcmp(what, "closed") == 0)
            judge_lose(&judge, *word - '0', NULL, NODE_UNWATCHED, 0, now);
        else
            hear(&judge, *word - '0', what, now);
    }
    if (judge.named && judge.cancelled)
        strlist_add(&result, "cancelled");
    else if (judge.named)
        strlist_addf(&result, "%s=%d", judge.first.node, failure_exit_status(judge.first.status));
    if (judge.over)
        strlist_add(&result, judge.expired ? "expired" : "over");
    add_findings(&judge.findings, &result);
    for (size_t i = 0; i < judge.dead.count; i++)
        strlist_addf(&result, "dead:%s", judge.dead.items[i]);
    judge_close(&judge);
    strlist_clear(&words);
    return result;
}

#define RUNNING "0:runs 1:runs 2:runs 100 "

static void the_judge_names_what_stands_out(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {RUNNING "1000", ""},
        {RUNNING "1:exit3 100.5", ""},
        {RUNNING "1:exit3 159", "n1=3"},
        {RUNNING "1:exit3 160", "n1=3 expired"},
        {RUNNING "1:exit3 0:done 2:exit9 100", "n1=3 over"},
        {RUNNING "1:exit3 100.2 2:exit9-0.5 102", "n2=9"},
        {RUNNING "1:exit3 102 2:exit9-5 103", "n1=3"},
        {RUNNING "1:exit3-59 100.5", ""},
        {RUNNING "1:exit3-59 101", "n1=3 expired"},
        /* Who may still be at work */
        {"0:exit1 1:exit1 2", "n0=1"},
        {"0:exit1 1:exit1 3", "n0=1 over"},
        {RUNNING "2:closed 0:exit1 1:exit1 110", "n0=1"},
        {RUNNING "2:silent 0:exit1 1:exit1 100", "n0=1 over silent_node@n2 dead:n2"},
        {RUNNING "restarts 1:exit1 101 0:knows 1:knows 170", "n1=1"},
        {RUNNING "restarts 1:exit1 101 0:knows 1:knows 2:knows 170", "n1=1 expired"},
        /* Signals */
        {RUNNING "0:kill9 1:kill9 2:kill9 100", "cancelled over"},
        {RUNNING "0:kill9 1:kill9 100 2:answers 104", "n0=137"},
        {RUNNING "0:kill9 1:kill9 120", ""},
        {RUNNING "0:kill9 1:kill9 130 2:silent 131", "cancelled over silent_node@n2 dead:n2"},
        {RUNNING "0:kill9 1:kill9 103 2:kill9 104", "cancelled over"},
        {RUNNING "0:kill9 1:closed 2:closed 104", "cancelled"},
        {RUNNING "0:kill9 1:kill9 2:done 101 2:kill9 101", "cancelled over"},
        {RUNNING "0:kill9 1:kill9 2:done 102", "n0=137 over"},
        {RUNNING "0:kill9 1:exit1 2:done 100", "n0=137 over"},
        {RUNNING "0:kill15 1:kill15 101", "cancelled"},
        {RUNNING "0:exit130 1:exit130 101", "cancelled"},
        {RUNNING "0:kill10 1:kill10 101", "cancelled"},
        {RUNNING "1:kill15 101", "n1=143"},
        {RUNNING "0:kill11 1:kill11 2:kill11 100", "n0=139 over"},
        /* Silence */
        {RUNNING "1:silent 100.5 2:silent 101 200", "silent_node@n1,n2 dead:n1 dead:n2"},
        {RUNNING "1:closed 129", ""},
        {RUNNING "1:closed 130 200", "lost_watcher@n1"},
        {RUNNING "1:done 1:closed 200", ""},
        /* Halts, and a suspended job whose nodes resume one by one */
        {RUNNING "1:halted 101 1:halted 200", "stopped_rank@n1"},
        {RUNNING "0:halted 1:halted 2:paused 1000", ""},
        {RUNNING "0:halted 1:halted 2:halted 200 0:runs 205 1:runs 2:runs 300", ""},
        {RUNNING "0:done 2:done 1:halted 200", ""},
        /* GPUs */
        {RUNNING "0:uses 1:wastes 2:wastes 200", "idle_gpus@n1"},
        {RUNNING "0:wastes 1:wastes 2:wastes 200", ""},
        {RUNNING "0:uses 1:wastes 2:done 200", ""},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct strlist result = play(rows[i][0]);
        assert_row_list(rows[i][0], &result, rows[i][1]);
    }
}

static struct node node_of(size_t tasks, bool ranks)
{
    return (struct node){.orders = {.plan.ranks = ranks, .task_count = tasks},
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

static void a_halt_must_last(void **state)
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
                halts_follow(&views[id], (double)now);
            }
        }
        struct findings found = {0};
        struct node node = node_of(tasks.count, rows[row].ranks);
        bool moving = halts_describe(views, &node, (double)rows[row].seconds, &found);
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
        struct waste waste = waste_measure(&sample, views, rows[row].tasks);
        struct node node = node_of(rows[row].tasks, true);
        struct findings found = {0};
        waste_describe(&waste, &node, &found);
        add_findings(&found, &result);
        assert_row_list(rows[row].gpus, &result, rows[row].expected);
        findings_clear(&found);
        strlist_clear(&words);
    }
}

static struct strlist events_after(struct hardware *hardware, struct sampled_gpu gpu)
{
    struct gpu_sample copy;
    struct news news = {0};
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

static char *outcome_after(const char *path, const char *step, int status, const char *message)
{
    struct report_outcome outcome = NO_OUTCOME;
    outcome.status = status;
    outcome.first_failure.rank = status > 0 ? status : -1;
    findings_raise(&outcome.findings, FINDING_LOST_WATCHER, "%s", message);
    assert_int_equal(report_add_outcome(path, "1", step, &outcome), 0);
    findings_clear(&outcome.findings);
    json_t *json = json_load_file(path, 0, NULL);
    wire_decode(&report_outcome_type, json_object_get(json, "outcome"), &outcome);
    char *result = must_format("%d %ld %zu", outcome.status, outcome.first_failure.rank,
                               outcome.findings.count);
    wire_clear(&report_outcome_type, &outcome);
    json_decref(json);
    return result;
}

static void a_later_head_keeps_what_an_earlier_has_written(void **state)
{
    (void)state;
    char path[] = "/tmp/ddp-outcome-XXXXXX";
    close(mkstemp(path));
    struct report report = {.job = "1", .step = "0"};
    report_stamp(&report);
    assert_int_equal(report_write(path, &report), 0);
    assert_row("another step's", outcome_after(path, "1", 5, "a"), "-1 -1 0");
    assert_row("running", outcome_after(path, "0", -1, "a"), "-1 -1 1");
    assert_row("ended here", outcome_after(path, "0", 0, "a"), "0 -1 1");
    assert_row("failed elsewhere", outcome_after(path, "0", 3, "b"), "3 3 2");
    assert_row("failed later", outcome_after(path, "0", 9, "a"), "3 3 2");
    unlink(path);
    assert_int_equal(report_add_outcome(path, "1", "0", &NO_OUTCOME), 0);
    assert_int_not_equal(access(path, F_OK), 0);
}

/* With a day's grace, each of these calls would outlast the test if it waited. */
static void the_parent_waits_only_for_a_watcher_that_asks(void **state)
{
    (void)state;
    struct options options = {.grace = 86400};
    struct exits exits = {0};
    struct exit_note note = {1, SIGKILL, .held = true};
    exits_tell(&exits, note);
    assert_false(exits_await_grace(&exits, &options));

    exits_open(&exits);
    int watcher = dup(exits.watchers_fd);
    exits_tell(&exits, note);
    assert_false(exits_await_grace(&exits, &options));
    assert_true(exits_await_end(&exits, true));

    exits_answer(watcher, 42);
    for (int i = 0; i < 10000; i++)
        exits_tell(&exits, note); /* which nobody reads */
    exits_answer(watcher, 42);
    exits_answer(watcher, EXITS_GO_ON);
    assert_true(exits_await_grace(&exits, &options));
    assert_false(exits_await_end(&exits, false));
    close(watcher);
    assert_false(exits_await_grace(&exits, &options));
    assert_true(exits_await_end(&exits, true));
    close(exits.fd);

    options.max_timeout = 600;
    assert_int_equal(exits_grace(&options), 600);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_judge_names_what_stands_out),
        cmocka_unit_test(a_halt_must_last),
        cmocka_unit_test(waste_is_measured),
        cmocka_unit_test(each_hardware_event_is_told_once),
        cmocka_unit_test(a_later_head_keeps_what_an_earlier_has_written),
        cmocka_unit_test(the_parent_waits_only_for_a_watcher_that_asks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
