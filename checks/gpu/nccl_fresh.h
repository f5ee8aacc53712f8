/* nccl_fresh.h - NCCL on small communicators of new probes. */
#pragma once

#include "checks/gpu/narrow.h"

/* How long the step's communicator gets for a request, which while the run is hurried is what a
 * quick NCCL needs. */
double nccl_step_seconds(const struct gpu_run *run);

/* How long a trial may take, judging by how long NCCL has needed to start so far. */
double nccl_fresh_seconds(const struct gpu_run *run);

/* Restarts the groups' probes, and has each group serve `op` on a communicator of its own, for
 * run_passed() to judge. False if the run ended. */
bool nccl_fresh_try(struct gpu_run *run, const struct gpu_groups *groups, enum probe_op op,
                    size_t bytes);
