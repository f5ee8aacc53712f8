/* protocol.h - what the helper and ddp-gpu-probe agree on.
 *
 * They share a stream socket. Each request and each reply is one JSON object on one line.
 * client.h describes "list" and "id". The other requests work on the probe's GPUs:
 *
 *   op              members                                     in "each"
 *   open            ordinals, first_slot, seed, full,
 *                   node_facts, watch_rdma, id_count,
 *                   nccl_index, no_nccl
 *   peer_map        peers: [{slot, pci, handle, capacity}]
 *   peer_fill,      bytes, seed                                 rank, members: a subset of peers
 *   peer_reduce,
 *   peer_verify
 *   nccl_init       ids, size; a GPU's rank is its slot
 *   nccl_allreduce  bytes, seed, iterations                     ids or id_error, rank, size
 *   nccl_exchange   bytes, seed; slot `first` + i pairs up      the same, for a size of 2
 *                   with peers[i], or sits out if that is -1
 *
 * "each", if it is there, has an entry for each GPU, and those without one sit out. The reply comes
 * within "seconds", with an entry in "gpus" for each GPU:
 *
 *   {"ok":true}                  with "wrong", a count of words, if verification failed;
 *                                and "seconds" for one timed operation
 *   {"skip":why}                 the test would not be fair
 *   {"error":why,"stage":...}
 *   {"stuck":true,"stage":...}   the probe must be restarted
 *
 * A "skip" or an "error" may have a "cause"; result.h lists the stages and the causes. The result
 * of "peer_map" has the masks "no_access" and "pcie", in which bit i stands for peers[i].
 *
 * With "together", one GPU's error ends the request for the rest, and is the reply's "error" too.
 * The reply to "open" also has the facts that health.h lists, "nccl", and "ids"; or, in place of
 * "gpus", a "driver_error" or a "skip". NCCL is sought from "nccl_index" on. With "no_nccl" it is
 * not loaded until {"op":"nccl_load"}, whose reply has "nccl". After "watch_rdma", the reply to
 * {"op":"rdma_errors"} lists the counters that have "risen". */
#ifndef DDP_PROBE_PROTOCOL_H
#define DDP_PROBE_PROTOCOL_H

#include "probe/result.h"

enum {
    PROBE_FD = 3,                   /* the probe's end of the socket */
    PROBE_MAX_MESSAGE = 64 * 1024,  /* bytes, with the newline */
    PROBE_MAX_TEXT = 320,           /* bytes of an error's text */
    PROBE_MAX_GPUS = 64,            /* in one probe */
    PROBE_MAX_IDS = 16,             /* of one communicator */
    PROBE_LEAST_BYTES = 256 * 1024, /* every buffer holds this many */
};

/* A GPU's "recovery": what its driver asks for. */
enum recovery { RECOVERY_NONE, RECOVERY_DRAIN, RECOVERY_RESET, RECOVERY_REBOOT };

/* A GPU's "fabric_fault": what is wrong with its place among the NVLink switches. */
enum fabric_fault {
    FABRIC_SOUND,
    FABRIC_NOT_READY,
    FABRIC_LOW_BANDWIDTH,
    FABRIC_BAD_ROUTE,
    FABRIC_MISCONFIGURED,
    FABRIC_UNHEALTHY, /* for no reason that we know */
};

#define PROBE_SKIP_HIDDEN "tasks do not see each other's GPUs"

#endif
