/* link.c - a task's link to its node's agent. */
#include "common/launch/link.h"

#include "common/base/clock.h"
#include "common/base/descriptors.h"
#include "common/launch/inbox.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MOST_LOG_LINES = 32, LONGEST_LOG_LINE = 1000 };

struct step_sockets link_open_sockets(void)
{
    struct step_sockets sockets = {.inbox = inbox_open()};
    for (int i = 0; i < AGENT_CLAIMS; i++)
        sockets.claims[i] = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    sockets.pmix_holder = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return sockets;
}

/* The task's environment, less what would swap the agent's libraries. */
static struct strlist agent_environment(const struct request *request)
{
    static const char *const loaders[] = {
        "LD_",          "GCONV_PATH=",          "HWLOC_PLUGINS_PATH=",
        "PMIX_PREFIX=", "PMIX_INSTALL_PREFIX=", "PMIX_MCA_",
    };
    struct strlist env = {0};
    for (size_t i = 0; i < request->env.count; i++) {
        bool loader = false;
        for (size_t k = 0; k < COUNT_OF(loaders); k++)
            loader |= text_after(request->env.items[i], loaders[k]) != NULL;
        if (!loader)
            strlist_add(&env, request->env.items[i]);
    }
    /* With PMIx 4's shared-memory store, a later MPI_Init of the same rank would fail. */
    env_set(&env, "PMIX_MCA_gds", "hash");
    return env;
}

/* Every message is a line for the log, but for an empty string, which asks to kill the agent. */
static _Noreturn void be_parent(const struct process_spec *spec, pid_t agent, int messages,
                                link_log_fn *log)
{
    if (agent <= 0)
        agent = process_start(spec);
    /* Slurm's handlers would end the read, and proctrack/linuxproc resumes no orphaned agent. */
    signal(SIGTSTP, SIG_IGN);
    signal(SIGCONT, SIG_IGN);
    close(spec->fds[AGENT_INBOX_FD]);
    close(spec->fds[AGENT_LOG_FD]);
    char text[LONGEST_LOG_LINE + 1];
    ssize_t length;
    for (int lines = 0; (length = read(messages, text, LONGEST_LOG_LINE)) > 0; lines++) {
        text[length] = '\0';
        if (!*text && agent > 0)
            process_kill(agent, 1);
        else if (log && lines < MOST_LOG_LINES)
            log(text_make_printable(text));
    }
    _exit(EXIT_SUCCESS);
}

static void start_agent(const char *agent, const struct request *request,
                        const struct step_sockets *sockets, int agents_inbox, link_log_fn *log,
                        struct agent_link *link)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return;
    struct strlist env = agent_environment(request);
    struct process_spec spec = {
        .argv = (char *const[]){(char *)agent, PACKAGE_VERSION, NULL},
        .env = env.items,
        .fds = {PROCESS_DEV_NULL, PROCESS_DEV_NULL, STDERR_FILENO, agents_inbox, ends[0]},
        .fd_count = AGENT_FDS,
        .outlives = true,
        .exec_seconds = (int)options_timeouts(&request->options).arrival,
    };
    memcpy(&spec.fds[AGENT_FIRST_CLAIM_FD], sockets->claims, sizeof(sockets->claims));
    spec.fds[AGENT_PMIX_HOLDER_FD] = sockets->pmix_holder;

    /* To tell a cancel from a failure, the agent must get the signals that Slurm sends the step.
     * proctrack/linuxproc sends them only to slurmstepd's descendants. */
    spec.sibling = request->options.restarts > 0;
    pid_t started = spec.sibling ? process_start(&spec) : 0;
    spec.sibling = false;
    pid_t parent = fork();
    if (parent == 0)
        be_parent(&spec, started, ends[1], log);
    strlist_clear(&env);
    close(ends[1]);
    link->parent_fd = ends[0];
    link->parent_pid = parent > 0 ? parent : 0;
}

/* If the agent is gone, so is the link's other end, and that tells the task. */
static void announce_task(int inbox, const struct request *request, int agents_end)
{
    struct inbox_note note = {INBOX_TASK_HERE, (int32_t)request->layout.local_id, 0};
    struct descriptors sent = {{agents_end, STDERR_FILENO}, note.local_id == 0 ? 2 : 1};
    double deadline = clock_awake() + options_timeouts(&request->options).arrival;
    while (!descriptors_send(inbox, &note, sizeof(note), &sent) && errno == EAGAIN &&
           clock_awake() < deadline)
        poll(&(struct pollfd){.fd = inbox, .events = POLLOUT}, 1, clock_poll_ms(deadline));
}

struct agent_link link_open(const char *agent, const struct request *request,
                            const struct step_sockets *sockets, link_log_fn *log)
{
    struct agent_link link = {.fd = -1, .parent_fd = -1};
    if (access(agent, X_OK) != 0) {
        link.error = errno;
        return link;
    }
    int agents_inbox = inbox_claim(sockets->inbox), ends[2];
    if (agents_inbox >= 0) {
        start_agent(agent, request, sockets, agents_inbox, log, &link);
        close(agents_inbox);
    }
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        link.error = errno;
        return link;
    }
    announce_task(sockets->inbox, request, ends[1]);
    close(ends[1]);
    link.fd = ends[0];
    return link;
}

void link_log(int parent_fd, const char *text)
{
    send(parent_fd, text, strlen(text) + 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void link_kill_agent(const struct agent_link *link)
{
    link_log(link->parent_fd, "");
}

/* shutdown(), since a container runtime may have copies of both sockets. */
void link_close(const struct agent_link *link)
{
    shutdown(link->fd, SHUT_RDWR);
    close(link->fd);
    if (link->parent_fd < 0)
        return;
    int parent = link->parent_fd;
    shutdown(parent, SHUT_WR);
    poll(&(struct pollfd){.fd = parent, .events = POLLIN}, 1, 1000);
    close(parent);
    /* The program must not find a child that it did not start. */
    if (link->parent_pid > 0)
        process_kill(link->parent_pid, 1);
}
