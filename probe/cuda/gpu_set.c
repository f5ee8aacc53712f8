/* gpu_set.c - serve a request on all of the probe's GPUs at once, and answer on time come what may.
 *
 * Any CUDA or NCCL call can block for ever, the abort too. So each GPU gets a thread, and the main
 * thread only watches the clock. It never cancels a thread: it reports how far that one got, and
 * leaves it for the kill that ends the probe. */
#include "probe/cuda/gpu_set.h"
#include "common/clock.h"
#include "wire/json.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* How long the others may go on after one has failed a "together" request. */
#define GRACE_SECONDS 0.5

enum worker_state { WORKER_ABSENT, WORKER_RUNNING, WORKER_SUCCEEDED, WORKER_FAILED };

struct worker {
    struct gpu_set *set;
    struct device *device;
    gpu_work_fn *work;
    const json_t *request, *own;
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
              worker->work(worker->set, device, worker->request, worker->own);
    json_object_set_new(device->result, "took", json_real(clock_now() - start));
    worker->state = ok ? WORKER_SUCCEEDED : WORKER_FAILED;
    eventfd_write(worker->bell, 1);
    return NULL;
}

static void start_worker(struct worker *worker)
{
    worker->device->result = json_object();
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

static json_t *collect_worker(struct worker *worker)
{
    enum worker_state state = worker->state;
    if (state == WORKER_ABSENT)
        return json_null();
    int stage = worker->device->stage;
    if (state == WORKER_RUNNING) {
        worker->set->spent = true;
        return json_pack("{sb si}", "stuck", true, "stage", stage);
    }
    if (worker->started)
        pthread_join(worker->thread, NULL);
    json_t *result = worker->device->result;
    worker->device->result = NULL;
    if (state == WORKER_SUCCEEDED)
        json_object_set_new(result, "ok", json_true());
    else
        json_object_set_new(result, "stage", json_integer(stage));
    return result;
}

json_t *gpu_set_run(struct gpu_set *set, gpu_work_fn *work, json_t *request, double deadline)
{
    if (set->spent || set->count == 0)
        return json_pack("{ss}", "error", set->spent ? "a GPU is still stuck" : "no GPU is open");
    const json_t *each = json_object_get(request, "each");
    bool together = json_flag(request, "together");
    int bell = eventfd(0, EFD_CLOEXEC); /* without one, the wait only ends later */

    /* A thread that is left behind goes on using the workers, the bell and the request. */
    static struct worker workers[PROBE_MAX_GPUS];
    json_incref(request);
    for (size_t i = 0; i < set->count; i++) {
        const json_t *own = json_array_get(each, i);
        workers[i] = (struct worker){set, &set->devices[i], work, request, own, .bell = bell};
        if (!each || json_is_object(own))
            start_worker(&workers[i]);
    }
    await_workers(workers, set->count, bell, together, deadline);

    json_t *results = json_array(), *reply = json_pack("{so}", "gpus", results);
    for (size_t i = 0; i < set->count; i++) {
        json_t *result = collect_worker(&workers[i]), *error = json_object_get(result, "error");
        if (together && error)
            json_object_set(reply, "error", error);
        json_array_append_new(results, result);
    }
    if (!set->spent) {
        json_decref(request);
        close(bell);
    }
    return reply;
}
