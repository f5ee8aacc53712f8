/* client.h - run ddp-gpu-probe as a child and talk to it, without blocking. */
#pragma once

#include "common/base/process.h"
#include "gpu/protocol.h"

struct probe_client;

struct probe_spec {
    const char *path;
    char *const *env;      /* the task's, with its loader variables */
    const char *nccl_path; /* the site's nccl=, or "" */
    int task_link;         /* unless it is 0, that task starts it; see delegate.h */
    bool portable;         /* and that one is in a container */
};

/* If it cannot start, its replies say so. Its stdout and stderr never reach the user's. */
NEVER_NULL struct probe_client *probe_client_start(const struct probe_spec *spec);

/* Readable when probe_client_receive() has something to do. */
int probe_client_fd(const struct probe_client *probe);

/* 0 once the probe is known to be gone, and for a delegated one. */
pid_t probe_client_pid(const struct probe_client *probe);

/* Requests may be queued; each gets one reply, in order. False if the probe is gone. */
bool probe_client_send(struct probe_client *probe, const struct probe_request *request);

/* Overwrites `reply`, or returns false if no whole one is there yet. Once the probe is gone or has
 * broken the protocol, every call gives a reply with that outcome, and with an error that can
 * follow "the probe". */
bool probe_client_receive(struct probe_client *probe, struct probe_reply *reply);

/* Ends the probe, by force if need be. False if it is stuck in the kernel. Safe on NULL. */
bool probe_client_stop(struct probe_client *probe);
