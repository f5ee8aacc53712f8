/* client.h - run ddp-gpu-probe as a child and exchange JSON with it, without blocking. */
#ifndef DDP_PROBE_CLIENT_H
#define DDP_PROBE_CLIENT_H

#include "common/process.h"

#include <jansson.h>

/* How the "error" of a probe that never ran begins. That says nothing against its GPUs. */
#define PROBE_COULD_NOT_START "could not start"

struct probe_client;

struct probe_spec {
    const char *path;
    char *const *env; /* the task's, with its loader variables */
    const struct process_limit *limits;
    size_t limit_count;
    const char *nccl_path; /* the site's nccl=, or "" */
};

/* NULL with errno set if it cannot start. The probe's stdout and stderr never reach the user's. */
struct probe_client *probe_client_start(const struct probe_spec *spec);

/* Readable when probe_client_receive() has something to do. */
int probe_client_fd(const struct probe_client *probe);

/* 0 once the probe is known to be gone. */
pid_t probe_client_pid(const struct probe_client *probe);

/* Requests may be queued; each gets one reply, in order. False if the probe is gone. */
bool probe_client_send(struct probe_client *probe, const json_t *request);

/* 1 with a new reference in `reply`; 0 if no whole reply is there yet; -1 if the probe is gone or
 * broke the protocol, with the way it ended in `error`. Call it until it returns 0 or -1. */
int probe_client_receive(struct probe_client *probe, json_t **reply, char *error, size_t size);

/* Ends the probe, by force if need be. False if it is stuck in the kernel. Safe on NULL. */
bool probe_client_stop(struct probe_client *probe);

/* The two requests that the helper makes itself; the others are gpu/levels.h's business.
 *
 * {"op":"list"} initialises the driver, but makes no context, and describes the visible GPUs in
 * CUDA's order: {"gpus":[{"pci":"0000:3b:00.0","uuid":"GPU-...","name":"..."}]}. Without a working
 * driver the list is empty and "error" says why; "foreign":true is added if the node's GPUs are
 * seen to be another vendor's, and "broken":true if a driver is there and does not start. With
 * "facts":true, still without a context, each GPU also tells who uses it ("mig", "lost", "others",
 * "used_mib", "total_mib"), and the reply has "nccl", and "driver" or "nvml_error".
 *
 * {"op":"id"} makes an NCCL unique ID, which lives as long as this probe: {"id":"256 hex digits"}
 * or {"error":"..."}. With "if_driver":true it first makes sure, cheaply, that a CUDA driver is
 * installed. */

#endif
