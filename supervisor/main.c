/* main.c - ddp-supervisor, the one process that lives as long as the step and hears all its nodes.
 *
 * It turns sockets and the clock into events for core.h, and carries out the actions. Nothing waits
 * for it: if it dies or stops, the step runs as it would without the plugin. */
#include "common/base/clock.h"
#include "common/base/debug.h"
#include "common/base/hostlist.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/findings/output.h"
#include "common/findings/policy.h"
#include "common/findings/print.h"
#include "common/launch/recovery.h"
#include "common/launch/supervisor.h"
#include "common/net/interfaces.h"
#include "common/slurm/controller.h"
#include "supervisor/outcome.h"
#include "supervisor/relaunch/pool.h"
#include "supervisor/speech.h"

#include <signal.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define DECIDE_SECONDS 0.2   /* between decisions */
#define LAST_WORDS_SECONDS 1 /* for the nodes, once the step has ended */
#define WRITE_SECONDS 4      /* for the outcome, after that */
#define BLOCKED_SECONDS 1    /* for stderr */
#define RETRY_SECONDS 5      /* while slurmctld does not take a signal */
#define SPARE_STRANGERS 256

/* A connection is tagged with its node, once it has said which that is. */
enum { TAG_NEWCOMER = -1, TAG_ALARM = -2, TAG_CHANNEL = -3 };

struct step {
    struct request request;
    struct hub *hub;
    struct connection *agents[REQUEST_MAX_NODES];
    struct core core;
    struct speech speech;
    struct outcome_writer writer;
    int report_node; /* rank 0's, while it has yet to hear who writes the outcome; else -1 */
    struct step_evidence evidence;
    double next_decision;
    bool has_spare;
    bool ended;
    int status; /* srun's, once it has ended */
};

static void leave_evidence(struct step *step)
{
    json_t *json = wire_encode(&step_evidence_type, &step->evidence);
    json_dumpfd(json, SUPERVISOR_EVIDENCE_FD, JSON_COMPACT);
    json_decref(json);
    close(SUPERVISOR_EVIDENCE_FD);
}

/* The first is that of the best informed; see timing.h. */
static void take_verdict(struct step *step, struct step_verdict *verdict)
{
    debug_log("a verdict has come, with status %d", verdict->status);
    if (step->evidence.verdict.given)
        return;
    step->evidence.verdict = *verdict;
    *verdict = (struct step_verdict){0};
    if (step->evidence.verdict.status)
        core_advance(&step->core, &(struct event){EVENT_CHECK_FAILED, .time = clock_awake()});
    /* The relauncher waits for the verdict of its own check, and not for that step's end. */
    if (step->request.origin.only_checks)
        leave_evidence(step);
}

static void tell_node(const struct step *step, int node, struct step_status status)
{
    status.question = step->core.progress.question;
    status.recovers = step->core.settings.recovers;
    status.has_spare = step->has_spare;
    status.asks = step->core.done & ACTION_ASK;
    status.fences = step->core.settings.restarts;
    if (step->core.done & ACTION_TERMINATE)
        status.signal = SIGTERM;
    if ((step->core.done & ACTION_KILL) || (step->ended && status.fences))
        status.signal = SIGKILL;
    connection_give(step->agents[node], wire_encode(&step_status_type, &status));
}

static void take_status(struct step *step, struct connection *connection,
                        struct node_status *status, double now)
{
    int node = status->node;
    bool is_new = step->agents[node] != connection;
    if (is_new)
        connection_close(step->agents[node]);
    step->agents[node] = connection;
    connection_set_tag(connection, node);
    if (*status->report) {
        step->report_node = node;
        if (!step->writer.path)
            step->writer.path = must_strdup(status->report);
    }
    if (is_new && (step->core.done || step->core.settings.recovers || step->core.progress.is_open))
        tell_node(step, node, (struct step_status){0});
    core_advance(&step->core, &(struct event){EVENT_NODE_STATUS, now, .status = status});
}

static void hear_agent(struct step *step, const struct hub_event *event, double now)
{
    struct agent_message message;
    wire_decode(&agent_message_type, event->message, &message);
    bool is_status = core_accepts(&step->core, &message.status) &&
                     (event->tag == TAG_NEWCOMER || event->tag == message.status.node);
    if (is_status) {
        take_status(step, event->connection, &message.status, now);
    } else if (event->tag == TAG_NEWCOMER) {
        if (message.verdict.given)
            take_verdict(step, &message.verdict);
        connection_close(event->connection); /* which tells the sender that it has arrived */
    }
    wire_clear(&agent_message_type, &message);
}

static void lose_agent(struct step *step, const struct hub_event *event, double now)
{
    struct event loss = {EVENT_NODE_LOST, now, .node = event->tag, .loss = NODE_UNWATCHED};
    bool was_cut =
        !event->acknowledged &&
        (event->end == END_SILENT || (event->end == END_CLOSED && step->core.settings.restarts));
    if (was_cut || event->end == END_SILENT)
        loss.quiet = connection_quiet(event->connection);
    if (was_cut)
        loss.loss = NODE_SILENT;
    step->agents[event->tag] = NULL;
    core_advance(&step->core, &loss);
}

