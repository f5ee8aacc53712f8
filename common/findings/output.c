/* output.c - the way to stderr.
 *
 * Texts join a queue, and a thread lives for as long as there are any. Whoever starts that thread
 * waits a moment for it, so that on a working stderr a line is out before what follows from it. */
#include "common/base/clock.h"
#include "common/base/debug.h"
#include "common/base/text.h"
#include "common/findings/output.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOMENT_SECONDS 0.25 /* well within the slack of any heartbeat */
#define PATIENCE_SECONDS 30
#define GLANCE_SECONDS 0.01
#define STACK_BYTES (1 << 20) /* the default follows ulimit -s, and may be too large to have */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct text queue;
static atomic_bool writing;
static _Atomic double writing_since;
static bool in_background;

/* Another program may have left stderr non-blocking. */
static void write_all(const char *text)
{
    for (size_t left = strlen(text); left > 0;) {
        ssize_t written = write(STDERR_FILENO, text, left);
        if (written > 0) {
            text += written;
            left -= (size_t)written;
        } else if (written < 0 && errno == EAGAIN) {
            poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, -1);
        } else if (written == 0 || errno != EINTR) {
            return;
        }
    }
}

static void *drain(void *unused)
{
    for (;;) {
        pthread_mutex_lock(&lock);
        char *text = queue.length ? text_take(&queue) : NULL;
        writing_since = clock_awake();
        writing = text != NULL;
        pthread_mutex_unlock(&lock);
        if (!text)
            return unused;
        write_all(text);
        free(text);
    }
}

/* The thread takes no signal: not those that its process waits for, nor those of a failed write. */
static bool start_writer(void)
{
    pthread_attr_t attributes;
    pthread_t thread;
    sigset_t all, before;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&thread, &attributes, drain, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return error == 0;
}

static void await(double seconds, const struct event_loop *loop)
{
    while (writing && clock_awake() < writing_since + seconds)
        if (!loop || !loop->run(loop->context, -1, clock_awake() + GLANCE_SECONDS))
            poll(NULL, 0, 1);
}

void output_write(const char *text)
{
    if (!in_background || !*text) {
        write_all(text);
        return;
    }
    pthread_mutex_lock(&lock);
    text_append(&queue, text, strlen(text));
    bool first = !writing;
    if (first)
        writing_since = clock_awake();
    writing = true;
    pthread_mutex_unlock(&lock);
    if (first && !start_writer())
        drain(NULL);
    if (first)
        await(MOMENT_SECONDS, NULL);
}

static void before_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void in_parent(void)
{
    pthread_mutex_unlock(&lock);
}

/* What is queued is the parent's to write. */
static void in_child(void)
{
    queue.length = 0;
    writing = false;
    pthread_mutex_unlock(&lock);
}

void output_never_block(void)
{
    in_background = pthread_atfork(before_fork, in_parent, in_child) == 0;
    debug_write_with(output_write);
}

void output_await(const struct event_loop *loop)
{
    await(PATIENCE_SECONDS, loop);
}

void output_await_within(double seconds)
{
    await(seconds, NULL);
}

void output_exit(int status)
{
    output_await(NULL);
    _exit(status);
}
