/* gpus.c - count the visible GPUs, without loading CUDA into this process. */
#include "common/base/status.h"
#include "common/findings/policy.h"
#include "gpu/listing.h"
#include "tools/run/complain.h"
#include "tools/run/gpus.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

long gpus_count(const char *agent, double seconds, char **why_none)
{
    char *path = must_format("%.*s/ddp-gpu-probe", (int)(strrchr(agent, '/') - agent), agent);
    if (access(path, F_OK) != 0) {
        *why_none = must_strdup("this build of " PACKAGE " has no CUDA support");
        free(path);
        return 0;
    }
    struct probe_reply reply =
        listing_take(&(struct listing_order){path, .seconds = seconds, .announce = true});
    if (reply.outcome == PROBE_NOT_STARTED || reply.out_of_memory)
        complain(STATUS_REFUSED, NULL, "%s %s", path, reply.error);
    if (reply.outcome == PROBE_TIMED_OUT)
        complain(STATUS_FAULT,
                 must_format("see whether nvidia-smi hangs too; if the machine is only slow, %s",
                             policy_more_time(PHASE_GPU)),
                 "the CUDA driver did not start within %.0f s", seconds);
    if (reply.outcome == PROBE_CRASHED)
        complain(STATUS_FAULT, "see whether nvidia-smi works, and look for Xid errors in dmesg",
                 "the GPUs could not be counted: the probe %s", reply.error);
    long count = (long)reply.listing.count;
    const char *error = reply.listing.foreign ? "the GPUs are not NVIDIA's" : reply.listing.error;
    if (count == 0)
        *why_none = must_strdup(*error ? error : "the driver shows none");
    probe_reply_clear(&reply);
    free(path);
    return count;
}
