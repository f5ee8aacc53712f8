/* peer_allreduce.h - have groups of GPUs run our own all-reduce over peer memory. */
#pragma once

#include "checks/gpu/narrow.h"

#define PEER_WHAT "the all-reduce over peer memory"

/* Blames the GPUs of a group that got an error or got stuck, and returns whether any did. No kernel
 * here waits for another, so none of them is a mere victim. */
bool peer_blame_broken(struct gpu_run *run, const struct gpu_group *group);

/* Has the groups serve `request`. False if the run ended or a GPU broke down. */
bool peer_ask_groups(struct gpu_run *run, const struct gpu_groups *groups,
                     struct probe_request request);

/* After OP_PEER_REDUCE, in GB/s. A group is as fast as its slowest GPU. */
double peer_busbw(const struct gpu_run *run, const struct gpu_group *group, size_t bytes);

/* Fills, reduces and verifies. False as for peer_ask_groups(); a wrong result is left for
 * peer_check_results(). `busbw_gbps` is NULL, or has an entry for each node. */
bool peer_allreduce(struct gpu_run *run, const struct gpu_groups *groups, double *busbw_gbps);

/* Returns whether all results of the last all-reduce were right. If not, looks for the culprits
 * among the pairs that `partners` allows; see struct narrowing. */
bool peer_check_results(struct gpu_run *run, const struct gpu_groups *groups,
                        const uint32_t *partners);
