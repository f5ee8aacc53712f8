/* levels.h - rank 0's side of the GPU checks: each GPU, peer memory, NCCL. */
#pragma once

#include "checks/check.h"
#include "common/findings/findings.h"
#include "gpu/protocol.h"

#include <stdint.h>

/* One GPU of the step. Each appears once, even if several ranks share it. */
struct gpu_slot {
    int node;        /* index into node_names; a node's slots are adjacent */
    int rank;        /* the task whose probe checks it; a rank's slots are adjacent */
    int ordinal;     /* its CUDA ordinal in that probe */
    const char *pci; /* "" if the driver does not show it */
};

struct probe_call {
    int rank;
    const struct probe_request *request;
    bool restart;             /* replace the rank's probe with a new one first */
    struct probe_reply reply; /* empty at first; the caller clears it */
};

/* Makes all the calls at once, at most one to a rank, and waits up to `seconds` for the replies;
 * or only `grace` more seconds once a probe has crashed or replied with an error. A probe
 * that stayed silent must be restarted before its next call. Returns false, having recorded the
 * finding, if an agent is lost. `what` is shown during a long wait. */
typedef bool probe_ask_fn(void *context, struct probe_call *calls, size_t count, double seconds,
                          double grace, const char *what);

struct gpu_levels {
    const struct gpu_slot *slots;
    size_t slot_count;
    const char *const *node_names;
    size_t node_count;
    uint64_t seed;
    bool full;          /* every pair, larger buffers */
    bool restart;       /* the probes have served an earlier run */
    bool before_script; /* the program may run with other variables than the probes */
    double timeout;     /* seconds that any one phase may take */
    double floor_gbps;  /* between nodes, or 0 */
    probe_ask_fn *ask;
    void *context;
};

/* For the driver: runs a level that needs GPUs, and turns its troubles into findings. */
void gpu_levels_run_one(struct check *check, enum check_level id, void (*level)(struct check *));

/* Frees what those levels have shared, if any ran. */
void gpu_levels_finish(struct check *check);
