/* nccl_links.h - survey the links between nodes with NCCL. */
#pragma once

#include "checks/gpu/run.h"

/* Times pairs of nodes on the step's communicator, with messages of `bytes`, and sets the level's
 * `pair_gbps`. */
void nccl_time_links(struct gpu_run *run, size_t bytes);

/* Tries pairs of nodes on new probes, once that communicator has failed. */
void nccl_find_failing_links(struct gpu_run *run, size_t bytes);
