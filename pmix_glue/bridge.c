/* bridge.c - the agent's end of the pipe to ddp-pmix. */
#include "common/base/alloc.h"
#include "common/base/debug.h"
#include "common/base/process.h"
#include "common/launch/request.h"
#include "pmix_glue/bridge.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define FINALIZE_SECONDS 1

struct bridge {
    pid_t pid;
    int fd;
    struct bridge_lines answers;
};

bool bridge_lines_fill(struct bridge_lines *lines, int fd)
{
    lines->end -= lines->start;
    memmove(lines->bytes, lines->bytes + lines->start, lines->end);
    lines->start = 0;
    ssize_t got =
        recv(fd, lines->bytes + lines->end, sizeof(lines->bytes) - lines->end, MSG_DONTWAIT);
    lines->end += got > 0 ? (size_t)got : 0;
    return got > 0 || (got < 0 && errno == EAGAIN);
}

const char *bridge_lines_next(struct bridge_lines *lines)
{
    char *line = lines->bytes + lines->start, *end = memchr(line, '\n', lines->end - lines->start);
    if (!end)
        return NULL;
    *end = '\0';
    lines->start += (size_t)(end - line) + 1;
    return line;
}

struct bridge *bridge_start(void)
{
    /* What we opened ourselves closes on exec, and what we were given does not. */
    int holder =
        fcntl(AGENT_PMIX_HOLDER_FD, F_GETFD) == 0 ? AGENT_PMIX_HOLDER_FD : PROCESS_DEV_NULL;
    int channel[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) < 0)
        return NULL;
    char *path = process_installed(NULL, "ddp-pmix");
    pid_t pid = process_start(&(struct process_spec){
        .argv = (char *const[]){path, NULL},
        .env = environ,
        .fds = {channel[1], channel[1], PROCESS_DEV_NULL, [BRIDGE_HOLDER_FD] = holder},
        .fd_count = BRIDGE_HOLDER_FD + 1,
    });
    free(path);
    close(channel[1]);
    if (pid < 0) {
        close(channel[0]);
        return NULL;
    }
    struct bridge *bridge = must_calloc(1, sizeof(*bridge));
    bridge->pid = pid;
    bridge->fd = channel[0];
    return bridge;
}

/* The few commands of a step fit the socket's buffer. */
PRINTF_LIKE(2, 3) static void command(struct bridge *bridge, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *line = must_vformat(format, args);
    va_end(args);
    send(bridge->fd, line, strlen(line), MSG_NOSIGNAL | MSG_DONTWAIT);
    free(line);
}

void bridge_put(struct bridge *bridge, const char *name, const char *text)
{
    debug_log("publishing %s through PMIx", name);
    command(bridge, "put %s %s\n", name, text);
}

void bridge_get(struct bridge *bridge, const char *name, long rank)
{
    debug_log("asking PMIx for %s of rank %ld", name, rank);
    command(bridge, "get %s %ld\n", name, rank);
}

void bridge_get_from_host(struct bridge *bridge, const char *name, const char *host)
{
    debug_log("asking PMIx for %s of %s", name, host);
    command(bridge, "get-from %s %s\n", name, host);
}

void bridge_cancel_gets(struct bridge *bridge)
{
    command(bridge, "cancel\n");
}

void bridge_abort_step(struct bridge *bridge, int status)
{
    command(bridge, "abort %d\n", status);
}

int bridge_fd(const struct bridge *bridge)
{
    return bridge->fd;
}

bool bridge_receive(struct bridge *bridge)
{
    return bridge_lines_fill(&bridge->answers, bridge->fd);
}

const char *bridge_next(struct bridge *bridge)
{
    return bridge_lines_next(&bridge->answers);
}

void bridge_release(struct bridge *bridge)
{
    shutdown(bridge->fd, SHUT_WR);
    kill(bridge->pid, SIGCONT);
}

void bridge_stop(struct bridge *bridge)
{
    if (!bridge)
        return;
    bridge_release(bridge);
    if (!process_wait(bridge->pid, FINALIZE_SECONDS, NULL))
        process_kill(bridge->pid, 1);
    close(bridge->fd);
    free(bridge);
}
