/* gpu_set.c - serve a request on all of the probe's GPUs at once, and answer on time come what may.
 *
 * Any CUDA or NCCL call can block for ever, the abort too. So each GPU gets a thread, and the main
 * thread only watches the clock. It never cancels a thread: it reports how far that one got, and
 * leaves it for the kill that ends the probe. */
#include "common/base/clock.h"
#include "gpu/cuda/gpu_set.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* How long the others may go on after one has failed a request that they do together. */
#define GRACE_SECONDS 0.5

enum worker_state { WORKER_ABSENT, WORKER_RUNNING, WORKER_SUCCEEDED, WORKER_FAILED };

struct worker {
    struct gpu_set *set;
    struct device *device;
    gpu_work_fn *work;
    const struct probe_part *part;
    int bell; /* an eventfd that wakes the main thread */
    pthread_t thread;
    bool started;
    _Atomic enum worker_state state;
};

static void *run_worker(void *argument)
{
    struct worker *worker = argument;
    struct device *device = worker->device;
    double start = clock_now();
    bool ok = (!device->context ||
               device_check(device, "cuCtxSetCurrent", cuda.CtxSetCurrent(device->context))) &&
              worker->work(worker->set, device, &worker->set->request, worker->part);
    device->result.took = clock_now() - start;
    worker->state = ok ? WORKER_SUCCEEDED : WORKER_FAILED;
    eventfd_write(worker->bell, 1);
    return NULL;
}

static void start_worker(struct worker *worker)
{
    worker->device->result = gpu_result_empty();
    device_enter(worker->device, STAGE_START);
    worker->state = WORKER_RUNNING;
    int error = pthread_create(&worker->thread, NULL, run_worker, worker);
    worker->started = error == 0;
    if (error) {
        device_skip_for(worker->device, CAUSE_NO_THREAD, "the probe cannot start a thread: %s",
                        strerror(error));
        worker->state = WORKER_FAILED;
    }
}

static size_t count_workers(const struct worker *workers, size_t count, enum worker_state state)
{
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        found += workers[i].state == state;
    return found;
}

static void await_workers(const struct worker *workers, size_t count, int bell, bool together,
                          double deadline)
{
    for (int ms; count_workers(workers, count, WORKER_RUNNING) && (ms = clock_poll_ms(deadline));) {
        if (together && count_workers(workers, count, WORKER_FAILED) &&
            deadline > clock_awake() + GRACE_SECONDS)
            deadline = clock_awake() + GRACE_SECONDS;
        eventfd_t rings;
        if (poll(&(struct pollfd){.fd = bell, .events = POLLIN}, 1, ms) > 0)
            eventfd_read(bell, &rings);
    }
}

static struct gpu_result collect_worker(struct worker *worker)
{
    enum worker_state state = worker->state;
    struct gpu_result result = gpu_result_empty();
    if (state == WORKER_RUNNING) {
        worker->set->spent = true;
        result.status = GPU_STUCK;
    } else if (state != WORKER_ABSENT) {
        if (worker->started)
            pthread_join(worker->thread, NULL);
        result = worker->device->result;
    }
    if (state == WORKER_SUCCEEDED)
        result.status = GPU_DONE;
    else if (state != WORKER_ABSENT)
        result.stage = worker->device->stage;
    return result;
}

void gpu_set_run(struct gpu_set *set, gpu_work_fn *work, const struct probe_request *request,
                 double deadline, struct probe_reply *reply)
{
    if (set->spent || set->count == 0) {
        reply->error = must_strdup(set->spent ? "a GPU is still stuck" : "no GPU is open");
        return;
    }
    /* A thread that is left behind goes on using the workers, the bell and the set's request. */
    static struct worker workers[PROBE_MAX_GPUS];
    int bell = eventfd(0, EFD_CLOEXEC); /* without one, the wait only ends later */
    wire_clear(&probe_request_type, &set->request);
    wire_copy(&probe_request_type, request, &set->request);
    for (size_t i = 0; i < set->count; i++) {
        bool has_part = i < request->part_count && request->parts[i].size > 0;
        workers[i] = (struct worker){set, &set->devices[i], work,
                                     has_part ? &set->request.parts[i] : NULL, .bell = bell};
        if (has_part || !request->in_parts)
            start_worker(&workers[i]);
    }
    await_workers(workers, set->count, bell, request->together, deadline);

    const char *error = NULL;
    reply->gpus = must_calloc(set->count, sizeof(*reply->gpus));
    reply->gpu_count = set->count;
    for (size_t i = 0; i < set->count; i++) {
        reply->gpus[i] = collect_worker(&workers[i]);
        if (reply->gpus[i].status == GPU_FAILED)
            error = reply->gpus[i].text;
    }
    if (error && request->together)
        reply->error = must_strdup(error);
    if (!set->spent)
        close(bell);
}
