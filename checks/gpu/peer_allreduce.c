/* peer_allreduce.c - have groups of GPUs run our own all-reduce over peer memory. */
#include "checks/gpu/peer_allreduce.h"
#include "checks/gpu/peer_links.h"

#include <math.h>
#include <stdlib.h>

bool peer_blame_broken(struct gpu_run *run, const struct gpu_group *group)
{
    bool broken = false;
    for (size_t rank = 0; rank < group->count; rank++) {
        size_t slot = group_member(group, rank);
        const struct gpu_result *result = run_result(run, slot);
        if (result->status == GPU_DONE || result->status == GPU_SKIPPED)
            continue;
        char *failure = run_failure(run, slot);
        troubles_add(&run->troubles,
                     result->cause == CAUSE_HARDWARE ? FINDING_PEER_GPU : FINDING_PEER_BROKEN, slot,
                     PEER_WHAT " failed: %s", failure);
        free(failure);
        broken = true;
    }
    return broken;
}

bool peer_ask_groups(struct gpu_run *run, const struct gpu_groups *groups,
                     struct probe_request request)
{
    request.in_parts = true;
    run_request_all(run, request);
    for (const struct gpu_group *group = groups->items; group < groups->items + groups->count;
         group++) {
        struct probe_part part = {.size = (int)group->count};
        for (size_t rank = 0; rank < group->count; rank++)
            part.members |= 1U << (group_member(group, rank) - run->nodes[group->node].first);
        for (; part.rank < part.size; part.rank++)
            run_request_part(run, group_member(group, (size_t)part.rank), part);
    }
    if (!run_ask(run, run->levels->timeout, false, PEER_WHAT))
        return false;
    bool broken = false;
    for (size_t i = 0; i < groups->count; i++)
        broken |= peer_blame_broken(run, &groups->items[i]);
    return !broken;
}

double peer_busbw(const struct gpu_run *run, const struct gpu_group *group, size_t bytes)
{
    double seconds = 0;
    for (size_t rank = 0; rank < group->count; rank++)
        seconds = fmax(seconds, run_result(run, group_member(group, rank))->seconds);
    return run_busbw(bytes, seconds, group->count);
}

bool peer_allreduce(struct gpu_run *run, const struct gpu_groups *groups, double *busbw_gbps)
{
    struct probe_request request = run_new_request(run, OP_PEER_FILL, run->bytes);
    bool ok = peer_ask_groups(run, groups, request);
    request.op = OP_PEER_REDUCE;
    ok = ok && peer_ask_groups(run, groups, request);
    for (size_t i = 0; ok && busbw_gbps && i < groups->count; i++)
        busbw_gbps[groups->items[i].node] = peer_busbw(run, &groups->items[i], run->bytes);
    request.op = OP_PEER_VERIFY;
    return ok && peer_ask_groups(run, groups, request);
}

static bool retest(struct gpu_run *run, const struct gpu_groups *groups)
{
    return peer_allreduce(run, groups, NULL);
}

bool peer_check_results(struct gpu_run *run, const struct gpu_groups *groups,
                        const uint32_t *partners)
{
    const struct narrowing how = {
        retest,
        PEER_WHAT,
        FINDING_PEER_GPU,
        FINDING_PEER_PAIR,
        FINDING_PEER_NODE,
        PEER_LINKS_MOST_GPUS,
        partners,
    };
    char **failures = must_calloc(run->node_count, sizeof(*failures));
    bool right = true;
    for (size_t i = 0; i < groups->count; i++) {
        char **failure = &failures[groups->items[i].node];
        if (!*failure)
            *failure = group_failure(run, &groups->items[i]);
        right &= !*failure;
    }
    narrow_nodes(run, &how, failures);
    for (size_t n = 0; n < run->node_count; n++)
        free(failures[n]);
    free(failures);
    return right;
}
