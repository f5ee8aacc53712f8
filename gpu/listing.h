/* listing.h - the GPUs that the driver shows, learnt without opening any. */
#pragma once

#include "gpu/client.h"

/* For a probe that is running anyway, as a task's is. The reply has the `listing`. */
#define LISTING_REQUEST ((struct probe_request){.op = OP_LIST})

struct listing_order {
    const char *probe_path;
    const char *nccl_path; /* may be NULL */
    double seconds;
    bool facts;    /* also who uses each GPU, the driver's version, and NCCL */
    bool announce; /* print a line now and then during a long wait */
};

/* Asks a probe of its own, which has this process's environment. Unless the outcome is
 * PROBE_ANSWERED, the reply's error can follow "the probe". The caller clears the reply. */
struct probe_reply listing_take(const struct listing_order *order);
