/* head.c - the one watcher that hears all others, speaks for them, and ends the grace. */
#include "agent/watch/head.h"
#include "common/base/hostlist.h"
#include "common/base/status.h"
#include "common/findings/policy.h"
#include "common/findings/print.h"
#include "common/launch/exits.h"

#include <stdlib.h>
#include <sys/wait.h>

#define RULING_SECONDS 0.2 /* between rulings, unless there is news */
#define GATHER_SECONDS 10  /* so that the warnings of many nodes are printed together */

void watch_head_open(struct watch_head *head, const struct uplink *uplink, double now)
{
    const struct node *node = uplink->node;
    const struct request *request = &node->request;
    const struct watch_plan *plan = &node->orders.plan;
    *head = (struct watch_head){node, uplink->hub, .ruling = uplink->ruling,
                                .successor = request->layout.rank != 0, .outcome = NO_OUTCOME};
    head->peers = must_calloc((size_t)request->layout.node_count, sizeof(struct connection *));
    head->judge = (struct judge){
        .name = node->name,
        .node_count = (size_t)request->layout.node_count,
        .task_count = request->layout.world_size,
        .grace = (double)exits_grace(&request->options),
        .alone = uplink->contact >= plan->contact_count,
        .calls_roll = request->options.restarts > 0,
        .inherited = uplink->ruling.named,
        .over = uplink->ruling.over,
    };
    judge_open(&head->judge, now);
    for (size_t i = 0; i < uplink->contact; i++) {
        const struct lost_contact *lost = &uplink->lost[i];
        judge_lose(&head->judge, plan->contacts[i].node, plan->contacts[i].name, lost->state,
                   lost->quiet_since < 0 ? -1 : now - lost->quiet_since, now);
    }
    if (!head->judge.alone)
        hub_listen(head->hub, WATCH_LISTENER_FD, HEAD_TAG_NEWCOMER);
}

static void tell_all(struct watch_head *head)
{
    struct ruling ruling = head->ruling;
    ruling.heard = false;
    json_t *json = wire_encode(&ruling_type, &ruling);
    for (size_t n = 0; n < head->judge.node_count; n++)
        connection_send(head->peers[n], json);
    json_decref(json);
}

static void note_parent(struct watch_head *head, const struct news *news)
{
    head->holds |= news->held;
    head->hurried |= news->passed && head->node->request.slurm.kill_on_bad_exit;
}

static void hear_peer(struct watch_head *head, const struct hub_event *event, double now)
{
    struct news news;
    wire_decode(&news_type, event->message, &news);
    if (event->tag != HEAD_TAG_NEWCOMER)
        news.node = event->tag;
    int node = news.node;
    bool asked = news.asked;
    struct ruling ruling = head->ruling;
    ruling.heard = news.first.rank >= 0;
    note_parent(head, &news);
    if (!judge_hear(&head->judge, &news, now)) {
        connection_close(event->connection);
        return;
    }
    if (head->peers[node] != event->connection)
        connection_close(head->peers[node]);
    head->peers[node] = event->connection;
    connection_set_tag(event->connection, node);
    if (ruling.heard || ruling.named || (ruling.asks && !asked))
        connection_give(event->connection, wire_encode(&ruling_type, &ruling));
}

void watch_head_event(struct watch_head *head, const struct hub_event *event, double now)
{
    if (event->kind == HUB_MESSAGE) {
        hear_peer(head, event, now);
    } else if (event->kind == HUB_LOST && event->tag >= 0) {
        struct lost_contact lost = links_explain_loss(event, now);
        head->peers[event->tag] = NULL;
        judge_lose(&head->judge, event->tag, NULL, lost.state, now - lost.quiet_since, now);
    }
    if (head->judge.first.rank >= 0)
        head->next_ruling = now;
}

void watch_head_hear(struct watch_head *head, const struct news *news, double now)
{
    struct news copy;
    wire_copy(&news_type, news, &copy);
    note_parent(head, news);
    judge_hear(&head->judge, &copy, now);
    head->next_ruling = now;
}

/* ddp-run names its own ranks, and among independent tasks none is the first. */
static bool speaks_of_failures(const struct watch_head *head)
{
    const struct request *request = &head->node->request;
    return request->layout.world_size > 1 && !request->origin.by_ddp_run &&
           request->options.env != ENV_NONE && !policy_is_discreet() && !head->judge.cancelled;
}

static void print_first_failure(struct watch_head *head)
{
    const struct judge *judge = &head->judge;
    const char *noun = head->node->noun;
    struct findings found = {0};
    char *how = failure_describe(judge->first.status);
    bool waits = head->holds && !judge->over && judge->grace > 1;
    struct finding *finding =
        findings_raise(&found, waits ? FINDING_FIRST_FAILURE_GRACE : FINDING_FIRST_FAILURE,
                       "%s %ld on %s failed first: it %s, at %s", noun, judge->first.rank,
                       judge->first.node, how, head->outcome.first_failure.time);
    finding->severity = SEVERITY_WARNING;
    if (waits)
        finding_complete_cure(finding, "%.0f", judge->grace);
    if (!judge->first.of_ddp_run)
        print_findings(&found);
    head->shown = policy_shows(finding);
    findings_clear(&found);
    free(how);
}

