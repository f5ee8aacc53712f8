/* launch.c - get the verdict for the process that is about to become the user's program.
 *
 * This is the last line of defence against a hang: the agent must keep sending heartbeats, and is
 * killed when it stops. Once the node has joined, the other agents report its loss and end the
 * step, so that there is one message. The task lingers for that, because its exit could have the
 * step ended first, and speaks itself only if they do not. */
#include "common/base/affinity.h"
#include "common/base/clock.h"
#include "common/base/debug.h"
#include "common/base/status.h"
#include "common/base/timing.h"
#include "common/launch/delegate.h"
#include "common/launch/launch.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define REAP_SECONDS 5
#define BEAT_BYTES_PER_SECOND 1000 /* far above what a true agent sends */
#define LEAST_PATIENCE 2

enum outcome { OUTCOME_REPLIED, OUTCOME_ENDED, OUTCOME_SILENT, OUTCOME_GARBLED, OUTCOME_CANCELLED };

static const char *const outcome_words[] = {
    [OUTCOME_ENDED] = "has ended without a verdict",
    [OUTCOME_SILENT] = "has fallen silent",
    [OUTCOME_GARBLED] = "has sent what cannot be read",
    [OUTCOME_CANCELLED] = "was ended, since the step is cancelled",
};

static volatile sig_atomic_t terminated;

static void note_sigterm(int number)
{
    (void)number;
    terminated = 1;
}

/* The children that run this task's probes; see delegate.h. */
struct probes {
    pid_t *keepers;
    size_t count;
};

static void start_probe(const struct launch *launch, struct probes *probes, int control)
{
    probes->keepers = must_grow(probes->keepers, probes->count, sizeof(pid_t));
    probes->keepers[probes->count++] = delegate_serve(control, launch->limits, launch->limit_count);
}

/* The program must not find children that it did not start. */
static void end_probes(struct probes *probes)
{
    for (size_t i = 0; i < probes->count; i++)
        if (probes->keepers[i] > 0)
            process_kill(probes->keepers[i], REAP_SECONDS);
    free(probes->keepers);
}

/* If this fails, the reply or its lack tells why. */
static void send_request(const struct launch *launch, double deadline)
{
    struct request request = *launch->request;
    struct text bytes = {0};
    char *cpus = affinity_get_cpus();
    request.grant.cpus = cpus;
    request_encode(&request, &bytes);
    text_append(&bytes, "", 1); /* an empty record ends it */
    for (size_t sent = 0; sent < bytes.length && !terminated && clock_awake() < deadline;) {
        ssize_t length = send(launch->link.fd, bytes.data + sent, bytes.length - sent,
                              MSG_DONTWAIT | MSG_NOSIGNAL);
        if (length > 0)
            sent += (size_t)length;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){launch->link.fd, POLLOUT, 0}, 1, clock_poll_ms(deadline));
        else
            break;
    }
    free(bytes.data);
    free(cpus);
}

static enum outcome await_reply(const struct launch *launch, struct probes *probes,
                                struct reply *reply)
{
    struct timeouts timeouts = options_timeouts(&launch->request->options);
    /* Shorter than the agents' own, so that they see a stopped one end and need not guess. */
    double patience = timeouts.link > LEAST_PATIENCE ? timeouts.link : LEAST_PATIENCE;
    double started = clock_now(), heard = clock_awake();
    size_t received = 0;
    send_request(launch, heard + timeouts.arrival);
    debug_log("waiting for the agent's verdict");
    while (!reply->complete) {
        /* Starting from a cold file system counts as arriving. */
        double deadline = heard + (reply->beating ? patience : timeouts.arrival);
        struct pollfd input = {.fd = launch->link.fd, .events = POLLIN};
        /* A failing agent has its last words to say, and one task keeps the step alive for them. */
        bool hurried = terminated && !(reply->failing && launch->link.parent_fd >= 0);
        if (poll(&input, 1, hurried ? 0 : clock_poll_ms(deadline)) > 0) {
            char bytes[4096];
            struct descriptors passed;
            ssize_t got = descriptors_receive(input.fd, bytes, sizeof(bytes), &passed);
            if (passed.count == 1)
                start_probe(launch, probes, passed.fds[0]);
            descriptors_close(&passed);
            if (got <= 0)
                return OUTCOME_ENDED;
            received += (size_t)got;
            if (!reply_feed(reply, bytes, (size_t)got) ||
                received > 2 * REPLY_MAX_BYTES + (clock_now() - started) * BEAT_BYTES_PER_SECOND)
                return OUTCOME_GARBLED;
            heard = clock_awake();
        } else if (hurried) {
            return reply->failing ? OUTCOME_ENDED : OUTCOME_CANCELLED;
        } else if (clock_awake() >= deadline) {
            return OUTCOME_SILENT;
        }
    }
    return OUTCOME_REPLIED;
}

