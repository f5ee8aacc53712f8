/* launch.h - run the helper for the process that is about to become the user's program. */
#pragma once

#include "common/base/process.h"
#include "common/launch/reply.h"
#include "common/launch/request.h"

struct helper_link {
    int fd;    /* carries the request one way, and the reply the other */
    pid_t pid; /* 0 unless the helper is this process's child */
    int error; /* why there is no helper, or 0 */
};

struct launch {
    const char *helper; /* the path of ddp-preflight */
    const struct request *request;
    int claims[HELPER_CLAIMS];          /* from launch_make_claims() */
    int shared[SHARED_COUNT];           /* 0 or -1 for one that the step lacks */
    void (*log)(const char *text);      /* takes the findings for the node's log; may be NULL */
    const struct process_limit *limits; /* for probes, if the process lacks the program's yet */
    size_t limit_count;
    struct helper_link link; /* from helper_start() */
};

/* Makes the sockets that reserve the step's ports; call it in a process that lives as long as the
 * step. They close on exec. One that cannot be made is -1, and reserves nothing. */
void launch_make_claims(int claims[HELPER_CLAIMS]);

/* Runs the helper, under a deadline, until it is gone. Returns 0 if the program may start: the
 * process then has its CPUs and memory node, and `reply` holds the variables for the caller to
 * apply, `unset` before `set`. Otherwise the cause has been printed, here or by rank 0, and the
 * caller exits with the status returned. If the step is cancelled, it ends by the same signal. */
int launch_preflight(const struct launch *launch, struct reply *reply);

/* The same, for a helper that has been started already. It closes the link. */
int launch_finish(const struct launch *launch, struct reply *reply);
