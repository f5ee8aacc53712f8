/* protocol.h - what is asked of ddp-gpu-probe, and what it answers.
 *
 * Decisions rest on a result's status, stage and cause. The texts next to them are for people. */
#pragma once

#include "common/wire/wire.h"
#include "gpu/facts.h"

#include <stdint.h>

enum {
    PROBE_FD = 3,                   /* the probe's end of a socket, with a line for each message */
    PROBE_MAX_MESSAGE = 64 * 1024,  /* bytes, with the newline */
    PROBE_MAX_TEXT = 320,           /* bytes of an error's text */
    PROBE_MAX_GPUS = 64,            /* in one probe */
    PROBE_MAX_IDS = 16,             /* of one communicator */
    PROBE_LEAST_BYTES = 256 * 1024, /* every buffer holds this many */
};

/* In the probe's environment: the folder of the program's python, if the command names it, or ""
 * for a compiled program. */
#define PROBE_PYTHON_VARIABLE "DDP_PROBE_PYTHON"

enum probe_op {
    OP_NONE,
    OP_LIST,        /* starts the driver, but makes no context */
    OP_ID,          /* makes an NCCL unique ID, which lives as long as the probe */
    OP_NCCL_LOAD,   /* after an OP_OPEN with `no_nccl` */
    OP_RDMA_ERRORS, /* after one with `watch_rdma` */

    /* These work on the probe's GPUs, and give a result for each within `seconds`. */
    OP_OPEN,
    OP_PEER_MAP,
    OP_PEER_FILL,
    OP_PEER_REDUCE,
    OP_PEER_VERIFY,
    OP_NCCL_INIT, /* a GPU's rank is its slot */
    OP_NCCL_ALLREDUCE,
    OP_NCCL_EXCHANGE,
    OP_COUNT
};

struct nccl_id {
    const char *hex;
    const char *error; /* why there is none */
};

/* A GPU of the node, as its OP_OPEN described it. */
struct probe_peer {
    int slot;
    const char *pci, *handle;
    size_t capacity;
};

/* One GPU's part in an all-reduce over peer memory, or in a trial of NCCL on a few GPUs. */
struct probe_part {
    int rank, size;    /* with a size of 0 it sits out */
    unsigned members;  /* over peer memory: bit i is peer i */
    struct nccl_id id; /* under NCCL: of the group's own communicator */
};

struct probe_request {
    enum probe_op op;
    double seconds;
    uint64_t seed;
    size_t bytes;
    bool together; /* one GPU's error ends it for the rest, and is the reply's error too */
    bool in_parts; /* only the GPUs that have a part do it */
    struct probe_part *parts; /* by GPU */
    size_t part_count;
    bool facts; /* OP_LIST: of the GPUs, the driver and NCCL. OP_OPEN: of the node */

    /* OP_OPEN */
    int *ordinals;
    size_t ordinal_count;
    int first_slot;
    int nccl_index; /* where the search for NCCL starts */
    int id_count;   /* to be made at once */
    bool full, watch_rdma, no_nccl;

    /* OP_PEER_MAP */
    struct probe_peer *peers;
    size_t peer_count;

    /* OP_NCCL_INIT */
    struct strlist ids;
    int size;

    int iterations; /* OP_NCCL_ALLREDUCE; 0 is one */

    /* OP_NCCL_EXCHANGE, unless it is in parts. By GPU: the other's slot, or -1 to sit out. */
    int *partners;
    size_t partner_count;
};

enum gpu_status {
    GPU_NO_RESULT, /* it sat out, or its probe did not answer */
    GPU_DONE,      /* though its data may be wrong */
    GPU_SKIPPED,   /* the test would say nothing about it */
    GPU_FAILED,
    GPU_STUCK, /* the probe must be restarted */
};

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

    /* Of a skip. */
    CAUSE_NO_THREAD,          /* a limit keeps the probe from starting one */
    CAUSE_KERNELS_UNLOADABLE, /* ours */
    CAUSE_GPU_SHARED,         /* through MIG or MPS; or it is in exclusive mode */
    CAUSE_GPU_FULL,
    CAUSE_PEERS_HIDDEN, /* the node's tasks do not see each other's GPUs */
    CAUSE_PEER_UNMAPPED,

    /* Of a failure of CUDA. */
    CAUSE_NO_LIBRARY, /* libcuda.so.1 does not load, or is not the driver's */
    CAUSE_NO_DRIVER,  /* it does not start */
    CAUSE_HARDWARE,   /* its error names the GPU's memory or links */

    /* Of a failure of NCCL. */
    CAUSE_NCCL_UNFIT, /* this build of it does not suit the driver or the GPU */
    CAUSE_NO_MEMORY,
    CAUSE_NO_SHM,     /* no room for its files in /dev/shm */
    CAUSE_NVLS_SLOTS, /* the NVLink switches have no multicast group left */
    CAUSE_NO_NETWORK, /* no network, or not the one that is asked for */
    CAUSE_CUDA_CALL,  /* some other call to CUDA failed */
};

#define PEERS_HIDDEN_TEXT "tasks do not see each other's GPUs"

struct gpu_result {
    enum gpu_status status;
    enum probe_stage stage; /* unless it is done */
    enum probe_cause cause;
    const char *text;     /* why it failed or was skipped */
    size_t wrong;         /* words that failed verification */
    double seconds, took; /* for one timed operation, and for the whole request */
    double starved;       /* while it was timed: see cpu_wait_share() */

    /* OP_OPEN */
    struct gpu_facts facts;
    size_t capacity;    /* bytes of each buffer */
    const char *handle; /* by which other processes map them */
    bool caught_flip;   /* its verify kernel found the bit that was flipped for it */

    unsigned no_access, pcie; /* OP_PEER_MAP: bit i is peer i */
};

enum probe_outcome {
    PROBE_NO_REPLY,
    PROBE_ANSWERED,
    PROBE_NOT_STARTED, /* which says nothing against its GPUs */
    PROBE_CRASHED,
    PROBE_TIMED_OUT,
    PROBE_ABANDONED, /* it was still silent a while after another probe had failed */
};

struct probe_reply {
    enum probe_outcome outcome; /* whoever waits for the probe sets it */
    const char *error;          /* why the whole request failed, or how the probe ended */
    bool out_of_memory;         /* it ended at a limit on memory */
    struct gpu_result *gpus;
    size_t gpu_count;

    struct gpu_listing listing;
    const char *driver, *cuda; /* versions */
    const char *nvml_error;
    struct host_facts host;
    struct nccl_facts nccl;
    struct nccl_id *ids;
    size_t id_count;
    struct strlist risen; /* a few RDMA error counters */

    /* From what NCCL has logged since the last reply. */
    const char *warning; /* its last */
    bool sockets;        /* they are its network */
    bool no_nvls;        /* it went on without the NVLS that it wanted */
};

extern const struct wire_type probe_request_type, probe_reply_type, gpu_result_type,
    gpu_listing_type, host_facts_type, nccl_facts_type;

/* Ones that say nothing. As in all that is decoded, no string is NULL. */
struct probe_reply probe_reply_empty(void);
struct gpu_result gpu_result_empty(void);

/* Frees what a reply owns, and leaves it empty. */
void probe_reply_clear(struct probe_reply *reply);

/* Words that can follow "stuck". */
const char *probe_stage_words(enum probe_stage stage);
