/* nccl_trials.c - after NCCL has failed across the step, find the node, GPU or link at fault. */
#include "checks/gpu/nccl_fresh.h"
#include "checks/gpu/nccl_trials.h"

#include <stdlib.h>

enum { PAIR_ROUNDS = 3 };

static bool try_allreduce(struct gpu_run *run, const struct gpu_groups *groups)
{
    return nccl_fresh_try(run, groups, OP_NCCL_ALLREDUCE, run->trial_bytes);
}

static const struct narrowing narrowing = {
    try_allreduce, "NCCL", FINDING_NCCL_GPU, FINDING_NCCL_PAIR, FINDING_NCCL_NODE,
    PAIR_ROUNDS,   NULL,
};

/* Has each node all-reduce by itself. Returns how many failed, and how in `failures`. */
static size_t try_nodes(struct gpu_run *run, char **failures)
{
    struct gpu_groups groups = {0};
    size_t failed = 0;
    for (size_t n = 0; n < run->node_count; n++)
        groups_add(&groups, (struct gpu_group){n, run->nodes[n].count, run->nodes[n].first, 1});
    if (try_allreduce(run, &groups))
        for (size_t n = 0; n < run->node_count; n++)
            failed += (failures[n] = group_failure(run, &groups.items[n])) != NULL;
    groups_clear(&groups);
    return failed;
}

/* Did the last request end in an error before there was a communicator? A probe that could make no
 * ID has no result for any GPU. */
static bool refused_to_start(const struct gpu_run *run)
{
    for (size_t slot = 0; slot < run->levels->slot_count; slot++) {
        const struct gpu_result *result = run_result(run, slot);
        if (result->status != GPU_NO_RESULT
                ? result->status == GPU_FAILED && result->stage == STAGE_NCCL_INIT
                : !run->slowest_start && *run->probes[run->probe_of[slot]].reply.error)
            return true;
    }
    return false;
}

/* Takes back the troubles from index `first` on if they only say that every node fails, or that
 * every GPU does: the cause is then more likely a setting, and other nodes would do no better.
 * With nothing to compare, that goes only for an NCCL that refuses to start. */
static bool retract_if_universal(struct gpu_run *run, size_t first, bool refused)
{
    struct troubles *troubles = &run->troubles;
    size_t nodes = 0, gpus = 0;
    for (size_t i = first; i < troubles->count; i++) {
        nodes += troubles->items[i].kind == FINDING_NCCL_NODE;
        gpus += troubles->items[i].kind == FINDING_NCCL_GPU;
    }
    bool universal = (nodes == run->node_count && (nodes > 1 || refused)) ||
                     (gpus == run->levels->slot_count && (gpus > 1 || refused));
    while (universal && troubles->count > first)
        free(troubles->items[--troubles->count].detail);
    return universal;
}

const char *nccl_find_culprit(struct gpu_run *run, size_t bytes, const char *failure,
                              bool *universal)
{
    char **failures = must_calloc(run->node_count, sizeof(*failures));
    size_t first_trouble = run->troubles.count, first_finding = run->out->count;
    const char *shown = NULL;
    bool refused = refused_to_start(run);
    run->trial_bytes = bytes;
    if (run->node_count == 1)
        failures[0] = must_strdup(failure);

    if (run->node_count == 1 || try_nodes(run, failures) > 0) {
        narrow_nodes(run, &narrowing, failures);
        *universal = !run->ended && retract_if_universal(run, first_trouble, refused);
        if (*universal)
            shown = run->node_count > 1 ? "every node fails by itself too"
                                        : "there is no other node to compare with";
    } else if (!run->ended) {
        nccl_find_failing_links(run, bytes);
        if (!run->ended && !findings_errors(run->out, first_finding))
            shown = "each node and the pairs tried then worked";
    }
    for (size_t n = 0; n < run->node_count; n++)
        free(failures[n]);
    free(failures);
    return shown;
}

/* Whether each node that failed has a match, with as many GPUs, that passed. */
static bool others_are_quick(const struct gpu_run *run, char *const *failures)
{
    size_t largest[2] = {0};
    for (size_t n = 0; n < run->node_count; n++)
        if (run->nodes[n].count > largest[failures[n] != NULL])
            largest[failures[n] != NULL] = run->nodes[n].count;
    return largest[false] >= largest[true];
}

/* A node that is only slow has until the timeout. */
static size_t try_nodes_patiently(struct gpu_run *run, char **failures)
{
    for (size_t n = 0; n < run->node_count; n++) {
        free(failures[n]);
        failures[n] = NULL;
    }
    run->patient = true;
    size_t failed = try_nodes(run, failures);
    run->patient = false;
    return failed;
}

static bool find_lagging_links(struct gpu_run *run, size_t bytes)
{
    struct findings found = {0}, *out = run->out;
    run->out = &found;
    nccl_find_failing_links(run, bytes);
    run->out = out;
    bool stands_out = false;
    for (size_t i = 0; i < found.count; i++)
        stands_out |= found.items[i]->severity != SEVERITY_WARNING && found.items[i]->exclude.count;
    if (stands_out)
        findings_move(out, &found);
    findings_clear(&found);
    return stands_out;
}

bool nccl_find_laggard(struct gpu_run *run, size_t bytes)
{
    char **failures = must_calloc(run->node_count, sizeof(*failures));
    bool found = false;
    run->trial_bytes = bytes;
    if (try_nodes(run, failures) == 0) {
        found = !run->ended && find_lagging_links(run, bytes);
    } else if (others_are_quick(run, failures) && try_nodes_patiently(run, failures) > 0) {
        narrow_nodes(run, &narrowing, failures);
        found = true;
    }
    for (size_t n = 0; n < run->node_count; n++)
        free(failures[n]);
    free(failures);
    return found || run->ended;
}
