/* work.h - what one GPU does for each kind of request. */
#pragma once

#include "gpu/cuda/gpu_set.h"

gpu_work_fn work_open;

gpu_work_fn work_peer_map, work_peer_fill, work_peer_reduce, work_peer_verify;

gpu_work_fn work_nccl_init, work_nccl_allreduce, work_nccl_exchange;

/* What an output holds beforehand, so that a result that never arrives is caught. */
static inline struct pattern work_poison(const struct probe_request *request)
{
    return pattern_of(~request->seed, 0, 1);
}
