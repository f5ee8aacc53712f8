/* survey.h - test the links between a step's nodes, and name what is at fault. */
#pragma once

#include "common/findings/findings.h"

enum link_status {
    LINK_UNMEASURED, /* no evidence either way */
    LINK_OK,
    LINK_UNREACHABLE, /* no connection, or not even a small message */
    LINK_STALLED,     /* small messages pass and large ones do not */
    LINK_CORRUPT,     /* data arrived changed */
};

/* What happened to data sent from one node to another. */
struct link_result {
    int from, to;         /* nodes */
    int from_gpu, to_gpu; /* indexes among each node's GPUs; -1 on the host network */
    enum link_status status;
    double gbps;       /* GB/s; 0 if the link was not timed */
    char detail[96];   /* such as "port 28311: Connection timed out", or NCCL's own error */
    double starved;    /* the share of that time for which an end waited for a CPU */
    double worst_gbps; /* where `gbps` is the best of several readings; else 0 */
};

/* Starts zeroed; grow it with must_grow(). */
struct link_results {
    struct link_result *items;
    size_t count;
};

struct node_pair {
    int a, b;
};

enum survey_test {
    SURVEY_REACH, /* do small and large messages arrive intact? A node may be in many pairs. */
    SURVEY_TIME,  /* how fast? No node is in two pairs. */
};

/* Tests all `pairs` at once, in both directions, and appends the results: one for each direction,
 * and on NCCL for each pair of GPUs. A link that makes no progress for
 * `patience` seconds has failed. Returns false to end the survey, as when an agent is lost. */
typedef bool survey_measure_fn(void *context, enum survey_test test, const struct node_pair *pairs,
                               size_t count, double patience, struct link_results *out);

struct survey_node {
    const char *name;
    const char *const *gpus; /* PCI addresses; NULL on the host network */
    size_t gpu_count;
    const int *rails;   /* by GPU, from 0; NULL if GPU i is on rail i */
    const char *fabric; /* nodes with the same one, other than "", are joined by NVLink; or NULL */
};

struct survey {
    const struct survey_node *nodes;
    size_t node_count;
    bool nccl;         /* otherwise the host network */
    bool every_pair;   /* otherwise every pair up to 16 nodes, and O(log n) rounds above that */
    double patience;   /* seconds */
    double floor_gbps; /* the site's floor between nodes, below which slow is a fault; or 0 */
    size_t ways;       /* if not 0, the floor is for that many links of two nodes at once */
    survey_measure_fn *measure;
    void *context;
};

struct survey_rates {
    double pair_gbps;  /* the highest `floor_gbps` that these readings pass; 0 if there are none */
    double *node_gbps; /* NULL, or receives each node's median rate, or 0 */
};

/* Runs one of the two tests over the schedule, measures every suspect again, and appends one
 * finding per culprit. Returns false if `measure` ended it. `rates` may be NULL. */
bool survey_run(const struct survey *survey, enum survey_test test, struct findings *out,
                struct survey_rates *rates);

/* Takes the links that other traffic failed on, or casts doubt on (LINK_UNMEASURED), as a first
 * look, and gives them a second with SURVEY_REACH. One that works now is not reported. */
bool survey_follow_up(const struct survey *survey, const struct link_results *seen,
                      struct findings *out);

void link_results_add(struct link_results *list, const struct link_result *link);
