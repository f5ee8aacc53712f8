/* nccl_trials.h - NCCL between pairs of nodes, and on small communicators that find a culprit. */
#ifndef DDP_CHECKS_GPU_NCCL_TRIALS_H
#define DDP_CHECKS_GPU_NCCL_TRIALS_H

#include "checks/gpu/run.h"

/* Times pairs of nodes on the step's communicator, with messages of `bytes`. */
void nccl_time_links(struct gpu_run *run, size_t bytes);

/* After the step's communicator has failed at `bytes`: tries each node, the GPUs of those that
 * fail, or else the links between nodes. Returns NULL if it found a culprit or the run ended, and
 * otherwise what the trials showed. */
const char *nccl_find_culprit(struct gpu_run *run, size_t bytes, const char *failure);

#endif