static void hear_alarm(struct step *step, double now)
{
    const char *token = step->request.rendezvous.alarm_token;
    char heard[128];
    ssize_t length = recv(SUPERVISOR_ALARM_FD, heard, sizeof(heard), 0);
    if (length <= 0 || (size_t)length != strlen(token) ||
        sodium_memcmp(heard, token, (size_t)length) != 0)
        return;
    debug_log("a task has failed before its node passed the check");
    hub_unwatch(step->hub, SUPERVISOR_ALARM_FD);
    core_advance(&step->core, &(struct event){EVENT_ALARM, .time = now});
}

static void hear_end(struct step *step)
{
    unsigned char status;
    step->status = read(SUPERVISOR_CHANNEL_FD, &status, 1) == 1 ? status : 128 + SIGKILL;
    step->ended = true;
    hub_unwatch(step->hub, SUPERVISOR_CHANNEL_FD);
    debug_log("the step has ended with status %d", step->status);
}

/* False if nothing has happened by the deadline. */
static bool take_event(struct step *step, double deadline)
{
    struct hub_event event = hub_next(step->hub, deadline);
    double now = clock_awake();
    if (event.kind == HUB_MESSAGE)
        hear_agent(step, &event, now);
    else if (event.kind == HUB_LOST && event.tag >= 0)
        lose_agent(step, &event, now);
    else if (event.kind == HUB_READABLE && event.tag == TAG_ALARM)
        hear_alarm(step, now);
    else if (event.kind == HUB_READABLE)
        hear_end(step);
    return event.kind != HUB_IDLE;
}

struct signalling {
    const struct request_slurm *step;
    int number;
};

/* On a thread of its own, which ends with this process at the latest. */
static void signal_step(void *data)
{
    const struct signalling *order = data;
    while (!controller_signal(order->step->job, order->step->step, order->number))
        clock_sleep(RETRY_SECONDS);
}

static void start_signalling(const struct step *step, int number)
{
    struct signalling order = {&step->request.slurm, number};
    debug_log("sending signal %d to the step", number);
    worker_finish(worker_start(signal_step, &order, sizeof(order)), NULL);
}

static void decide(struct step *step, enum event_kind kind)
{
    double now = clock_awake();
    unsigned actions = core_advance(&step->core, &(struct event){kind, .time = now});
    bool tells = actions & (ACTION_ASK | ACTION_QUESTION | ACTION_TERMINATE | ACTION_KILL);
    for (int node = 0; tells && node < step->core.step.node_count; node++)
        tell_node(step, node, (struct step_status){0});
    step->writer.stale |=
        speech_tell(&step->speech, actions & ~(unsigned)(ACTION_ASK | ACTION_QUESTION),
                    kind == EVENT_STEP_ENDED, now);
    if (actions & ACTION_SLURM_TERMINATE)
        start_signalling(step, SIGTERM);
    if (actions & ACTION_SLURM_CANCEL)
        start_signalling(step, SIGKILL);
    if (actions & ACTION_LEAVE) {
        step->ended = true;
        step->status = 128 + SIGKILL;
    }
    step->next_decision = now + DECIDE_SECONDS;
}

/* `status` is -1 while the step runs. False once the report is up to date. */
static bool keep_report(struct step *step, int status)
{
    if (!step->writer.path)
        return false;
    struct report_outcome outcome = speech_outcome(&step->speech, status, clock_awake());
    bool busy = outcome_work(&step->writer, &outcome);
    if (busy)
        hub_wake_on(step->hub, worker_fd(step->writer.worker));

    int node = step->report_node;
    if (node < 0 || step->writer.place == REPORT_UNKNOWN)
        return busy;
    const struct node_status *told = &step->core.nodes[node].status;
    struct step_status answer = {.writes_outcome = step->writer.place == REPORT_HERE};
    answer.has_outcome = told->wants_outcome || !answer.writes_outcome;
    if (answer.has_outcome && told->running > 0)
        return busy;
    if (answer.has_outcome)
        answer.outcome = speech_outcome(&step->speech, 0, clock_awake());
    tell_node(step, node, answer);
    step->report_node = -1;
    return busy;
}

/* srun may hear of a task's end a moment before we do. */
static void await_last_words(struct step *step)
{
    const struct step_verdict *verdict = &step->evidence.verdict;
    bool has_report = *step->request.options.text[OPTION_REPORT];
    bool expects_status = step->request.origin.watched && verdict->given && verdict->checked &&
                          verdict->status == 0 && (step->status != 0 || has_report);
    for (double deadline = clock_awake() + LAST_WORDS_SECONDS; clock_awake() < deadline;) {
        while (take_event(step, 0) && clock_awake() < deadline)
            continue;
        keep_report(step, -1);
        bool lacks_status =
            expects_status && (!step->core.nodes || (has_report && !step->writer.path));
        if (!lacks_status && !core_awaits_nodes(&step->core, step->status != 0))
            return;
        take_event(step, deadline);
    }
}

