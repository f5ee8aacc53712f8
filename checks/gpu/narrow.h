/* narrow.h - find the GPU or the pair that makes an all-reduce within a node fail. */
#pragma once

#include "checks/gpu/run.h"

/* GPUs of one node, or two of any nodes, that work together. Groups that run at once share no
 * GPU. */
struct gpu_group {
    size_t node;  /* of its first member, as an index into run->nodes */
    size_t count; /* its members are `first`, `first + step`, ... */
    size_t first, step;
};

/* Starts zeroed. */
struct gpu_groups {
    struct gpu_group *items;
    size_t count;
};

void groups_add(struct gpu_groups *groups, struct gpu_group group);
void groups_clear(struct gpu_groups *groups);

static inline size_t group_member(const struct gpu_group *group, size_t rank)
{
    return group->first + rank * group->step;
}

/* NULL if all members passed the last request. Otherwise a new string: the most telling failure. */
char *group_failure(const struct gpu_run *run, const struct gpu_group *group);

/* Some member got stuck in the last request, and none saw an error or a wrong result. */
bool group_is_stuck(const struct gpu_run *run, const struct gpu_group *group);

struct narrowing {
    /* Has each group all-reduce, for run_passed() to judge. False if the run ended. */
    bool (*test)(struct gpu_run *run, const struct gpu_groups *groups);
    const char *what; /* the test, as the subject of a sentence */
    enum finding_id gpu, pair, node;
    size_t most_rounds;       /* of pairs */
    const uint32_t *partners; /* by slot: bit i allows a pair with the node's GPU i; NULL for all */
};

/* `failures` has an entry for each node: how its GPUs failed together, or NULL. Tests each GPU of
 * those nodes alone, then in pairs, and adds at least one trouble for each unless the run ends. */
void narrow_nodes(struct gpu_run *run, const struct narrowing *how, char *const *failures);
