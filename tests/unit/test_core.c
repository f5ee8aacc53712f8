/* test_core.c - the supervisor's decisions: by a table, and in random orders of events. */
#include "supervisor/core.h"
#include "tests/unit/table.h"

#include <signal.h>

enum { NODES = 3, GRACE = 60, KILL_WAIT = 30, RANDOM_ORDERS = 100000 };

static const char *const names[NODES] = {"n0", "n1", "n2"};

static void add_findings(const struct findings *findings, struct strlist *out)
{
    for (size_t i = 0; i < findings->count; i++) {
        char *nodes = strlist_join(&findings->items[i]->nodes, ",");
        strlist_addf(out, "%s@%s", findings->items[i]->kind, nodes);
        free(nodes);
    }
}

static struct core create(void)
{
    static struct options options;
    options_init(&options);
    options.restarts = 1;
    return core_create((struct core_settings){"login", GRACE, KILL_WAIT, .ends_step = true,
                                              .fence = fence_of(&options), .slurm_wait = -1});
}

/* One node with one task. `what` is silent, closed, runs, answers, done, halted, paused, uses,
 * wastes, or its failure as exitN or killN, perhaps with -AGE. */
static void hear(struct core *core, int node, const char *what, double now)
{
    bool silent = strcmp(what, "silent") == 0;
    if (silent || strcmp(what, "closed") == 0) {
        core_advance(core, &(struct event){EVENT_NODE_LOST, now, .node = node,
                                           .loss = silent ? NODE_SILENT : NODE_UNWATCHED,
                                           .quiet = silent ? WATCH_SILENT_SECONDS : 0});
        return;
    }
    struct node_status status = {
        node, must_strdup(names[node]), {NODES, .task_count = NODES}, .first.rank = -1};
    const char *exited = text_after(what, "exit"), *killed = text_after(what, "kill");
    if (exited || killed) {
        char *age;
        int number = (int)strtol(exited ? exited : killed, &age, 10);
        status.first =
            (struct failure){node, exited ? number << 8 : number, .age = -strtod(age, NULL)};
        status.failed = status.alike = 1;
    }
    status.leaving = strcmp(what, "done") == 0;
    status.ended = status.failed || status.leaving;
    status.running = !status.ended;
    status.answered = strcmp(what, "answers") == 0;
    status.uses_gpus = strcmp(what, "uses") == 0;
    status.moving = strcmp(what, "runs") == 0;
    if (strcmp(what, "halted") == 0)
        finding_blame(findings_raise(&status.stalls, FINDING_STOPPED_RANK, "%d", node),
                      names[node]);
    if (strcmp(what, "wastes") == 0)
        finding_blame(findings_raise(&status.idle_gpus, FINDING_IDLE_GPUS, "%d", node),
                      names[node]);
    assert_true(core_accepts(core, &status));
    core_advance(core, &(struct event){EVENT_NODE_STATUS, now, .status = &status});
}

static unsigned at(struct core *core, enum event_kind kind, double now)
{
    return core_advance(core, &(struct event){kind, .time = now});
}

/* A word is a time, at which the core decides; a setting; an event; or NODE:WHAT. */
static struct strlist play(const char *script)
{
    struct core core = create();
    struct strlist words = words_of(script), result = {0};
    double now = 0;
    for (size_t i = 0; i < words.count; i++) {
        const char *word = words.items[i];
        if (strcmp(word, "restarts") == 0)
            core.settings.restarts = true;
        else if (strcmp(word, "alone") == 0)
            core.settings.ends_step = false;
        else if (strcmp(word, "alarm") == 0)
            at(&core, EVENT_ALARM, now);
        else if (strcmp(word, "ended") == 0)
            at(&core, EVENT_STEP_ENDED, now);
        else if (word[1] != ':')
            at(&core, EVENT_TIME, now = strtod(word, NULL));
        else
            hear(&core, *word - '0', word + 2, now);
    }
    if ((core.done & ACTION_NAME_FAILURE) && core.cancelled)
        strlist_add(&result, "cancelled");
    else if (core.done & ACTION_NAME_FAILURE)
        strlist_addf(&result, "%s=%d", core.first.node, failure_exit_status(core.first.status));
    if (core.done & ACTION_SUM_UP)
        strlist_add(&result, core.expired ? "expired" : "over");
    if (core.done & (ACTION_TERMINATE | ACTION_SLURM_TERMINATE))
        strlist_add(&result, "term");
    if (core.done & (ACTION_KILL | ACTION_SLURM_CANCEL))
        strlist_add(&result, "kill");
    if (core.done & ACTION_LEAVE)
        strlist_add(&result, "leave");
    add_findings(&core.findings, &result);
    for (size_t i = 0; i < core.dead.count; i++)
        strlist_addf(&result, "dead:%s", core.dead.items[i]);
    core_destroy(&core);
    strlist_clear(&words);
    return result;
}

#define RUNNING "0:runs 1:runs 2:runs 100 "

