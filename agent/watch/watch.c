/* watch.c - what the agent does while the program runs. */
#include "agent/watch/watch.h"

#include "agent/watch/sampling.h"
#include "agent/watch/signals.h"
#include "agent/watch/uplink.h"
#include "common/base/clock.h"
#include "common/base/debug.h"
#include "common/findings/report_name.h"
#include "common/findings/system_log.h"
#include "common/launch/inbox.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>

#define LEAVE_SECONDS 1            /* for its last words */
#define SIGNAL_SPREADS_SECONDS 0.1 /* less than slurmstepd's pause after the last task */

enum { TAG_UPLINK, TAG_ENDINGS };

struct watch {
    const struct node *node;
    struct hub *hub;
    struct endings endings;
    struct sampling sampling;
    struct uplink uplink;
    struct termination termination;
    struct node_status status;
    struct findings sent_events; /* which a connection that is cut may have lost */
    double kill_time;            /* of a node that is fenced */
    char *second_report;         /* the site's, beside the user's */
    long answered;               /* the last question */
    bool unsent;                 /* the supervisor lacks this status */
};

static void name_reports(struct watch *watch)
{
    char *sites = report_path(&watch->node->request, REPORT_OF_SITE);
    char *users = report_path(&watch->node->request, REPORT_OF_USER);
    watch->status.report = users ? users : sites;
    watch->second_report = users ? sites : NULL;
    watch->status.wants_outcome = watch->second_report != NULL;
}

/* An event stays in the status until that is sent. */
static void log_new_events(struct watch *watch, size_t first)
{
    const struct request *request = &watch->node->request;
    const struct findings *events = &watch->status.events;
    if (events->count > first &&
        system_log_findings(&(struct findings){events->items + first, events->count - first},
                            watch->node->name, request->slurm.job, request->slurm.step))
        inbox_mark_blamed(AGENT_INBOX_FD);
}

static void open_watch(struct watch *watch, const struct node *node)
{
    const struct request *request = &node->request;
    /* A supervisor that is silent may only be stopped, and this connection is its evidence. */
    struct hub *hub = step_hub_create(request, HUGE_VAL, 0);
    *watch = (struct watch){
        node, hub,
        .uplink = {&request->rendezvous, hub, TAG_UPLINK, .fence = fence_of(&request->options)}};
    watch->status = (struct node_status){(int)request->layout.node,
                                         node->name,
                                         node->plan.step,
                                         .gpus = node->gpu_count,
                                         .cpus = request->grant.node_cpus,
                                         .moving = true,
                                         .running = (int)node->task_count};
    if (request->layout.rank == 0)
        name_reports(watch);
    endings_open(&watch->endings, node, hub, TAG_ENDINGS);
    if (node->notes >= 0)
        hub_watch(hub, node->notes, TAG_ENDINGS);
    sampling_open(&watch->sampling, node);
}

static void end_tasks_when_due(struct watch *watch, double now)
{
    const struct uplink *uplink = &watch->uplink;
    if (!watch->status.fenced && uplink->heard.fences &&
        now >= uplink->contact + uplink->fence.own_term) {
        watch->status.fenced = true;
        watch->kill_time = uplink->contact + uplink->fence.own_kill;
    }
    if (watch->status.fenced || uplink->heard.signal)
        signals_end_tasks(&watch->termination, &watch->endings, SIGTERM);
    if ((watch->status.fenced && now >= watch->kill_time) || uplink->heard.signal == SIGKILL)
        signals_end_tasks(&watch->termination, &watch->endings, SIGKILL);
}

static void look(struct watch *watch)
{
    struct node_status *status = &watch->status, before = *status;
    double now = clock_awake();
    endings_describe(&watch->endings, now, status);
    status->signalled = signals_ask_to_end(now);
    watch->unsent |= status->running != before.running || status->first.rank != before.first.rank ||
                     status->signalled != before.signalled;
    watch->unsent |= sampling_look(&watch->sampling, &watch->endings, now, status);
    log_new_events(watch, before.events.count);
    status->answered = watch->uplink.heard.asks;
    const struct question *question = &watch->uplink.heard.question;
    if (question->number != watch->answered || (status->running == 0 && before.running > 0)) {
        sampling_answer(&watch->sampling, &watch->endings, question, status);
        watch->answered = question->number;
        watch->unsent = true;
    }

    uplink_keep(&watch->uplink, now);
    end_tasks_when_due(watch, now);
    if (watch->unsent && uplink_send(&watch->uplink, status)) {
        findings_move(&watch->sent_events, &status->events);
        if (status->running > 0)
            wire_clear(&node_sight_type, &status->sight);
        watch->unsent = false;
    }
}

