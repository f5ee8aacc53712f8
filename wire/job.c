/* job.c - work that can block for ever, on a thread that can be left behind. */
#include "wire/job.h"
#include "common/alloc.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct job {
    job_fn *work;
    void *context;
    json_t *input, *result;
    int fd;
    atomic_bool done;
    atomic_int owners; /* the thread and its starter; the last one frees the job */
};

static void release(struct job *job)
{
    if (atomic_fetch_sub(&job->owners, 1) > 1)
        return;
    json_decref(job->result);
    close(job->fd);
    free(job);
}

static void *run(void *argument)
{
    struct job *job = argument;
    job->result = job->work(job->context, job->input);
    json_decref(job->input);
    job->done = true;
    eventfd_write(job->fd, 1);
    release(job);
    return NULL;
}

struct job *job_start(job_fn *work, void *context, json_t *input)
{
    struct job *job = must_calloc(1, sizeof(*job));
    job->work = work;
    job->context = context;
    job->input = input;
    job->fd = eventfd(0, EFD_CLOEXEC);
    job->owners = 2;
    pthread_t thread;
    /* Without a thread the work is still done, and the plugin's watchdog is its deadline. */
    if (pthread_create(&thread, NULL, run, job) == 0)
        pthread_detach(thread);
    else
        run(job);
    return job; /* NOLINT(clang-analyzer-unix.Malloc): the starter still owns it */
}

int job_fd(const struct job *job)
{
    return job->fd;
}

bool job_done(const struct job *job)
{
    return job->done;
}

json_t *job_finish(struct job *job)
{
    json_t *result = NULL;
    if (job->done) {
        result = job->result;
        job->result = NULL;
    }
    release(job);
    return result;
}
