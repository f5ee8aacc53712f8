/* exits.c - the socket between the tasks' parent and the watcher. */
#include "common/base/clock.h"
#include "common/launch/exits.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#define SILENCE_SECONDS 4        /* of a watcher that has something to finish */
#define IDLE_SILENCE_SECONDS 0.5 /* of one that has only to leave */
#define SLACK_SECONDS 8
#define ROLL_CALL_SECONDS 40

enum wait_end { WAIT_TIMED_OUT, WAIT_RELEASED, WAIT_CLOSED };

void exits_open(struct exits *exits)
{
    int ends[2] = {-1, -1};
    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends);
    *exits = (struct exits){.fd = ends[0], .watchers_fd = ends[1]};
}

void exits_tell(struct exits *exits, struct exit_note note)
{
    if (exits->fd <= 0)
        return;
    /* All tasks are forked by now, and this copy would hide the watcher's end. */
    if (exits->watchers_fd >= 0)
        close(exits->watchers_fd);
    exits->watchers_fd = -1;
    if (!exits->watcher)
        recv(exits->fd, &exits->watcher, sizeof(exits->watcher), 0);
    if (exits->watcher)
        send(exits->fd, &note, sizeof(note), MSG_NOSIGNAL);
}

static enum wait_end await(int fd, double silence, double seconds)
{
    double heard = clock_awake(), end = heard + seconds;
    for (int ms; (ms = clock_poll_ms(heard + silence < end ? heard + silence : end)) > 0;) {
        int32_t number = EXITS_GO_ON;
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, ms) <= 0)
            continue;
        if (recv(fd, &number, sizeof(number), 0) <= 0)
            return WAIT_CLOSED;
        if (number == EXITS_GO_ON)
            return WAIT_RELEASED;
        heard = clock_awake();
    }
    return WAIT_TIMED_OUT;
}

bool exits_await_grace(const struct exits *exits, const struct options *options)
{
    double seconds = (double)exits_longest_hold(options) + SLACK_SECONDS;
    return exits->watcher && await(exits->fd, SILENCE_SECONDS, seconds) == WAIT_RELEASED;
}

bool exits_await_end(const struct exits *exits, bool has_work)
{
    double silence = has_work ? SILENCE_SECONDS : IDLE_SILENCE_SECONDS;
    return !exits->watcher || await(exits->fd, silence, SLACK_SECONDS) == WAIT_CLOSED;
}

void exits_answer(int fd, int32_t number)
{
    send(fd, &number, sizeof(number), MSG_NOSIGNAL | MSG_DONTWAIT);
}

long exits_grace(const struct options *options)
{
    bool capped = options->max_timeout && options->max_timeout < options->grace;
    return capped ? options->max_timeout : options->grace;
}

long exits_longest_hold(const struct options *options)
{
    long grace = exits_grace(options);
    return options->restarts && grace < ROLL_CALL_SECONDS ? ROLL_CALL_SECONDS : grace;
}
