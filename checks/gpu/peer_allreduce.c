/* peer_allreduce.c - have groups of GPUs run our own all-reduce over peer memory. */
#include "checks/gpu/peer_allreduce.h"
#include "checks/gpu/peer_links.h"
#include "wire/json.h"

#include <math.h>
#include <stdlib.h>

bool peer_blame_broken(struct gpu_run *run, const struct gpu_group *group)
{
    bool broken = false;
    for (size_t rank = 0; rank < group->count; rank++) {
        size_t slot = group_member(group, rank);
        const json_t *result = run_result(run, slot);
        if (json_flag(result, "ok") || json_object_get(result, "skip"))
            continue;
        char *failure = run_failure(run, slot);
        troubles_add(&run->troubles, FINDING_PEER_GPU, slot, PEER_WHAT " failed: %s", failure);
        free(failure);
        broken = true;
    }
    return broken;
}

bool peer_ask_groups(struct gpu_run *run, const struct gpu_groups *groups, const json_t *base,
                     const char *op)
{
    json_t *request = json_deep_copy(base);
    json_object_set_new(request, "op", json_string(op));
    json_t *idle = json_copy(request);
    json_object_set_new(idle, "each", json_array());
    run_request_all(run, idle);
    for (size_t i = 0; i < groups->count; i++) {
        const struct gpu_group *group = &groups->items[i];
        if (group->count == run->nodes[group->node].count) {
            run_request_node(run, &run->nodes[group->node], json_incref(request));
            continue;
        }
        json_t *members = json_array();
        for (size_t rank = 0; rank < group->count; rank++) {
            size_t slot = group_member(group, rank);
            json_array_append_new(members,
                                  json_integer((json_int_t)(slot - run->nodes[group->node].first)));
            run_request_slot(run, slot,
                             json_pack("{si sO}", "rank", (int)rank, "members", members));
        }
        json_decref(members);
    }
    json_decref(request);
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
        seconds = fmax(seconds, json_double(run_result(run, group_member(group, rank)), "seconds"));
    return run_busbw(bytes, seconds, group->count);
}

bool peer_allreduce(struct gpu_run *run, const struct gpu_groups *groups, double *busbw_gbps)
{
    json_t *base = run_new_request(run, "", run->bytes);
    bool ok = peer_ask_groups(run, groups, base, "peer_fill") &&
              peer_ask_groups(run, groups, base, "peer_reduce");
    for (size_t i = 0; ok && busbw_gbps && i < groups->count; i++)
        busbw_gbps[groups->items[i].node] = peer_busbw(run, &groups->items[i], run->bytes);
    ok = ok && peer_ask_groups(run, groups, base, "peer_verify");
    json_decref(base);
    return ok;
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