/* Slurm may give up a node, and end the step, before that node has been silent for long. */
static void give_up_the_rest(struct step *step)
{
    for (int node = 0; node < step->core.step.node_count; node++) {
        if (!step->agents[node] || step->core.nodes[node].status.running == 0)
            continue;
        tell_node(step, node, (struct step_status){0});
        core_advance(&step->core, &(struct event){EVENT_NODE_LOST, clock_awake(), .node = node,
                                                  .loss = NODE_SILENT,
                                                  .quiet = connection_quiet(step->agents[node])});
    }
}

static void conclude(struct step *step)
{
    const struct core *core = &step->core;
    await_last_words(step);
    decide(step, EVENT_STEP_ENDED);
    step->writer.stale = true;
    double deadline = clock_awake() + WRITE_SECONDS;
    while (keep_report(step, step->status) && clock_awake() < deadline)
        take_event(step, deadline);

    if (core->settings.restarts)
        give_up_the_rest(step);
    core_give_evidence(core, step->status, clock_awake(), &step->evidence);
    step->evidence.cause = speech_cause(&step->speech);
    if (core->refused)
        step->evidence.verdict.status = STATUS_REFUSED;
    output_await_within(BLOCKED_SECONDS);
    if (!step->request.origin.only_checks)
        leave_evidence(step);
}

/* When srun started. */
static bool job_had_spare(void)
{
    struct pool pool;
    struct strlist dropped = {0};
    bool has_pool = pool_init(&pool, getenv(JOB_NODES_VARIABLE));
    strlist_split(&dropped, getenv(BAD_NODES_VARIABLE), ",");
    pool_drop_all(&pool, &dropped);
    bool has_spare = has_pool && pool.spares.count > 0;
    strlist_clear(&dropped);
    pool_clear(&pool);
    return has_spare;
}

static void open_step(struct step *step)
{
    const struct request *request = &step->request;
    struct fence fence = fence_of(&request->options);
    step->core = core_create((struct core_settings){
        .host = interfaces_host_name(),
        .grace = (double)options_grace(&request->options),
        .longest_grace = (double)options_longest_grace(&request->options),
        .hang = (double)request->options.hang,
        .job = request->slurm.job,
        .kill_wait = (double)request->slurm.kill_wait,
        .ends_step = request->slurm.supervisor_ends,
        .refuses = *request->rendezvous.alarm_token && !request->origin.by_default &&
                   request->options.on_fail != ON_FAIL_WARN,
        .restarts = request->slurm.restarts,
        .ends_for_gpu = request->options.restarts > 0 && request->slurm.recovers,
        .recovers = request->slurm.recovers,
        .fence = fence,
        .slurm_wait = (double)request->slurm.wait - 1,
    });
    step->speech = (struct speech){request, .core = &step->core};
    step->writer.step = &request->slurm;
    step->report_node = -1;
    step->has_spare = request->slurm.any_nodes && job_had_spare();

    process_raise_open_files();
    /* A node may have been well for up to a heartbeat after it was last heard. */
    step->hub =
        step_hub_create(request, fence.silence + fence.beat, REQUEST_MAX_NODES + SPARE_STRANGERS);
    hub_listen(step->hub, SUPERVISOR_LISTENER_FD, TAG_NEWCOMER);
    hub_watch(step->hub, SUPERVISOR_CHANNEL_FD, TAG_CHANNEL);
    if (request->slurm.supervisor_ends)
        hub_watch(step->hub, SUPERVISOR_ALARM_FD, TAG_ALARM);
}

int main(int argc, char **argv)
{
    static struct step step;
    process_ignore_signals();
    if (argc != 2 || strcmp(argv[1], PACKAGE_VERSION) != 0 || sodium_init() < 0 ||
        !request_from_file(&step.request, SUPERVISOR_REQUEST_FD)) {
        print_line("ddp-supervisor " PACKAGE_VERSION " is started by the plugin and by ddp-run");
        return STATUS_REFUSED;
    }
    close(SUPERVISOR_REQUEST_FD);
    json_object_seed(0);
    output_never_block();
    debug_start(&step.request.options, NULL, -1);
    policy_adopt(&step.request.options, step.request.origin, *step.request.slurm.job);

    open_step(&step);
    while (!step.ended) {
        if (clock_awake() >= step.next_decision)
            decide(&step, EVENT_TIME);
        keep_report(&step, -1);
        take_event(&step, step.ended ? 0 : step.next_decision);
    }
    conclude(&step);
    _exit(EXIT_SUCCESS); /* a thread may have been left behind in a blocking call */
}
