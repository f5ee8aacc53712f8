/* level_peer.c - level 4: our own all-reduce over peer memory, on every node at once. */
#include "common/text.h"
#include "checks/gpu/narrow.h"
#include "probe/protocol.h"
#include "wire/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define WHAT "the all-reduce over peer memory"

/* Without NVSwitch a GPU can have eight peers, and a probe gives none of them back. */
enum { MOST_PCIE_PEERS = 8 };

static json_t *map_request(const struct gpu_run *run, const struct run_node *node)
{
    json_t *peers = json_array();
    for (size_t slot = node->first; slot < node->first + node->count; slot++) {
        const json_t *opened = run_result(run, slot);
        json_array_append_new(peers, json_pack("{si so ss si}", "slot", (int)slot, "pci",
                                               json_of_text(run->levels->slots[slot].pci), "handle",
                                               json_text(opened, "handle"), "capacity",
                                               json_int(opened, "capacity", 0)));
    }
    return json_pack("{ss so}", "op", "peer_map", "peers", peers);
}

/* Blames the GPUs of a group that got an error or got stuck. No kernel here waits for another, so
 * none of them is a mere victim. */
static bool blame_broken(struct gpu_run *run, const struct gpu_group *group)
{
    bool broken = false;
    for (size_t rank = 0; rank < group->count; rank++) {
        size_t slot = group_member(group, rank);
        const json_t *result = run_result(run, slot);
        if (json_flag(result, "ok") || json_object_get(result, "skip"))
            continue;
        char *failure = run_failure(run, slot);
        troubles_add(&run->troubles, TROUBLE_PEER_GPU, slot, WHAT " failed: %s", failure);
        free(failure);
        broken = true;
    }
    return broken;
}

/* Adds a group for each node whose GPUs can all reach each other's buffers. */
static bool map_peers(struct gpu_run *run, struct gpu_groups *groups, bool *spoiled)
{
    for (size_t n = 0; n < run->node_count; n++) {
        const struct run_node *node = &run->nodes[n];
        if (node->count < 2 || node->count > PROBE_MAX_GPUS)
            continue;
        run_request_node(run, node, map_request(run, node));
    }
    if (!run_ask(run, run->levels->timeout, false, WHAT))
        return false;

    bool broken = false;
    for (size_t n = 0; n < run->node_count; n++) {
        const struct run_node *node = &run->nodes[n];
        struct gpu_group group = {n, node->count, node->first, 1};
        if (node->count > PROBE_MAX_GPUS)
            run_skip(run, "%s: too many GPUs", node->name);
        if (node->count < 2 || node->count > PROBE_MAX_GPUS)
            continue;
        broken |= blame_broken(run, &group);
        char *obstacle = group_failure(run, &group);
        if (obstacle) {
            run_skip(run, "%s: %s", node->name, obstacle);
            run->gpus_hidden |= strcmp(obstacle, PROBE_SKIP_HIDDEN) == 0;
            *spoiled |=
                node->count > MOST_PCIE_PEERS + 1 && text_after(obstacle, PROBE_SKIP_UNMAPPED);
        } else {
            groups_add(groups, group);
        }
        free(obstacle);
    }
    return !broken;
}

/* False if the run ended or a GPU broke down; a wrong result is left for the caller to see. */
static bool ask_groups(struct gpu_run *run, const struct gpu_groups *groups, const json_t *base,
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
    if (!run_ask(run, run->levels->timeout, false, WHAT))
        return false;
    bool broken = false;
    for (size_t i = 0; i < groups->count; i++)
        broken |= blame_broken(run, &groups->items[i]);
    return !broken;
}

/* That of the slowest group, which is as fast as its slowest GPU. */
static double lowest_busbw(const struct gpu_run *run, const struct gpu_groups *groups)
{
    double lowest = INFINITY;
    for (size_t i = 0; i < groups->count; i++) {
        const struct gpu_group *group = &groups->items[i];
        for (size_t rank = 0; rank < group->count; rank++) {
            double seconds = json_double(run_result(run, group_member(group, rank)), "seconds");
            lowest = fmin(lowest, run_busbw(run->bytes, seconds, group->count));
        }
    }
    return lowest;
}

static bool allreduce(struct gpu_run *run, const struct gpu_groups *groups, double *busbw)
{
    json_t *base = run_new_request(run, "", run->bytes);
    bool ok =
        ask_groups(run, groups, base, "peer_fill") && ask_groups(run, groups, base, "peer_reduce");
    if (ok && busbw)
        *busbw = lowest_busbw(run, groups);
    ok = ok && ask_groups(run, groups, base, "peer_verify");
    json_decref(base);
    return ok;
}

static bool retest(struct gpu_run *run, const struct gpu_groups *groups)
{
    return allreduce(run, groups, NULL);
}

static void explain_wrong_results(struct gpu_run *run, const struct gpu_groups *groups)
{
    static const struct narrowing how = {
        retest, WHAT, TROUBLE_PEER_GPU, TROUBLE_PEER_PAIR, TROUBLE_PEER_NODE, PROBE_MAX_GPUS,
    };
    char **failures = must_calloc(run->node_count, sizeof(*failures));
    for (size_t i = 0; i < groups->count; i++)
        failures[groups->items[i].node] = group_failure(run, &groups->items[i]);
    narrow_nodes(run, &how, failures);
    for (size_t n = 0; n < run->node_count; n++)
        free(failures[n]);
    free(failures);
}

/* CUDA offers peer access across PCIe root complexes, where it is often broken and NCCL does not
 * use it. So on a node without NVLink the NCCL level decides. Returns whether all troubles, and at
 * least one, are of that sort. */
static bool excuse_pcie(struct gpu_run *run)
{
    size_t excused = 0;
    for (size_t i = 0; i < run->troubles.count; i++) {
        struct trouble *trouble = &run->troubles.items[i];
        bool of_peers = trouble->kind == TROUBLE_PEER_GPU || trouble->kind == TROUBLE_PEER_PAIR ||
                        trouble->kind == TROUBLE_PEER_NODE;
        if (of_peers && !run->nodes[run->levels->slots[trouble->slot].node].nvlink) {
            trouble->kind = TROUBLE_PEER_PCIE;
            excused++;
        }
    }
    return excused > 0 && excused == run->troubles.count;
}

void level_peer(struct gpu_run *run)
{
    if (run->node_count == run->levels->slot_count) {
        run_skip(run, "one GPU per node");
        return;
    }
    struct gpu_groups groups = {0};
    bool spoiled = false; /* the probes are in no state for NCCL */
    if (map_peers(run, &groups, &spoiled) && groups.count &&
        allreduce(run, &groups, &run->result->busbw_gbps))
        explain_wrong_results(run, &groups);
    groups_clear(&groups);

    if (excuse_pcie(run)) {
        run->result->busbw_gbps = 0;
        spoiled = true;
    }
    if (spoiled && !run->ended) {
        for (size_t i = 0; i < run->probe_count; i++)
            run->probes[i].request = run_open_request(run, &run->probes[i]);
        run_restart(run, WHAT);
    }
}
