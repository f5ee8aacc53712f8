/* grace.h - whether ddp-run's ranks still do something worth waiting for, after one has failed. */
#pragma once

#include "agent/watch/ranks.h"
#include "gpu/sampler.h"

/* Starts zeroed. */
struct grace {
    struct task_view *views;
    struct ranks ranks;
    struct gpu_sampler *sampler;
    struct gpu_sample sample;
    double next_look, worked;
};

/* When a rank last wrote, or computed outside a collective. A rank that has ended has the ID 0. */
double grace_last_work(struct grace *grace, const pid_t *pids, size_t count, double now);

void grace_end(struct grace *grace);
