/* worker.c - work that can block for ever, on a thread that can be left behind. */
#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/base/worker.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct worker {
    worker_fn *work;
    int fd;
    atomic_bool done;
    atomic_int owners; /* the thread and its starter; the last one frees the worker */
    size_t size;
    max_align_t data[];
};

static void release(struct worker *worker)
{
    if (atomic_fetch_sub(&worker->owners, 1) > 1)
        return;
    close(worker->fd);
    free(worker);
}

static void *run(void *argument)
{
    struct worker *worker = argument;
    worker->work(worker->data);
    worker->done = true;
    eventfd_write(worker->fd, 1);
    release(worker);
    return NULL;
}

struct worker *worker_start(worker_fn *work, const void *data, size_t size)
{
    struct worker *worker = must_calloc(1, sizeof(*worker) + size);
    worker->work = work;
    worker->fd = eventfd(0, EFD_CLOEXEC);
    worker->owners = 2;
    worker->size = size;
    if (size > 0)
        memcpy(worker->data, data, size);
    pthread_t thread;
    /* Without a thread the work is still done, and the plugin's watchdog is its deadline. */
    if (pthread_create(&thread, NULL, run, worker) == 0)
        pthread_detach(thread);
    else
        run(worker);
    return worker; /* NOLINT(clang-analyzer-unix.Malloc): the starter still owns it */
}

int worker_fd(const struct worker *worker)
{
    return worker->fd;
}

bool worker_done(const struct worker *worker)
{
    return worker->done;
}

bool worker_finish(struct worker *worker, void *result)
{
    bool done = worker->done;
    if (done && result)
        memcpy(result, worker->data, worker->size);
    release(worker);
    return done;
}

void worker_wait(const struct worker *worker, double deadline)
{
    while (!worker->done && clock_awake() < deadline)
        poll(&(struct pollfd){.fd = worker->fd, .events = POLLIN}, 1, clock_poll_ms(deadline));
}

bool worker_await(struct worker *worker, double seconds, const struct event_loop *loop,
                  void *result)
{
    double deadline = clock_awake() + seconds;
    if (!loop)
        worker_wait(worker, deadline);
    while (loop && !worker->done && clock_awake() < deadline)
        if (!loop->run(loop->context, worker->fd, deadline))
            break;
    return worker_finish(worker, result);
}
