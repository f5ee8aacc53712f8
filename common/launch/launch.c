/* launch.c - run the helper for the process that is about to become the user's program.
 *
 * This is the last line of defence against a hang: the helper must keep sending heartbeats, and is
 * killed when it stops. Once a task has joined, the other helpers report its loss and end the
 * step, so that there is one message. The task lingers for that, because its exit would have srun
 * kill them first, and speaks itself only if they do not. */
#include "common/base/affinity.h"
#include "common/base/clock.h"
#include "common/base/debug.h"
#include "common/base/status.h"
#include "common/base/timing.h"
#include "common/launch/delegate.h"
#include "common/launch/helper.h"
#include "common/launch/launch.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define REAP_SECONDS 5
#define BEAT_BYTES_PER_SECOND 1000 /* far above what a true helper sends */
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

void launch_make_claims(int claims[HELPER_CLAIMS])
{
    for (int i = 0; i < HELPER_CLAIMS; i++)
        claims[i] = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
}

/* What the task holds for its helper, which sends a descriptor for each. */
struct holdings {
    int lifeline;   /* the first; the helper dies when it is closed */
    pid_t *keepers; /* of probes; see common/launch/delegate.h */
    size_t keeper_count;
};

static void hold(const struct launch *launch, struct holdings *held, struct descriptors *received)
{
    if (received->count == 1 && held->lifeline < 0) {
        held->lifeline = received->fds[--received->count];
    } else if (received->count == 1) {
        held->keepers = must_grow(held->keepers, held->keeper_count, sizeof(pid_t));
        held->keepers[held->keeper_count++] =
            delegate_serve(received->fds[0], launch->limits, launch->limit_count);
    }
    descriptors_close(received);
}

/* The program must not find children that it did not start. */
static void let_go(struct holdings *held)
{
    for (size_t i = 0; i < held->keeper_count; i++)
        if (held->keepers[i] > 0)
            process_kill(held->keepers[i], REAP_SECONDS);
    free(held->keepers);
    if (held->lifeline >= 0)
        close(held->lifeline);
}

/* If this fails, the reply or its lack tells why. */
static void send_request(const struct launch *launch, double deadline)
{
    struct request request = *launch->request;
    struct text bytes = {0};
    char *cpus = affinity_get_cpus();
    request.grant.cpus = cpus;
    request_encode(&request, &bytes);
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
    shutdown(launch->link.fd, SHUT_WR);
    free(bytes.data);
    free(cpus);
}

