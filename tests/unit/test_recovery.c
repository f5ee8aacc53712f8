/* test_recovery.c - what follows a failure: by the table, and for whole jobs in random orders of
 * events. */
#include "common/base/status.h"
#include "supervisor/core.h"
#include "supervisor/decision.h"
#include "tests/unit/table.h"

#include <math.h>
#include <signal.h>

static void the_first_row_that_fits_applies(void **state)
{
    (void)state;
    static const char *const actions[] = {"nothing", "stop",    "requeue",
                                          "replace", "suspect", "again"};
    static const char *const rows[][2] = {
        {"cancelled blamed spare", "nothing"},
        {"stopped lost blamed spare", "nothing"},
        {"cancelled lost blamed spare", "replace"},
        {"unseen", "nothing"},
        {"host blamed spare", "requeue"},
        {"blamed", "stop"},
        {"blamed spare 99 brief", "replace"},
        {"blamed spare last", "stop"},
        {"blamed spare last launch", "replace"},
        {"refused", "stop"},
        {"ours 99 brief before", "again"},
        {"99", "stop"},
        {"134", "again"},
        {"brief before same spare", "stop"},
        {"brief", "again"},
        {"before", "again"},
        {"launch brief", "again"},
        {"same spare", "suspect"},
        {"same", "again"},
        {"ours same spare", "suspect"},
        {"last", "stop"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct strlist words = words_of(rows[i][0]);
#define HAS(word) strlist_has(&words, word)
        struct step_evidence evidence = {.verdict.given = true,
                                         .watched = true,
                                         .cancelled = HAS("cancelled"),
                                         .ended_by_us = HAS("ours"),
                                         .status = !HAS("unseen"),
                                         .node = "n1",
                                         .seconds = HAS("brief") ? 59 : 61,
                                         .unanimous = true};
        if (HAS("99") || HAS("134"))
            evidence.status = HAS("99") ? 99 : 134;
        if (HAS("launch") || HAS("refused"))
            evidence.verdict.status = HAS("launch") ? STATUS_FAULT : STATUS_REFUSED;
        struct history history = {HAS("last") ? 2 : 1, .brief = HAS("before"),
                                  .node = HAS("same") ? "n1" : "n2"};
        struct situation situation = {&evidence,
                                      &history,
                                      137,
                                      2,
                                      .stopped = HAS("stopped"),
                                      .node_lost = HAS("lost"),
                                      .host_lost = HAS("host"),
                                      .blamed = HAS("blamed"),
                                      .spares_serve = HAS("spare")};
        assert_row(rows[i][0], must_strdup(actions[decision_make(&situation).action]), rows[i][1]);
        strlist_clear(&words);
    }
}

/* --- A model of the nodes, their agents, the network and Slurm, around the real core and decision
 * --- */

enum { NODES = 3, JOBS = 100000, RESTARTS = 2, OUTAGE = 6, GRACE = 3, KILL_WAIT = 2, WORK = 10 };
#define TICK 0.25
#define LONGEST_ATTEMPT 60

static const char *const names[NODES] = {"n0", "n1", "n2"};

struct model_node {
    bool runs, stubborn; /* its task; the latter ignores SIGTERM */
    int status;
    bool agent, signalled, fenced, unsent, has_xid;
    double cut_since, cut_until;
    double contact; /* the agent's last */
    double heard;   /* the supervisor's */
    bool connected; /* as the supervisor has it */
};

struct model {
    unsigned *seed;
    struct core core;
    struct model_node nodes[NODES];
    double now, srun_ends;
    bool failed, cancelled, given_up, long_outage;
};

static unsigned draw(struct model *model, unsigned count)
{
    return (unsigned)rand_r(model->seed) % count;
}

static bool is_cut(const struct model *model, const struct model_node *node)
{
    return model->now < node->cut_until;
}

static void end_task(struct model_node *node, int status)
{
    if (!node->runs || (status == SIGTERM && node->stubborn))
        return;
    node->runs = false;
    node->status = status;
    node->unsent = true;
}

/* Slurm reaches the tasks and agents of the nodes that are not cut off. Returns whether that shows.
 */
static bool signal_step(struct model *model, int number)
{
    bool shows = false;
    for (struct model_node *node = model->nodes; node < model->nodes + NODES; node++) {
        if (is_cut(model, node) || !node->runs)
            continue;
        shows |= node->connected && node->agent;
        node->signalled = node->unsent = true;
        node->agent &= number != SIGKILL;
        /* A program may answer SIGTERM as it likes. */
        end_task(node, number == SIGTERM && draw(model, 2) ? 1 << 8 : number);
    }
    if (number == SIGKILL)
        model->srun_ends = fmin(model->srun_ends, model->now + KILL_WAIT + 2);
    return shows;
}

static void befall(struct model *model)
{
    static const double outages[] = {1, 3, OUTAGE, OUTAGE + 1, OUTAGE + 2, OUTAGE + 5, HUGE_VAL};
    struct model_node *node = &model->nodes[draw(model, NODES)];
    unsigned kind = draw(model, 8);
    if (kind < 3 && node->runs) {
        model->failed = true;
        node->has_xid = kind == 2;
        end_task(node, kind == 1 ? SIGKILL : 1 << 8);
    } else if (kind < 6 && node->cut_until == 0) {
        node->cut_since = model->now;
        node->cut_until = model->now + outages[draw(model, COUNT_OF(outages))];
        model->long_outage |= node->cut_until > model->now + OUTAGE;
    } else if (kind == 6 && !(model->core.done & (ACTION_SLURM_TERMINATE | ACTION_SLURM_CANCEL)) &&
               !model->given_up) {
        bool shows = signal_step(model, draw(model, 2) ? SIGKILL : SIGTERM);
        model->cancelled |= shows;
        model->failed = true;
    } else if (kind == 7 && is_cut(model, node) && !model->cancelled) {
        model->given_up = true;
        signal_step(model, SIGKILL);
    }
}

static void send_status(struct model *model, int n)
{
    struct model_node *node = &model->nodes[n];
    struct node_status status = {n,
                                 must_strdup(names[n]),
                                 {NODES, .task_count = NODES},
                                 .running = node->runs,
                                 .ended = !node->runs,
                                 .first = {node->status ? n : -1, .status = node->status},
                                 .failed = node->status != 0,
                                 .alike = node->status != 0,
                                 .leaving = !node->runs,
                                 .signalled = node->signalled,
                                 .fenced = node->fenced};
    if (node->has_xid)
        finding_blame(findings_raise(&status.events, FINDING_FATAL_XID, "%s", names[n]), names[n]);
    core_advance(&model->core, &(struct event){EVENT_NODE_STATUS, model->now, .status = &status});
    node->connected = node->runs;
    node->unsent = false;
}

static void lose(struct model *model, int n, enum node_state loss)
{
    double quiet = loss == NODE_SILENT ? model->now - model->nodes[n].heard : 0;
    core_advance(&model->core, &(struct event){EVENT_NODE_LOST, model->now, .node = n, .loss = loss,
                                               .quiet = quiet});
    model->nodes[n].connected = false;
}

/* An agent that is cut off finds that out with its next heartbeat. */
static void keep_fence(struct model *model, struct model_node *node)
{
    const struct fence *fence = &model->core.settings.fence;
    if (!is_cut(model, node) || model->now <= node->heard + fence->beat)
        node->contact = node->fenced ? node->contact : model->now;
    node->fenced |= node->runs && model->now >= node->contact + fence->own_term;
    if (node->fenced && node->agent)
        end_task(node, model->now >= node->contact + fence->own_kill ? SIGKILL : SIGTERM);
}

static void run_node(struct model *model, int n)
{
    struct model_node *node = &model->nodes[n];
    const struct fence *fence = &model->core.settings.fence;
    keep_fence(model, node);
    if (model->now >= WORK && !model->failed && !model->core.done && !is_cut(model, node))
        end_task(node, 0);
    if (is_cut(model, node)) {
        node->agent &= node->runs; /* it leaves unheard */
        if (node->connected && model->now > node->heard + fence->silence + fence->beat)
            lose(model, n, NODE_SILENT);
        return;
    }
    if (model->now >= node->heard + fence->beat)
        node->heard = model->now;
    if (!node->agent && node->connected)
        lose(model, n, NODE_UNWATCHED);
    if (node->agent && (node->unsent || (node->runs && !node->connected)))
        send_status(model, n);
    if (node->agent && (model->core.done & ACTION_TERMINATE))
        end_task(node, model->core.done & ACTION_KILL ? SIGKILL : SIGTERM);
}

static bool srun_has_ended(const struct model *model)
{
    bool waits = false;
    for (const struct model_node *node = model->nodes; node < model->nodes + NODES; node++)
        waits |= node->runs || (node->unsent && node->agent) ||
                 (is_cut(model, node) && model->core.nodes[node - model->nodes].state != NODE_LEFT);
    return !waits || model->now >= model->srun_ends || (model->core.done & ACTION_LEAVE);
}

/* Returns srun's status. */
static int run_attempt(struct model *model)
{
    for (int n = 0; n < NODES; n++) {
        model->nodes[n] = (struct model_node){true, .stubborn = draw(model, 3) == 0, .agent = true};
        send_status(model, n);
    }
    while (!srun_has_ended(model)) {
        model->now += TICK;
        assert_true(model->now < LONGEST_ATTEMPT); /* every wait ends */
        if (model->now < WORK && draw(model, 12) == 0)
            befall(model);
        for (int n = 0; n < NODES; n++)
            run_node(model, n);
        unsigned actions =
            core_advance(&model->core, &(struct event){EVENT_TIME, .time = model->now});
        if (actions & ACTION_ANNOUNCE_END)
            assert_true(model->long_outage);
        if (actions & (ACTION_SLURM_TERMINATE | ACTION_SLURM_CANCEL))
            signal_step(model, actions & ACTION_SLURM_CANCEL ? SIGKILL : SIGTERM);
        /* A rank that has failed on its own leaves the others waiting. */
        model->failed |= model->nodes[0].status || model->nodes[1].status || model->nodes[2].status;
        if (model->failed && model->now > WORK + OUTAGE + 6 && model->core.first.rank < 0)
            signal_step(model, SIGKILL); /* they time out, if no agent could tell of it */
    }
    for (int n = 0; n < NODES; n++)
        run_node(model, n); /* its last words */
    core_advance(&model->core, &(struct event){EVENT_STEP_ENDED, .time = model->now});
    int status =
        model->srun_ends < HUGE_VAL || (model->core.done & ACTION_LEAVE) ? 128 + SIGKILL : 0;
    for (int n = 0; n < NODES; n++) {
        if (model->nodes[n].connected && model->nodes[n].agent && !is_cut(model, &model->nodes[n]))
            end_task(&model->nodes[n], SIGKILL); /* the supervisor's last word */
        if (model->nodes[n].connected)
            lose(model, n, NODE_SILENT);
        if (failure_exit_status(model->nodes[n].status) > status)
            status = failure_exit_status(model->nodes[n].status);
    }
    return status;
}

/* A node that comes back now finds no supervisor, which is no contact. */
static void assert_all_end_within(struct model *model, double seconds)
{
    for (struct model_node *node = model->nodes; node < model->nodes + NODES; node++) {
        const struct fence *fence = &model->core.settings.fence;
        if (node->runs)
            assert_true(fmax(node->contact, node->heard + fence->beat) + fence->own_kill + TICK <=
                        model->now + seconds);
    }
}

static void assert_blame_has_evidence(const struct model *model,
                                      const struct step_evidence *evidence)
{
    for (int n = 0; n < NODES; n++) {
        if (strlist_has(&evidence->silent, names[n]))
            assert_true(model->nodes[n].cut_until > 0 || (model->core.done & ACTION_LEAVE));
        for (size_t i = 0; i < evidence->hardware.count; i++)
            assert_true(!strlist_has(&evidence->hardware.items[i]->exclude, names[n]) ||
                        model->nodes[n].has_xid);
    }
}

/* Returns what follows the attempt, and updates the history. */
static enum next_action play_attempt(unsigned *seed, const struct fence *fence,
                                     struct history *history)
{
    struct model model = {seed,
                          core_create((struct core_settings){"login", GRACE, KILL_WAIT, true, true,
                                                             true, *fence, .slurm_wait = -1}),
                          .srun_ends = HUGE_VAL};
    struct step_evidence evidence = {.verdict.given = true, .node = ""};
    struct situation situation = {&evidence,
                                  history,
                                  run_attempt(&model),
                                  RESTARTS,
                                  .node_lost = model.given_up,
                                  .spares_serve = draw(&model, 2)};
    core_give_evidence(&model.core, situation.status, model.now, &evidence);
    situation.blamed = evidence.silent.count || evidence.hardware.count;
    assert_blame_has_evidence(&model, &evidence);

    enum next_action action = decision_make(&situation).action;
    if (action >= NEXT_REPLACE) {
        assert_false(model.cancelled);
        assert_all_end_within(&model, evidence.fence_seconds);
        assert_int_equal(action == NEXT_REPLACE, situation.blamed);
        *history = decision_remember(&situation, action);
        history->node = *history->node ? names[history->node[1] - '0'] : "";
    }
    strlist_clear(&evidence.silent);
    free(evidence.hardware.items);
    core_destroy(&model.core);
    return action;
}

static void no_order_of_events_runs_a_step_twice_at_once_or_after_a_cancel(void **state)
{
    (void)state;
    static struct options options;
    options_init(&options);
    options.restarts = RESTARTS;
    options.timeout[PHASE_OUTAGE] = OUTAGE;
    struct fence fence = fence_of(&options);
    long seen[NEXT_AGAIN + 1] = {0};
    unsigned seed = 1;
    for (int job = 0; job < JOBS; job++) {
        struct history history = {.node = ""};
        enum next_action action;
        do
            seen[action = play_attempt(&seed, &fence, &history)]++;
        while (action >= NEXT_REPLACE);
        assert_in_range(history.restarts, 0, RESTARTS);
    }
    assert_true(seen[NEXT_NOTHING] > JOBS / 10 && seen[NEXT_REPLACE] > JOBS / 10 &&
                seen[NEXT_AGAIN] > JOBS / 20);
}

static void the_fence_holds_for_any_outage_that_can_be_set(void **state)
{
    (void)state;
    static struct options options;
    options_init(&options);
    options.restarts = 1;
    for (long outage = 1; outage < 200; outage++) {
        options.timeout[PHASE_OUTAGE] = outage;
        struct fence fence = fence_of(&options);
        assert_true(fence.own_term > (double)outage + fence.redial);
        assert_true(fence.end > (double)outage + fence.beat + fence.redial);
        assert_true(fence.passed > fence.beat + fence.own_kill + 3 * TICK);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_row_that_fits_applies),
        cmocka_unit_test(no_order_of_events_runs_a_step_twice_at_once_or_after_a_cancel),
        cmocka_unit_test(the_fence_holds_for_any_outage_that_can_be_set),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
