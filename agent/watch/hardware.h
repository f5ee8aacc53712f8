/* hardware.h - what happens to the step's GPUs and the node's RDMA ports while it runs. */
#pragma once

#include "agent/watch/node.h"
#include "common/base/worker.h"
#include "gpu/sampler.h"
#include "gpu/xid.h"

struct hardware {
    const struct node *node;
    struct xid_log log;
    struct gpu_sampler *sampler;
    struct gpu_sample sample; /* the latest */
    double next_sample, next_take, next_rdma;
    int samples_due; /* for hardware_look_again() */
    double samples_deadline;
    bool tasks_ended;
    struct worker *rdma_worker;
    struct strlist rdma_seen;
    struct strlist told; /* each event is told once */
};

void hardware_open(struct hardware *hardware, const struct node *node);

/* These add to the status's events, and never wait. */
void hardware_look(struct hardware *hardware, double now, struct node_status *status);

/* When a task has ended: asks for a fresh sample, which is due for two seconds at most. */
void hardware_look_again(struct hardware *hardware, double now, struct node_status *status);

/* True if there is a new sample. */
bool hardware_take_sample(struct hardware *hardware, double now, struct node_status *status);

/* Takes over a sample, and tells how it differs from the last. */
void hardware_compare(struct hardware *hardware, struct gpu_sample sample,
                      struct node_status *status);
