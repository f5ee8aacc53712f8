/* nccl_trials.h - after NCCL has failed across the step, find the node, GPU or link at fault. */
#pragma once

#include "checks/gpu/nccl_links.h"

/* After the step's communicator has failed at `bytes`: tries each node, the GPUs of those that
 * fail, or else the links between nodes. Returns NULL if it found a culprit or the run ended, and
 * otherwise what the trials showed; `universal` is set if that is that every node fails. */
const char *nccl_find_culprit(struct gpu_run *run, size_t bytes, const char *failure,
                              bool *universal);

/* The same after a hurried wait that ran out. Returns whether that settled it: a node or a link
 * fails while others are quick, or the run ended. If not, it leaves no finding. */
bool nccl_find_laggard(struct gpu_run *run, size_t bytes);
