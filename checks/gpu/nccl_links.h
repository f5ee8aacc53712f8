/* nccl_links.h - survey the links between nodes with NCCL. */
#ifndef DDP_CHECKS_GPU_NCCL_LINKS_H
#define DDP_CHECKS_GPU_NCCL_LINKS_H

#include "checks/gpu/run.h"

/* Times pairs of nodes on the step's communicator, with messages of `bytes`, and sets the level's
 * `pair_gbps`. */
void nccl_time_links(struct gpu_run *run, size_t bytes);

/* Tries pairs of nodes on new probes, once that communicator has failed. */
void nccl_find_failing_links(struct gpu_run *run, size_t bytes);

#endif
