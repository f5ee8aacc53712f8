/* answer.c - the helper's reply to the plugin. */
#include "agent/task/answer.h"
#include "common/base/clock.h"
#include "common/base/descriptors.h"
#include "common/launch/reply.h"
#include "common/launch/request.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BEAT_SECONDS 0.4

static pthread_mutex_t writing = PTHREAD_MUTEX_INITIALIZER;

static bool answer_with(const char *record, int fd)
{
    pthread_mutex_lock(&writing);
    bool sent = descriptors_send(HELPER_REPLY_FD, record, strlen(record) + 1,
                                 &(struct descriptors){{fd}, 1});
    pthread_mutex_unlock(&writing);
    return sent;
}

/* The task holds one end of a pipe, and the kernel kills us when that closes. Unlike a parent's
 * kill, this works for a helper that is another task's, and across PID namespaces. */
void answer_version(void)
{
    static const char record[] = "version " PACKAGE_VERSION;
    int lifeline[2] = {-1, -1};
    if (pipe2(lifeline, O_CLOEXEC) == 0 && answer_with(record, lifeline[1])) {
        fcntl(lifeline[0], F_SETOWN, getpid());
        fcntl(lifeline[0], F_SETSIG, SIGKILL);
        fcntl(lifeline[0], F_SETFL, O_ASYNC);
    } else {
        answer("%s", record);
    }
    close(lifeline[1]);
}

bool answer_delegate(int control)
{
    return answer_with("beat", control);
}

void answer(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *record = must_vformat(format, args);
    va_end(args);
    size_t size = strlen(record) + 1;
    pthread_mutex_lock(&writing);
    if (size <= REPLY_MAX_RECORD)
        text_write_fd(HELPER_REPLY_FD, record, size);
    pthread_mutex_unlock(&writing);
    free(record);
}

void answer_beat(void)
{
    static _Atomic double last = -BEAT_SECONDS;
    double now = clock_awake();
    if (now - last >= BEAT_SECONDS) {
        last = now;
        answer("beat");
    }
}

void answer_pause(double seconds)
{
    for (double deadline = clock_awake() + seconds; clock_awake() < deadline; answer_beat())
        clock_sleep(clock_poll_ms(deadline) / 1000.0);
}

static bool beat_while_waiting(void *unused, int fd, double deadline)
{
    (void)unused;
    poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, clock_poll_ms(deadline));
    answer_beat();
    return true;
}

const struct event_loop answer_loop = {beat_while_waiting, NULL};