static void name_first_failure(struct watch_head *head, double now)
{
    const struct judge *judge = &head->judge;
    const struct first_failure *first = &judge->first;
    int status = failure_exit_status(first->status);
    head->failed_at_first = judge->failed;
    if (judge->inherited || head->ending)
        return;
    head->outcome.status = status;
    head->deeds.save = true;
    if (judge->cancelled && judge->task_count > 1)
        return;
    struct report_failure *failure = &head->outcome.first_failure;
    *failure = (struct report_failure){first->rank, first->node, .status = status};
    failure->signal = WIFSIGNALED(first->status) ? WTERMSIG(first->status) : 0;
    report_time(failure->time, now - first->time);
    if (speaks_of_failures(head))
        print_first_failure(head);
    /* srun takes the note for proof that the step was not cancelled. */
    if (!judge->cancelled && !failure_is_interrupt(first->status) &&
        head->node->request.options.env != ENV_NONE) {
        head->deeds.tell_status = status;
        head->deeds.tell_age = now - first->time;
    }
}

/* What the others printed meanwhile may have pushed the first message out of sight. */
static void print_last_word(const struct watch_head *head)
{
    const struct judge *judge = &head->judge;
    const char *noun = judge->first.of_ddp_run ? "rank" : head->node->noun;
    long later = judge->failed - 1;
    if (!(head->shown || (judge->inherited && speaks_of_failures(head))) || head->ending ||
        !head->holds)
        return;
    if (judge->expired)
        print_line("the step is ended, %.0f s after the failure of %s %ld on %s", judge->grace,
                   noun, judge->first.rank, judge->first.node);
    else if (judge->failed > head->failed_at_first && !judge->first.of_ddp_run)
        print_line("%ld more %s%s failed after %s %ld on %s, so read what that one printed first",
                   later, noun, text_plural(later), noun, judge->first.rank, judge->first.node);
}

static void print_warnings(struct watch_head *head, bool now_or_never, double now)
{
    const struct findings *all = &head->judge.findings;
    if (head->printed == all->count || (now < head->next_print && !now_or_never))
        return;
    print_findings(&(struct findings){all->items + head->printed, all->count - head->printed});
    head->printed = all->count;
    head->next_print = now + GATHER_SECONDS;
    head->deeds.save = true;
}

static void end_for_dead_nodes(struct watch_head *head, double now)
{
    const struct request *request = &head->node->request;
    if (!head->judge.dead.count || head->ending || !request->options.restarts ||
        request->origin.by_ddp_run)
        return;
    head->ending = true;
    print_warnings(head, true, now);
    head->deeds.dead = hostlist_compress(&head->judge.dead);
    print_line("the step is ended because of %s, as --ddp-restarts is set", head->deeds.dead);
    if (head->outcome.status < 0)
        head->outcome.status = STATUS_FAULT;
    head->deeds.save = true;
}

static void rule(struct watch_head *head, bool leaving, double now)
{
    const struct judge *judge = &head->judge;
    bool named = judge->named, over = judge->over, asks = head->ruling.asks;
    judge_decide(&head->judge, now, leaving || head->hurried);
    print_warnings(head, leaving || judge->named != named, now);
    if (judge->named != named)
        name_first_failure(head, now);
    if (judge->over != over)
        print_last_word(head);
    end_for_dead_nodes(head, now);
    head->ruling.named = judge->named || judge->inherited || head->ending;
    head->ruling.over = judge->over;
    head->ruling.asks |= judge->asks;
    if (judge->named != named || judge->over != over || head->ruling.asks != asks)
        tell_all(head);
    head->next_ruling = now + RULING_SECONDS;
}

bool watch_head_work(struct watch_head *head, bool leaving, double now)
{
    const struct judge *judge = &head->judge;
    if (now >= head->next_ruling || leaving)
        rule(head, leaving, now);
    /* If other nodes run on and fail, the next head corrects it. */
    if (leaving && !head->concluded && !head->ruling.named && judge->first.rank < 0) {
        head->outcome.status = 0;
        head->deeds.save |= !head->successor || judge->findings.count;
        head->concluded = true;
    }
    head->outcome.findings = judge->findings;
    bool busy = deeds_do(&head->deeds, head->node, &head->outcome);
    if (busy && leaving)
        hub_wake_on(head->hub, worker_fd(head->deeds.worker));
    return busy || judge->looking || (judge->first.rank >= 0 && !judge->named);
}

void watch_head_leave(struct watch_head *head)
{
    hub_stop_listening(head->hub);
    head->ruling.leaving = true;
    tell_all(head);
}