static void the_core_names_what_stands_out(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {RUNNING "1000", ""},
        {RUNNING "1:exit3 100.5", ""},
        {RUNNING "1:exit3 159", "n1=3"},
        {RUNNING "1:exit3 160", "n1=3 expired term"},
        {RUNNING "1:exit3 0:done 2:exit9 100", "n1=3 over"},
        {RUNNING "1:exit3 100.2 2:exit9-0.5 102", "n2=9"},
        {RUNNING "1:exit3 102 2:exit9-5 103", "n1=3"},
        {RUNNING "1:exit3-59 100.5", ""},
        {RUNNING "1:exit3-59 101", "n1=3 expired term"},
        /* Who may still be at work */
        {"0:exit1 1:exit1 2", "n0=1"},
        {"0:exit1 1:exit1 3", "n0=1 over"},
        {RUNNING "2:closed 0:exit1 1:exit1 110", "n0=1"},
        {RUNNING "2:silent 0:exit1 1:exit1 100", "n0=1 over silent_node@n2"},
        {RUNNING "restarts 0:kill9 1:kill9 2:kill9 100", "n0=137 over"},
        /* Signals */
        {RUNNING "0:kill9 1:kill9 2:kill9 100", "cancelled over"},
        {RUNNING "0:kill9 1:kill9 100 2:answers 104", "n0=137"},
        {RUNNING "0:kill9 1:kill9 120", ""},
        {RUNNING "0:kill9 1:kill9 130 2:silent 131", "cancelled over silent_node@n2"},
        {RUNNING "0:kill9 1:kill9 103 2:kill9 104", "cancelled over"},
        {RUNNING "0:kill9 1:closed 2:closed 104", "cancelled"},
        {RUNNING "0:kill9 1:kill9 2:done 102", "n0=137 over"},
        {RUNNING "0:kill9 1:exit1 2:done 100", "n0=137 over"},
        {RUNNING "0:kill15 1:kill15 101", "cancelled"},
        {RUNNING "0:exit130 1:exit130 101", "cancelled"},
        {RUNNING "0:kill10 1:kill10 101", "cancelled"},
        {RUNNING "1:kill15 101", "n1=143"},
        {RUNNING "0:kill11 1:kill11 2:kill11 100", "n0=139 over"},
        /* Ending the step */
        {RUNNING "1:exit3 160 189", "n1=3 expired term"},
        {RUNNING "1:exit3 160 190", "n1=3 expired term kill"},
        {RUNNING "1:exit3 160 0:kill15 2:silent 161", "n1=3 expired term kill silent_node@n2"},
        {RUNNING "alone 1:exit3 1000", "n1=3 expired"},
        {RUNNING "1:exit3 ended", "n1=3 over"},
        /* Node 2 was last heard at 70 */
        {RUNNING "restarts 2:silent 139", "silent_node@n2"},
        {RUNNING "restarts 2:silent 139 2:runs 1000", "silent_node@n2"},
        {RUNNING "restarts 2:silent 140 149", "term silent_node@n2 dead:n2"},
        {RUNNING "restarts 2:silent 140 0:kill15 1:kill15 141 142",
         "term leave silent_node@n2 dead:n2"},
        {RUNNING "restarts 2:silent 140 150 152 153", "term kill leave silent_node@n2 dead:n2"},
        {"alarm 2", ""},
        {"alarm 3", "term"},
        {"alone alarm 1000", ""},
        /* Silence */
        {RUNNING "1:silent 100.5 2:silent 101 200", "silent_node@n1,n2"},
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

#define TERMINATES (ACTION_TERMINATE | ACTION_SLURM_TERMINATE)

/* What has truly happened in one random order. */
struct history {
    bool ended[NODES], failed, silent;
    double first_failure;
};

static void check_actions(const struct core *core, unsigned actions, unsigned before,
                          const struct history *history, double now)
{
    assert_int_equal(actions & before, 0);
    if (actions & ACTION_NAME_FAILURE)
        assert_true(history->failed);
    if ((actions & TERMINATES) && !(core->done & ACTION_ANNOUNCE_END))
        assert_true(core->settings.ends_step && history->failed &&
                    now >= history->first_failure + GRACE);
    if (actions & ACTION_ANNOUNCE_END)
        assert_true(core->settings.restarts && history->silent);
    if (actions & (ACTION_KILL | ACTION_SLURM_CANCEL))
        assert_true(core->done & TERMINATES);
    assert_true(history->silent || core->dead.count == 0);
}

static void no_order_of_events_ends_a_step_without_cause_or_leaves_a_failed_one(void **state)
{
    (void)state;
    static const char *const events[] = {"runs",  "answers", "halted", "done",   "exit1",
                                         "kill9", "kill15",  "closed", "silent", "runs"};
    static const double pauses[] = {0, 0, 0.3, 1, 4, 30, 61};
    unsigned seed = 1;
    for (int order = 0; order < RANDOM_ORDERS; order++) {
        struct core core = create();
        struct history history = {0};
        core.settings.restarts = rand_r(&seed) % 2;
        core.settings.ends_step = rand_r(&seed) % 4;
        double now = 0;
        for (int node = 0; node < NODES; node++)
            hear(&core, node, "runs", now);
        for (int turn = 0; turn < 10; turn++) {
            int node = rand_r(&seed) % NODES;
            const char *what = events[rand_r(&seed) % COUNT_OF(events)];
            bool fails = text_after(what, "exit") || text_after(what, "kill");
            if (history.ended[node] && strcmp(what, "closed") != 0)
                continue;
            if (fails && !history.failed)
                history.first_failure = now;
            history.failed |= fails;
            history.silent |= strcmp(what, "silent") == 0;
            history.ended[node] |= fails || strcmp(what, "done") == 0;
            hear(&core, node, what, now);
            now += pauses[rand_r(&seed) % COUNT_OF(pauses)];
            unsigned before = core.done;
            check_actions(&core, at(&core, EVENT_TIME, now), before, &history, now);
        }
        /* A node answers the supervisor's question, or is lost. */
        for (int node = 0; node < NODES; node++)
            if (!history.ended[node])
                hear(&core, node, "answers", now);
        for (int later = 1; later <= 4; later++)
            at(&core, EVENT_TIME, now + later * GRACE);
        if (history.failed && core.settings.ends_step)
            assert_true(core.done & (ACTION_KILL | ACTION_SLURM_CANCEL));
        core_destroy(&core);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_core_names_what_stands_out),
        cmocka_unit_test(no_order_of_events_ends_a_step_without_cause_or_leaves_a_failed_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
