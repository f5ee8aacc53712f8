/* judge.c - what the head makes of all nodes' news. */
#include "agent/watch/judge.h"
#include "common/base/hostlist.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>

#define SETTLE_SECONDS 1      /* for an earlier failure to come in, and for those that fail alike */
#define SETTLE_KILL_SECONDS 4 /* for a cancel to reach all nodes */
#define ARRIVAL_SECONDS 3     /* after which a node that has not reported is taken to have ended */
#define MOST_FINDINGS 256

/* Of all nodes together. */
struct tally {
    long running, ended, failed, alike;
    long confirmed; /* of those running, on nodes that have answered since they were asked */
    bool unheard, unwatched, uninformed, moving, uses_gpus, looking;
};

void judge_open(struct judge *judge, double now)
{
    judge->nodes = must_calloc(judge->node_count, sizeof(*judge->nodes));
    judge->opened = now;
    judge->first.rank = -1;
}

void judge_close(struct judge *judge)
{
    for (size_t n = 0; n < judge->node_count; n++)
        wire_clear(&news_type, &judge->nodes[n].news);
    free(judge->nodes);
    free((char *)judge->first.node);
    findings_clear(&judge->findings);
    strlist_clear(&judge->dead);
}

static bool is_known(const struct judge *judge, const struct finding *finding)
{
    for (size_t i = 0; i < judge->findings.count; i++)
        if (strcmp(judge->findings.items[i]->message, finding->message) == 0)
            return true;
    return false;
}

/* Empties `list`. */
static void accept_findings(struct judge *judge, struct findings *list)
{
    size_t refused = 0;
    for (size_t i = 0; i < list->count; i++) {
        struct finding *finding = list->items[i];
        finding->severity = SEVERITY_WARNING; /* whatever fatal= says: the program is running */
        if (judge->findings.count < MOST_FINDINGS && !is_known(judge, finding))
            findings_append(&judge->findings, finding);
        else
            list->items[refused++] = finding;
    }
    list->count = refused;
    findings_clear(list);
}

static void note_failure(struct judge *judge, const struct news *news, double now)
{
    double time = now - fmin(fmax(news->first.age, 0), 1e9);
    if (news->first.rank < 0 || judge->named)
        return;
    if (judge->first.rank < 0)
        judge->noticed = now;
    else if (time >= judge->first.time)
        return;
    free((char *)judge->first.node);
    judge->first = (struct first_failure){news->first.rank, must_strdup(news->name),
                                          news->first.status, time, news->first.of_ddp_run};
}

bool judge_hear(struct judge *judge, struct news *news, double now)
{
    if (news->node < 0 || (size_t)news->node >= judge->node_count || news->running < 0) {
        wire_clear(&news_type, news);
        return false;
    }
    struct judged_node *node = &judge->nodes[news->node];
    if (!node->news.moving)
        node->moving_since = now;
    if (news->lost_gpu && !strlist_has(&judge->dead, news->name))
        strlist_add(&judge->dead, news->name);
    judge->inherited |= news->named && !judge->named;
    note_failure(judge, news, now);
    accept_findings(judge, &news->events);
    wire_clear(&news_type, &node->news);
    node->news = *news;
    node->state = news->leaving ? NODE_LEFT : NODE_HEARD;
    node->due = 0;
    *news = (struct news){0};
    return true;
}

void judge_lose(struct judge *judge, int number, const char *name, enum node_state state,
                double quiet, double now)
{
    if (number < 0 || (size_t)number >= judge->node_count)
        return;
    struct judged_node *node = &judge->nodes[number];
    if (node->state == NODE_LEFT)
        return;
    if (!node->news.name)
        node->news.name = name ? must_strdup(name) : NULL;
    node->state = state;
    node->due = state == NODE_LEFT || !node->news.name || quiet < 0
                    ? 0
                    : now + fmax(WATCH_SILENT_SECONDS - quiet, SETTLE_SECONDS);
}

static struct tally count(const struct judge *judge, double now)
{
    struct tally tally = {0};
    for (const struct judged_node *node = judge->nodes; node < judge->nodes + judge->node_count;
         node++) {
        const struct news *news = &node->news;
        tally.unheard |= node->state == NODE_UNHEARD;
        tally.unwatched |= node->state == NODE_UNWATCHED;
        tally.ended += news->ended;
        tally.failed += news->failed;
        tally.alike += news->first.status == judge->first.status ? news->alike : 0;
        if (node->state != NODE_HEARD)
            continue;
        tally.running += news->running;
        tally.confirmed += news->asked ? news->running : 0;
        tally.uninformed |= !news->named;
        tally.looking |= news->looking;
        tally.uses_gpus |= news->uses_gpus;
        /* Nodes resume, and tell of it, at different moments. */
        tally.moving |= news->moving && now - node->moving_since >= 2 * WATCH_LOOK_SECONDS + 1;
    }
    tally.unheard &= judge->alone || now < judge->opened + ARRIVAL_SECONDS;
    return tally;
}

