/* protocol.h - what the helper and ddp-gpu-probe agree on.
 *
 * They share a stream socket. Each request and each reply is one JSON object on one line. */
#ifndef DDP_PROBE_PROTOCOL_H
#define DDP_PROBE_PROTOCOL_H

enum {
    PROBE_FD = 3,                  /* the probe's end of the socket */
    PROBE_MAX_MESSAGE = 64 * 1024, /* bytes, with the newline */
    PROBE_MAX_GPUS = 64,           /* in one probe, and in one node's peer check */
};

#endif
