/* work.h - what one GPU does for each kind of request; gpu/protocol.h lists their members. */
#ifndef DDP_PROBE_CUDA_WORK_H
#define DDP_PROBE_CUDA_WORK_H

#include "probe/cuda/gpu_set.h"

gpu_work_fn work_open;

gpu_work_fn work_peer_map, work_peer_fill, work_peer_reduce, work_peer_verify;

gpu_work_fn work_nccl_init, work_nccl_allreduce, work_nccl_exchange;

static inline uint64_t work_seed(const json_t *request)
{
    return (uint64_t)json_integer_value(json_object_get(request, "seed"));
}

/* What an output holds beforehand, so that a result that never arrives is caught. */
static inline struct pattern work_poison(const json_t *request)
{
    return pattern_of(~work_seed(request), 0, 1);
}

#endif
