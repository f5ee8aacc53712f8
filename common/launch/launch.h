/* launch.h - get the verdict for the process that is about to become the user's program. */
#pragma once

#include "common/base/process.h"
#include "common/launch/link.h"
#include "common/launch/reply.h"

struct launch {
    const char *agent; /* the path of ddp-agent */
    const struct request *request;
    struct agent_link link;
    link_log_fn *log;                   /* if this process can write the node's log itself */
    const struct process_limit *limits; /* for probes, if the process lacks the program's yet */
    size_t limit_count;
};

/* Sends the request, waits under a deadline, and closes the link. Returns 0 if the program may
 * start: the process then has its CPUs and memory node, and `reply` holds the variables for the
 * caller to apply, `unset` before `set`. Otherwise the cause has been printed, here or by an agent,
 * and the caller exits with the status returned. If the step is cancelled, it ends by the same
 * signal. */
int launch_finish(const struct launch *launch, struct reply *reply);
