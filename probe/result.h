/* result.h - how far one GPU got with a request, and why it got no further.
 *
 * Decisions rest on these numbers. The texts next to them in a result are for people. */
#ifndef DDP_PROBE_RESULT_H
#define DDP_PROBE_RESULT_H

#include <jansson.h>

enum probe_stage {
    STAGE_START,
    STAGE_HEALTH,
    STAGE_OPEN,
    STAGE_KERNEL,
    STAGE_PEER_MAP,
    STAGE_PEER_FILL,
    STAGE_PEER_REDUCE,
    STAGE_PEER_VERIFY,
    STAGE_NCCL_INIT, /* the making of its ID too */
    STAGE_NCCL_ALLREDUCE,
    STAGE_SMALL_MESSAGE,
    STAGE_LARGE_MESSAGE,
    STAGE_COUNT
};

enum probe_cause {
    CAUSE_UNKNOWN,

    /* Of a "skip". */
    CAUSE_NO_THREAD,          /* a limit keeps the probe from starting one */
    CAUSE_KERNELS_UNLOADABLE, /* ours */
    CAUSE_PEERS_HIDDEN,       /* the node's tasks do not see each other's GPUs */
    CAUSE_PEER_UNMAPPED,

    /* Of an "error" from NCCL. */
    CAUSE_NCCL_UNFIT, /* this build of it does not suit the driver or the GPU */
    CAUSE_NO_MEMORY,
    CAUSE_NO_SHM,     /* no room for its files in /dev/shm */
    CAUSE_NVLS_SLOTS, /* the NVLink switches have no multicast group left */
    CAUSE_NO_NETWORK, /* no network, or not the one that is asked for */
    CAUSE_CUDA_CALL,  /* some other call to CUDA failed */
    CAUSE_COUNT
};

/* `result` is a GPU's entry in a reply, or NULL. What it lacks or has out of range reads as 0. */
enum probe_stage probe_result_stage(const json_t *result);
enum probe_cause probe_result_cause(const json_t *result);

/* Words that can follow "stuck". */
const char *probe_stage_words(enum probe_stage stage);

#endif
