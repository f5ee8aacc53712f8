/* inbox.c - the socket on which a node's agent hears of its tasks. */
#include "common/launch/inbox.h"

#include "common/base/descriptors.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

/* The two messages that go the other way, and that nobody but inbox_claim() takes out. */
enum { UNCLAIMED = 'u', PASSED = 'p' };

/* A third is known by its length alone, as it may lie behind those. */
#define BLAMED "blamed"

static void leave(int agents_end, char mark, int fd)
{
    descriptors_send(agents_end, &mark, 1, &(struct descriptors){{fd}, 1});
    close(fd);
}

static char peek(int inbox)
{
    char mark = 0;
    recv(inbox, &mark, 1, MSG_PEEK);
    return mark;
}

int inbox_open(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    leave(ends[1], UNCLAIMED, ends[1]);
    return ends[0];
}

void inbox_tell_end(int inbox, int local_id, int status)
{
    struct inbox_note note = {INBOX_TASK_ENDED, local_id, status};
    send(inbox, &note, sizeof(note), MSG_NOSIGNAL | MSG_DONTWAIT);
}

bool inbox_has_passed(int inbox)
{
    peek(inbox); /* which may only report that the agent has gone */
    return peek(inbox) == PASSED;
}

bool inbox_is_blamed(int inbox)
{
    int waiting = 0;
    return ioctl(inbox, FIONREAD, &waiting) == 0 && (size_t)waiting >= sizeof(BLAMED);
}

void inbox_mark_blamed(int agents_end)
{
    send(agents_end, BLAMED, sizeof(BLAMED), MSG_NOSIGNAL | MSG_DONTWAIT);
}

int inbox_claim(int inbox)
{
    struct descriptors received = {0};
    if (peek(inbox) == UNCLAIMED)
        descriptors_receive(inbox, &(char){0}, 1, &received);
    return received.count ? received.fds[0] : -1;
}

void inbox_mark_passed(int agents_end)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return;
    fcntl(ends[0], F_SETOWN, getpid());
    fcntl(ends[0], F_SETSIG, SIGCONT);
    fcntl(ends[0], F_SETFL, O_ASYNC);
    leave(agents_end, PASSED, ends[1]);
}