static _Noreturn void end_by_signal(int number)
{
    signal(number, SIG_DFL);
    raise(number);
    _exit(128 + number);
}

/* Waits, unless the step ends meanwhile. */
static void linger(double seconds)
{
    double deadline = clock_awake() + seconds;
    for (int ms; !terminated && (ms = clock_poll_ms(deadline)) > 0;)
        poll(NULL, 0, ms);
}

static void tell(const struct launch *launch, bool runs, char *problem, const char *cure)
{
    text_make_printable(problem);
    if (launch->request->layout.local_id == 0)
        dprintf(STDERR_FILENO, "ddp: %s: %s\nddp:   %s\n", runs ? "warning" : "error", problem,
                cure);
    if (launch->link.parent_fd >= 0)
        link_log(launch->link.parent_fd, problem);
    else if (launch->log && launch->link.error && launch->request->layout.local_id == 0)
        launch->log(problem);
    free(problem);
}

static int installation_error(const struct launch *launch, const char *problem, const char *detail)
{
    const struct request *request = launch->request;
    tell(launch, request->origin.by_default,
         must_format("the agent %s on %s %s%s", launch->agent, request->layout.node_name, problem,
                     detail),
         "ask your administrator to run ddp-doctor on that node");
    return request->origin.by_default ? 0 : STATUS_REFUSED;
}

static int agent_lost(const struct launch *launch, const struct reply *reply, const char *how)
{
    const struct request *request = launch->request;
    bool runs = request->options.checks_only ||
                (reply->planned && request->options.on_fail == ON_FAIL_WARN);
    /* Under ddp-run each machine has a terminal of its own. */
    bool noticed = reply->joined && request->layout.node_count > 1 && !request->origin.by_ddp_run;
    if (noticed && !runs)
        linger(SECONDS(TASK_AFTER_LOST_AGENT_MS));
    if (!noticed || (!runs && !terminated))
        tell(launch, runs, must_format("the agent on %s %s", request->layout.node_name, how),
             *request->slurm.job ? "run again; if it recurs, leave that node out and send this "
                                   "message to your administrator"
                                 : "run again; if it recurs, look in dmesg for what ends it");
    return runs ? 0 : STATUS_FAULT;
}

/* The status for an agent that did not finish its reply. */
static int judge(const struct launch *launch, struct reply *reply, enum outcome outcome)
{
    debug_log("the agent %s", outcome_words[outcome]);
    if (outcome == OUTCOME_SILENT) {
        link_kill_agent(&launch->link);
        return agent_lost(launch, reply, "stopped answering");
    }
    if (outcome == OUTCOME_GARBLED) {
        link_kill_agent(&launch->link);
        reply->planned = false; /* the program may run all the same, but not on its word */
    }
    /* A cancel reaches the agent a moment before this process. */
    if (outcome == OUTCOME_ENDED)
        linger(SECONDS(CANCEL_MS));
    if (terminated && reply->failing)
        return STATUS_FAULT;
    if (terminated)
        end_by_signal(SIGTERM);
    if (outcome == OUTCOME_GARBLED || !reply->beating)
        return installation_error(launch, "does not answer as version " PACKAGE_VERSION, " would");
    return agent_lost(launch, reply, "ended without a verdict");
}

static int await_verdict(const struct launch *launch, struct reply *reply)
{
    if (launch->link.error)
        return installation_error(launch, "cannot start: ", strerror(launch->link.error));
    struct probes probes = {0};
    enum outcome outcome = await_reply(launch, &probes, reply);
    end_probes(&probes);
    if (outcome != OUTCOME_REPLIED)
        return judge(launch, reply, outcome);
    debug_log("the verdict is status %ld", reply->status);
    return (int)reply->status;
}

int launch_finish(const struct launch *launch, struct reply *reply)
{
    struct sigaction catching = {.sa_handler = note_sigterm}, before;
    sigaction(SIGTERM, &catching, &before);
    int status = await_verdict(launch, reply);
    link_close(&launch->link);
    /* SIGTERM stays caught, so that the caller's exit status is what srun sees. */
    if (status != 0)
        return status;

    sigaction(SIGTERM, &before, NULL);
    if (terminated)
        end_by_signal(SIGTERM);
    if (!reply->planned)
        reply_clear(reply);
    if (reply->cpus && !affinity_set_cpus(reply->cpus) && launch->request->layout.local_id == 0)
        dprintf(STDERR_FILENO, "ddp: warning: rank %ld could not be bound to its CPUs\n",
                launch->request->layout.rank);
    if (reply->has_memory_node)
        affinity_prefer_memory(reply->memory_node);
    return 0;
}