static enum outcome watch(const struct launch *launch, struct holdings *held, struct reply *reply)
{
    struct timeouts timeouts = options_timeouts(&launch->request->options);
    /* Shorter than the helpers' own, so that they see a stopped one end and need not guess. */
    double patience = timeouts.link > LEAST_PATIENCE ? timeouts.link : LEAST_PATIENCE;
    double started = clock_now(), heard = clock_awake();
    size_t logged = 0, received = 0;
    send_request(launch, heard + timeouts.arrival);
    debug_log("waiting for the helper's verdict");
    while (!reply->complete) {
        /* Starting from a cold file system counts as arriving. */
        double deadline = heard + (reply->beating ? patience : timeouts.arrival);
        struct pollfd input = {.fd = launch->link.fd, .events = POLLIN};
        /* A failing helper has its last words to say. Slurm may not find a forked one to end it. */
        bool hurried = terminated && !(reply->failing && launch->link.pid);
        if (poll(&input, 1, hurried ? 0 : clock_poll_ms(deadline)) > 0) {
            char bytes[4096];
            struct descriptors passed;
            ssize_t got = descriptors_receive(input.fd, bytes, sizeof(bytes), &passed);
            hold(launch, held, &passed);
            if (got <= 0)
                return OUTCOME_ENDED;
            received += (size_t)got;
            if (!reply_feed(reply, bytes, (size_t)got) ||
                received > 2 * REPLY_MAX_BYTES + (clock_now() - started) * BEAT_BYTES_PER_SECOND)
                return OUTCOME_GARBLED;
            for (; launch->log && logged < reply->logs.count; logged++)
                launch->log(reply->logs.items[logged]);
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

static int installation_error(const struct launch *launch, const char *problem)
{
    const struct request *request = launch->request;
    if (request->layout.local_id == 0) {
        char *where = text_make_printable(
            must_format("%s on %s %s", launch->helper, request->layout.node_name, problem));
        dprintf(STDERR_FILENO,
                "ddp: %s: the helper %s\n"
                "ddp:   ask your administrator to run ddp-doctor on that node\n",
                request->origin.by_default ? "warning" : "error", where);
        if (launch->log)
            launch->log(where);
        free(where);
    }
    return request->origin.by_default ? 0 : STATUS_REFUSED;
}

static int helper_lost(const struct launch *launch, const struct reply *reply, const char *how)
{
    const struct request *request = launch->request;
    bool runs = reply->planned && request->options.on_fail == ON_FAIL_WARN;
    /* Under ddp-run each machine has a terminal of its own, on which its leader speaks. */
    bool noticed = reply->joined && request->layout.world_size > 1 &&
                   !(request->origin.by_ddp_run && request->layout.local_id == 0);
    if (noticed && !runs)
        linger(SECONDS(TASK_AFTER_LOST_HELPER_MS));
    if (!noticed || (!runs && !terminated)) {
        char *text =
            text_make_printable(must_format("the helper of rank %ld on %s %s", request->layout.rank,
                                            request->layout.node_name, how));
        dprintf(STDERR_FILENO, "ddp: %s: %s\nddp:   run again; if it recurs, %s\n",
                runs ? "warning" : "error", text,
                *request->slurm.job
                    ? "leave that node out and send this message to your administrator"
                    : "look in dmesg for what ends it");
        if (launch->log)
            launch->log(text);
        free(text);
    }
    return runs ? 0 : STATUS_FAULT;
}

static bool is_cancel_signal(int number)
{
    return number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT;
}

/* The status for a helper that did not finish its reply. */
static int judge(const struct launch *launch, const struct reply *reply, enum outcome outcome,
                 int status)
{
    if (outcome == OUTCOME_SILENT)
        return helper_lost(launch, reply, "stopped answering");
    if (outcome == OUTCOME_ENDED && (WIFSIGNALED(status) || !launch->link.pid)) {
        int number = WTERMSIG(status); /* 0 if the helper was another's child */
        if (reply->failing && (terminated || is_cancel_signal(number)))
            return STATUS_FAULT;
        if (is_cancel_signal(number))
            end_by_signal(number);
        linger(SECONDS(CANCEL_MS));
        if (terminated)
            end_by_signal(SIGTERM);
        char how[64] = "ended without a verdict";
        if (number)
            snprintf(how, sizeof(how), "was ended by signal %d (%s)", number, strsignal(number));
        return helper_lost(launch, reply, how);
    }
    if (outcome == OUTCOME_GARBLED || !reply->version)
        return installation_error(launch, "does not answer as version " PACKAGE_VERSION " would");
    return helper_lost(launch, reply, "ended without a verdict");
}

static int supervise(const struct launch *launch, struct reply *reply)
{
    struct holdings held = {.lifeline = -1};
    enum outcome outcome = watch(launch, &held, reply);
    pid_t pid = launch->link.pid;
    int status = 0;
    bool leaving = outcome == OUTCOME_REPLIED || outcome == OUTCOME_ENDED;
    if (pid > 0 && (!leaving || !process_wait(pid, REAP_SECONDS, &status)))
        process_kill(pid, REAP_SECONDS);
    let_go(&held);
    if (outcome == OUTCOME_REPLIED)
        debug_log("the verdict is status %ld", reply->status);
    else
        debug_log("the helper %s", outcome_words[outcome]);
    if (outcome == OUTCOME_CANCELLED)
        end_by_signal(SIGTERM);
    bool foreign = reply->version && strcmp(reply->version, PACKAGE_VERSION) != 0;
    /* The program may run all the same, but not on the word of such a helper. */
    if (foreign || outcome == OUTCOME_GARBLED)
        reply->planned = false;
    if (foreign) {
        char problem[128];
        snprintf(problem, sizeof(problem), "is version %s, not " PACKAGE_VERSION, reply->version);
        return installation_error(launch, problem);
    }
    return outcome == OUTCOME_REPLIED ? (int)reply->status : judge(launch, reply, outcome, status);
}

int launch_preflight(const struct launch *launch, struct reply *reply)
{
    struct launch started = *launch;
    helper_start(&started);
    return launch_finish(&started, reply);
}

int launch_finish(const struct launch *launch, struct reply *reply)
{
    struct sigaction catching = {.sa_handler = note_sigterm}, before;
    sigaction(SIGTERM, &catching, &before);

    int status;
    if (launch->link.error) {
        char problem[128];
        snprintf(problem, sizeof(problem), "cannot start: %s", strerror(launch->link.error));
        status = installation_error(launch, problem);
    } else {
        status = supervise(launch, reply);
    }
    /* A container runtime has a copy. */
    shutdown(launch->link.fd, SHUT_RDWR);
    close(launch->link.fd);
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
