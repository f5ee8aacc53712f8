/* launch.c - run the helper for the process that is about to become the user's program.
 *
 * This is the last line of defence against a hang: the helper must keep sending heartbeats, and is
 * killed when it stops. Once a task has joined, the other helpers report its loss and end the
 * step, so that there is one message. The task lingers for that, because its exit would have srun
 * kill them first, and speaks itself only if they do not. */
#include "common/launch.h"
#include "common/affinity.h"
#include "common/clock.h"
#include "common/process.h"
#include "common/status.h"
#include "common/timing.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define REAP_SECONDS 5
#define BEAT_BYTES_PER_SECOND 1000 /* far above what a true helper sends */
#define LEAST_PATIENCE 2

enum outcome { OUTCOME_REPLIED, OUTCOME_ENDED, OUTCOME_SILENT, OUTCOME_GARBLED, OUTCOME_CANCELLED };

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

/* The task's environment, less what would swap the helper's libraries. */
static void helper_environment(const struct request *request, struct strlist *env)
{
    static const char *const loaders[] = {
        "LD_",          "GCONV_PATH=",          "HWLOC_PLUGINS_PATH=",
        "PMIX_PREFIX=", "PMIX_INSTALL_PREFIX=", "PMIX_MCA_",
    };
    for (size_t i = 0; i < request->env.count; i++) {
        bool loader = false;
        for (size_t k = 0; k < COUNT_OF(loaders); k++)
            loader |= text_after(request->env.items[i], loaders[k]) != NULL;
        if (!loader)
            strlist_add(env, request->env.items[i]);
    }
    /* With PMIx 4's shared-memory store, a later MPI_Init of the same rank would fail. */
    env_set(env, "PMIX_MCA_gds", "hash");
}

static pid_t start_helper(const struct launch *launch, int reply_fd)
{
    struct text bytes = {0};
    struct strlist env = {0};
    request_encode(launch->request, &bytes);
    helper_environment(launch->request, &env);
    int request_fd = memfd_create("ddp-request", MFD_CLOEXEC);
    pid_t pid = -1;
    if (request_fd >= 0 && text_write_fd(request_fd, bytes.data, bytes.length) &&
        lseek(request_fd, 0, SEEK_SET) == 0) {
        struct process_spec spec = {
            .argv = (char *const[]){(char *)launch->helper, PACKAGE_VERSION, NULL},
            .env = env.items,
            .fds = {PROCESS_DEV_NULL, PROCESS_DEV_NULL, STDERR_FILENO, request_fd, reply_fd},
            .fd_count = HELPER_FIRST_SHARED_FD + SHARED_COUNT,
            .exec_seconds = (int)options_timeouts(&launch->request->options).arrival,
        };
        memcpy(&spec.fds[HELPER_FIRST_CLAIM_FD], launch->claims, sizeof(launch->claims));
        for (int i = 0; i < SHARED_COUNT; i++)
            spec.fds[HELPER_FIRST_SHARED_FD + i] =
                launch->shared[i] > 0 ? launch->shared[i] : PROCESS_DEV_NULL;
        pid = process_start(&spec);
    }
    int error = errno;
    if (request_fd >= 0)
        close(request_fd);
    strlist_clear(&env);
    free(bytes.data);
    errno = error;
    return pid;
}

static enum outcome watch(const struct launch *launch, int fd, struct reply *reply)
{
    struct timeouts timeouts = options_timeouts(&launch->request->options);
    /* Shorter than the helpers' own, so that they see a stopped one end and need not guess. */
    double patience = timeouts.link > LEAST_PATIENCE ? timeouts.link : LEAST_PATIENCE;
    double started = clock_now(), heard = clock_awake();
    size_t logged = 0, received = 0;
    while (!reply->complete) {
        /* Starting from a cold file system counts as arriving. */
        double deadline = heard + (reply->beating ? patience : timeouts.arrival);
        struct pollfd input = {.fd = fd, .events = POLLIN};
        if (poll(&input, 1, terminated && !reply->failing ? 0 : clock_poll_ms(deadline)) > 0) {
            char bytes[4096];
            ssize_t got = read(fd, bytes, sizeof(bytes));
            if (got <= 0)
                return OUTCOME_ENDED;
            received += (size_t)got;
            if (!reply_feed(reply, bytes, (size_t)got) ||
                received > 2 * REPLY_MAX_BYTES + (clock_now() - started) * BEAT_BYTES_PER_SECOND)
                return OUTCOME_GARBLED;
            for (; launch->log && logged < reply->logs.count; logged++)
                launch->log(reply->logs.items[logged]);
            heard = clock_awake();
        } else if (terminated && !reply->failing) {
            return OUTCOME_CANCELLED;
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
    if (outcome == OUTCOME_ENDED && WIFSIGNALED(status)) {
        if (reply->failing && (terminated || is_cancel_signal(WTERMSIG(status))))
            return STATUS_FAULT;
        if (is_cancel_signal(WTERMSIG(status)))
            end_by_signal(WTERMSIG(status));
        linger(SECONDS(CANCEL_MS));
        if (terminated)
            end_by_signal(SIGTERM);
        char how[64];
        snprintf(how, sizeof(how), "was ended by signal %d (%s)", WTERMSIG(status),
                 strsignal(WTERMSIG(status)));
        return helper_lost(launch, reply, how);
    }
    if (outcome == OUTCOME_GARBLED || !reply->version)
        return installation_error(launch, "does not answer as version " PACKAGE_VERSION " would");
    return helper_lost(launch, reply, "ended without a verdict");
}

static int supervise(const struct launch *launch, pid_t pid, int fd, struct reply *reply)
{
    enum outcome outcome = watch(launch, fd, reply);
    int status = 0;
    bool leaving = outcome == OUTCOME_REPLIED || outcome == OUTCOME_ENDED;
    if (!leaving || !process_wait(pid, REAP_SECONDS, &status))
        process_kill(pid, REAP_SECONDS);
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
    struct sigaction catching = {.sa_handler = note_sigterm}, before;
    sigaction(SIGTERM, &catching, &before);

    int channel[2] = {-1, -1}, status;
    pid_t pid = -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) == 0)
        pid = start_helper(launch, channel[1]);
    int error = errno;
    close(channel[1]);
    if (pid > 0) {
        status = supervise(launch, pid, channel[0], reply);
    } else {
        char problem[128];
        snprintf(problem, sizeof(problem), "cannot start: %s", strerror(error));
        status = installation_error(launch, problem);
    }
    close(channel[0]);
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
