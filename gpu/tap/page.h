/* page.h - the memory in which the tap records what its process asks of NCCL.
 *
 * It is a sealed file in memory, which the process keeps open as descriptor TAP_FD. Whoever may
 * look into /proc/PID/fd maps it from there. The tap only writes, and never waits for a reader. */
#pragma once

#include <stdint.h>

#define TAP_LIBRARY "libddp-tap.so"
#define TAP_VARIABLE "NCCL_PROFILER_PLUGIN"
#define TAP_FILE_NAME "ddp-tap-" PACKAGE_VERSION

enum {
    TAP_FD = 1000, /* far above a program's own, and below the usual limit */
    TAP_COMMS = 256,
    TAP_RING = 128,
    TAP_PEERS = 32,
};

enum tap_kind {
    TAP_OTHER,
    TAP_ALL_REDUCE,
    TAP_ALL_GATHER,
    TAP_REDUCE_SCATTER,
    TAP_BROADCAST,
    TAP_REDUCE,
    TAP_KINDS
};

#define TAP_KIND_NAMES \
    "a collective", "AllReduce", "AllGather", "ReduceScatter", "Broadcast", "Reduce"

/* An operation is one positive number: its kind, then its root, then its size in bytes. */
enum { TAP_ROOT_SHIFT = 44, TAP_KIND_SHIFT = 60 };
#define TAP_BYTES_MASK ((UINT64_C(1) << TAP_ROOT_SHIFT) - 1)
#define TAP_ROOT_MASK ((UINT64_C(1) << (TAP_KIND_SHIFT - TAP_ROOT_SHIFT)) - 1)

struct tap_entry {
    uint64_t operation;
    uint64_t digest;     /* the sum of tap_mix() over this and all earlier collectives */
    int64_t nanoseconds; /* on the monotonic clock */
};

struct tap_peer {
    uint32_t number; /* one more than its rank in the communicator; 0 if the place is free */
    uint32_t sent, received;
};

enum tap_state { TAP_FREE, TAP_OPEN, TAP_CLOSED };

struct tap_comm {
    uint32_t state;
    int32_t rank, size; /* before NCCL 2.27, the size is 0, and the rest comes with the first use */
    uint8_t graphed;    /* CUDA graphs make NCCL tell some ranks of a collective, and not others */
    uint8_t crowded;    /* it has more peers than fit */
    uint64_t hash;
    uint64_t count; /* of collectives; written after the entry */
    uint64_t next_number[TAP_KINDS];
    struct tap_peer peers[TAP_PEERS];
    struct tap_entry ring[TAP_RING];
};

struct tap_page {
    uint64_t events; /* changes with every collective, send and receive */
    uint32_t opened; /* communicators so far */
    struct tap_comm comms[TAP_COMMS];
};

/* A sum of these differs if any operation does, and an operation can be taken out of it again. */
static inline uint64_t tap_mix(uint64_t operation, uint64_t position)
{
    uint64_t mixed = (operation + position * 0x9e3779b97f4a7c15) * 0xd6e8feb86659fd93;
    return (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93;
}