static unsigned char accept_restart(struct watch *watch, const char *without)
{
    const struct step_status *heard = &watch->uplink.heard;
    if (!heard->recovers)
        return RESTART_NOT_KEPT;
    if (*without && !heard->has_spare)
        return RESTART_NO_SPARE;
    watch->status.restart = watch->unsent = true;
    snprintf(watch->status.without, sizeof(watch->status.without), "%s", without);
    return RESTART_BEGUN;
}

static void read_note(struct watch *watch)
{
    struct agent_note note;
    struct mailbox_sender sender;
    if (!mailbox_receive(watch->node->notes, &note, sizeof(note), &sender))
        return;
    note.node[sizeof(note.node) - 1] = '\0';
    if (note.kind == NOTE_RESTART)
        mailbox_answer(watch->node->notes, &sender, accept_restart(watch, note.node));
    else
        endings_note_inner(&watch->endings, &note, clock_awake());
}

static void take_event(struct watch *watch, double deadline)
{
    sampling_wake(&watch->sampling, watch->hub);
    struct hub_event event = hub_next(watch->hub, deadline);
    if (event.kind == HUB_OPENED)
        findings_move(&watch->status.events, &watch->sent_events);
    if (event.kind == HUB_READABLE) {
        read_note(watch); /* first, as ddp-run sends its note before it ends */
        endings_update(&watch->endings, clock_awake());
    } else if (event.kind != HUB_IDLE) {
        watch->unsent |= uplink_event(&watch->uplink, &event, clock_awake());
    }
}

/* A node on which all went well need not even have connected. */
static bool has_last_words(const struct watch *watch)
{
    const struct node_status *status = &watch->status;
    const struct step_status *heard = &watch->uplink.heard;
    if (!watch->uplink.connection)
        return false;
    if (status->report && !heard->has_outcome && (status->wants_outcome || !heard->writes_outcome))
        return true;
    return watch->unsent && (status->first.rank >= 0 || status->events.count > 0 ||
                             watch->node->request.options.hang > 0);
}

/* Slurm signals a step's processes in turn, so a signal that has ended the tasks may have yet to
 * come here. Unless it is told, the step starts again. */
static void await_late_signal(struct watch *watch, double deadline)
{
    while (!watch->status.signalled && clock_awake() < deadline) {
        take_event(watch, deadline);
        look(watch);
    }
}

static void leave(struct watch *watch)
{
    const struct request_slurm *step = &watch->node->request.slurm;
    double ended = clock_awake();
    if (watch->termination.sent)
        signals_end_tasks(&watch->termination, &watch->endings, SIGKILL);
    sampling_close(&watch->sampling);
    watch->uplink.dial_time = 0;
    look(watch);
    for (double deadline = clock_awake() + LEAVE_SECONDS;
         has_last_words(watch) && clock_awake() < deadline; look(watch))
        take_event(watch, deadline);
    const struct step_status *heard = &watch->uplink.heard;
    if (heard->has_outcome && watch->second_report)
        report_set_outcome(watch->second_report, step->job, step->step, &heard->outcome);
    if (heard->has_outcome && !heard->writes_outcome)
        report_set_outcome(watch->status.report, step->job, step->step, &heard->outcome);
    if (watch->node->request.options.restarts)
        await_late_signal(watch, ended + SIGNAL_SPREADS_SECONDS);
    watch->status.leaving = true;
    uplink_send(&watch->uplink, &watch->status);
}

void watch_run(const struct node *node)
{
    static struct watch watch;
    debug_log("watching %zu of the step's tasks", node->task_count);
    open_watch(&watch, node);
    for (look(&watch); watch.status.running > 0 || sampling_are_busy(&watch.sampling); look(&watch))
        take_event(&watch, HUGE_VAL);
    leave(&watch);
}