static bool is_kill(int status)
{
    return failure_exit_status(status) == 128 + SIGKILL;
}

/* The kernel's SIGKILL, when memory runs out, may hit several ranks; but hardly all. A cancel may
 * kill some watchers before they can tell. */
static bool is_cancellation(const struct judge *judge, const struct tally *tally)
{
    bool all = tally->alike >= judge->task_count;
    bool all_known = tally->running == 0 && tally->alike == tally->ended;
    int number = failure_exit_status(judge->first.status) - 128;
    if (number == SIGUSR1 || number == SIGUSR2)
        return tally->alike > 1;
    return failure_is_interrupt(judge->first.status)
               ? all || tally->alike > 1
               : (all || all_known) && is_kill(judge->first.status);
}

static void judge_failure(struct judge *judge, const struct tally *tally, double now, bool hurry)
{
    if (judge->first.rank < 0)
        return;
    bool ended = tally->running == 0 && !tally->unheard && !tally->unwatched;
    bool settled = now >= judge->noticed +
                              (is_kill(judge->first.status) ? SETTLE_KILL_SECONDS : SETTLE_SECONDS);
    /* When Slurm gives a node up, it kills the tasks on all others. So until a task is known to
     * have outlived the SIGKILL, or the silent nodes are lost, nobody has failed. */
    if (is_kill(judge->first.status) && tally->alike == tally->ended) {
        judge->asks = true;
        settled &= tally->running == 0 || tally->confirmed > 0;
    }
    /* A task that has been reaped counts as ended a moment before its status is known. */
    if (is_kill(judge->first.status) && tally->failed == tally->alike &&
        tally->alike < tally->ended)
        ended &= now >= judge->noticed + SETTLE_KILL_SECONDS / 2.0;
    bool plain = !failure_is_interrupt(judge->first.status) && !is_kill(judge->first.status);
    if (!judge->named && (ended || settled || (hurry && plain))) {
        judge->named = true;
        judge->cancelled = is_cancellation(judge, tally);
    }
    bool doubt = judge->calls_roll && tally->uninformed;
    if (!judge->over && !ended && settled && !doubt && now >= judge->first.time + judge->grace)
        judge->expired = true;
    judge->over |= (ended && !tally->looking) || judge->expired;
}

static void name_lost_nodes(struct judge *judge, enum node_state state, double now)
{
    struct strlist names = {0};
    bool due = false;
    for (size_t n = 0; n < judge->node_count; n++)
        due |= judge->nodes[n].state == state && judge->nodes[n].due && judge->nodes[n].due <= now;
    for (size_t n = 0; due && n < judge->node_count; n++) {
        struct judged_node *node = &judge->nodes[n];
        if (node->state == state && node->due && node->due <= now + SETTLE_SECONDS) {
            strlist_add(&names, node->news.name);
            node->due = 0;
        }
    }
    if (!due)
        return;
    struct findings found = {0};
    char *list = hostlist_compress(&names);
    if (state == NODE_SILENT) {
        findings_raise(&found, FINDING_SILENT_NODE,
                       "%s %s been silent for %d s: down, or cut off from %s", list,
                       names.count > 1 ? "have" : "has", WATCH_SILENT_SECONDS, judge->name);
        strlist_add_all(&judge->dead, &names);
    } else {
        findings_raise(&found, FINDING_LOST_WATCHER,
                       "the watcher on %s has been silent for %d s, so the tasks there are no "
                       "longer watched",
                       list, WATCH_SILENT_SECONDS);
    }
    found.items[0]->nodes = names;
    accept_findings(judge, &found);
    free(list);
}

void judge_decide(struct judge *judge, double now, bool hurry)
{
    struct tally tally = count(judge, now);
    judge->running = tally.running;
    judge->failed = tally.failed;
    judge->looking = tally.looking;
    judge_failure(judge, &tally, now, hurry);
    /* A failed step may be about to end, and this head with it. */
    name_lost_nodes(judge, NODE_SILENT, hurry || judge->named ? now + SETTLE_SECONDS : now);
    name_lost_nodes(judge, NODE_UNWATCHED, now);
    for (struct judged_node *node = judge->nodes; node < judge->nodes + judge->node_count; node++) {
        if (node->state != NODE_HEARD)
            continue;
        if (tally.moving && node->news.halts.count)
            accept_findings(judge, &node->news.halts);
        /* The GPU of a task that has ended is idle for a good reason. */
        if (tally.uses_gpus && !tally.ended && !judge->wasted && node->news.waste.count) {
            judge->wasted = true;
            accept_findings(judge, &node->news.waste);
        }
    }
}
