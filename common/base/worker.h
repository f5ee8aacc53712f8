/* worker.h - work that can block for ever, on a thread that can be left behind. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct worker;

/* `work` gets a copy of `data`, which holds its input and receives its result. The thread may
 * outlive its starter's interest, so what `data` points to must stay until the work is done. */
typedef void worker_fn(void *data);
struct worker *worker_start(worker_fn *work, const void *data, size_t size);

/* Readable once the work is done. */
int worker_fd(const struct worker *worker);
bool worker_done(const struct worker *worker);

/* Until the work is done, or the clock_awake() deadline. */
void worker_wait(const struct worker *worker, double deadline);

/* Gives up the worker. If its work is done, copies its data to `result`, unless that is NULL, and
 * returns true. */
bool worker_finish(struct worker *worker, void *result);

/* What a thread does while it waits. `run` returns by the clock_awake() deadline, or soon after
 * `fd` becomes readable. It returns false to end the wait. */
struct event_loop {
    bool (*run)(void *context, int fd, double deadline);
    void *context;
};

/* Runs `loop`, which may be NULL, until the work is done or `seconds` have passed. Then it
 * finishes the worker. */
bool worker_await(struct worker *worker, double seconds, const struct event_loop *loop,
                  void *result);
