/* crew.c - serve a request on all of the probe's GPUs at once, and answer on time come what may.
 *
 * Any CUDA or NCCL call can block for ever, the abort too. So each GPU gets a thread, and the main
 * thread only watches the clock. It never cancels a thread: it reports how far that one got, and
 * leaves it for the kill that ends the probe. */
#include "preflight/probe/crew.h"
#include "common/clock.h"
#include "preflight/json.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* How long the others may go on after one has failed a "together" request. */
#define GRACE_SECONDS 0.5

enum job_state { JOB_ABSENT, JOB_RUNNING, JOB_SUCCEEDED, JOB_FAILED };

struct job {
    struct crew *crew;
    struct device *device;
    crew_work_fn *work;
    const json_t *request, *own;
    int bell; /* an eventfd that wakes the main thread */
    pthread_t thread;
    bool started;
    _Atomic enum job_state state;
};

static void *run_job(void *argument)
{
    struct job *job = argument;
    struct device *device = job->device;
    double start = clock_now();
    bool ok = (!device->context ||
               device_check(device, "cuCtxSetCurrent", cuda.CtxSetCurrent(device->context))) &&
              job->work(job->crew, device, job->request, job->own);
    json_object_set_new(device->result, "took", json_real(clock_now() - start));
    job->state = ok ? JOB_SUCCEEDED : JOB_FAILED;
    eventfd_write(job->bell, 1);
    return NULL;
}

static void start_job(struct job *job)
{
    job->device->result = json_object();
    job->device->stage = "starting";
    job->state = JOB_RUNNING;
    int error = pthread_create(&job->thread, NULL, run_job, job);
    job->started = error == 0;
    if (error) {
        device_fail(job->device, "cannot start a thread: %s", strerror(error));
        job->state = JOB_FAILED;
    }
}

static size_t count_jobs(const struct job *jobs, size_t count, enum job_state state)
{
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        found += jobs[i].state == state;
    return found;
}

static void await_jobs(const struct job *jobs, size_t count, int bell, bool together,
                       double deadline)
{
    for (int ms; count_jobs(jobs, count, JOB_RUNNING) && (ms = clock_poll_ms(deadline));) {
        if (together && count_jobs(jobs, count, JOB_FAILED) &&
            deadline > clock_awake() + GRACE_SECONDS)
            deadline = clock_awake() + GRACE_SECONDS;
        eventfd_t rings;
        if (poll(&(struct pollfd){.fd = bell, .events = POLLIN}, 1, ms) > 0)
            eventfd_read(bell, &rings);
    }
}

static json_t *collect_job(struct job *job)
{
    enum job_state state = job->state;
    if (state == JOB_ABSENT)
        return json_null();
    const char *stage = job->device->stage;
    if (state == JOB_RUNNING) {
        job->crew->spent = true;
        return json_pack("{sb ss}", "stuck", true, "stage", stage);
    }
    if (job->started)
        pthread_join(job->thread, NULL);
    json_t *result = job->device->result;
    job->device->result = NULL;
    if (state == JOB_SUCCEEDED)
        json_object_set_new(result, "ok", json_true());
    else
        json_object_set_new(result, "stage", json_string(stage));
    return result;
}

json_t *crew_run(struct crew *crew, crew_work_fn *work, json_t *request, double deadline)
{
    if (crew->spent || crew->count == 0)
        return json_pack("{ss}", "error", crew->spent ? "a GPU is still stuck" : "no GPU is open");
    const json_t *each = json_object_get(request, "each");
    bool together = json_flag(request, "together");
    int bell = eventfd(0, EFD_CLOEXEC); /* without one, the wait only ends later */

    /* A thread that is left behind goes on using the jobs, the bell and the request. */
    static struct job jobs[PROBE_MAX_GPUS];
    json_incref(request);
    for (size_t i = 0; i < crew->count; i++) {
        const json_t *own = json_array_get(each, i);
        jobs[i] = (struct job){crew, &crew->devices[i], work, request, own, .bell = bell};
        if (!each || json_is_object(own))
            start_job(&jobs[i]);
    }
    await_jobs(jobs, crew->count, bell, together, deadline);

    json_t *results = json_array(), *reply = json_pack("{so}", "gpus", results);
    for (size_t i = 0; i < crew->count; i++) {
        json_t *result = collect_job(&jobs[i]), *error = json_object_get(result, "error");
        if (together && error)
            json_object_set(reply, "error", error);
        json_array_append_new(results, result);
    }
    if (!crew->spent) {
        json_decref(request);
        close(bell);
    }
    return reply;
}
