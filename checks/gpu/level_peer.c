/* level_peer.c - level 4: our own all-reduce over peer memory, on every node at once.
 *
 * CUDA offers peer access across PCIe root complexes, where it is often broken and NCCL does not
 * use it. So only a failure over NVLink is an error, and for the rest the NCCL level decides. A
 * node that has both kinds of link tries its NVLink pairs first, by themselves. */
#include "checks/diagnosis/schedule.h"
#include "checks/gpu/narrow.h"
#include "checks/gpu/peer_links.h"
#include "probe/result.h"
#include "wire/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define WHAT "the all-reduce over peer memory"

/* A node below this share of the fastest one's bus bandwidth has its pairs timed. */
#define SUSPECT_SHARE 0.7

enum {
    MOST_PCIE_PEERS = 8, /* without NVSwitch; and a probe gives none of them back */
    SLOW_READINGS = 3,
    PAIR_BYTES_DIVISOR = 8,
};

struct peer_node {
    struct peer_links links;
    bool all_nvlink; /* as far as is known */
    bool mixed;      /* some pairs have NVLink, and some do not */
    double busbw_gbps;
};

struct peer_level {
    struct gpu_run *run;
    struct peer_node *nodes;
    uint32_t *access, *nvlink; /* by slot; the nodes' links point into them */
    struct gpu_groups whole;   /* the nodes whose GPUs can all reach each other's buffers */
    bool spoiled;              /* the probes are in no state for NCCL */
};

static struct peer_level peer_level_create(struct gpu_run *run)
{
    struct peer_level level = {.run = run};
    level.nodes = must_calloc(run->node_count, sizeof(*level.nodes));
    level.access = must_calloc(run->levels->slot_count, sizeof(*level.access));
    level.nvlink = must_calloc(run->levels->slot_count, sizeof(*level.nvlink));
    for (size_t n = 0; n < run->node_count; n++) {
        const struct run_node *node = &run->nodes[n];
        struct peer_links links = {node->count, (size_t)node->installed_gpus,
                                   .access = level.access + node->first,
                                   .nvlink = level.nvlink + node->first};
        const char *model = json_text(run_result(run, node->first), "name");
        for (size_t slot = node->first; slot < node->first + node->count; slot++)
            links.models_differ |= strcmp(json_text(run_result(run, slot), "name"), model) != 0;
        level.nodes[n] = (struct peer_node){links, .all_nvlink = node->nvlink};
    }
    return level;
}

static void peer_level_destroy(struct peer_level *level)
{
    for (size_t n = 0; n < level->run->node_count; n++)
        free(level->nodes[n].links.gbps);
    groups_clear(&level->whole);
    free(level->nodes);
    free(level->access);
    free(level->nvlink);
}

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

static uint32_t read_peers(const json_t *result, const char *key)
{
    return (uint32_t)json_integer_value(json_object_get(result, key));
}

/* A pair has access, or NVLink, only if both its GPUs say so. */
static void read_links(struct peer_level *level, size_t n)
{
    const struct run_node *node = &level->run->nodes[n];
    struct peer_node *peers = &level->nodes[n];
    bool any_nvlink = false;
    for (size_t a = 0; a < node->count; a++) {
        const json_t *one = run_result(level->run, node->first + a);
        for (size_t b = 0; b < node->count; b++) {
            const json_t *other = run_result(level->run, node->first + b);
            uint32_t access = a != b && !(read_peers(one, "no_access") >> b & 1) &&
                              !(read_peers(other, "no_access") >> a & 1);
            uint32_t nvlink = access && node->nvlink && !(read_peers(one, "pcie") >> b & 1) &&
                              !(read_peers(other, "pcie") >> a & 1);
            level->access[node->first + a] |= access << b;
            level->nvlink[node->first + a] |= nvlink << b;
            any_nvlink |= nvlink;
        }
    }
    peers->all_nvlink = peer_links_join_all(&peers->links, peers->links.nvlink);
    peers->mixed = any_nvlink && !peers->all_nvlink;
}

static void judge_access(struct peer_level *level, const struct gpu_group *group)
{
    struct gpu_run *run = level->run;
    const struct peer_links *links = &level->nodes[group->node].links;
    if (peer_links_join_all(links, links->access)) {
        groups_add(&level->whole, *group);
        return;
    }
    run_skip(run, "%s: no peer access between GPUs", run->nodes[group->node].name);
    uint32_t cut_off = peer_links_cut_off(links);
    for (size_t gpu = 0; gpu < group->count; gpu++)
        if (cut_off >> gpu & 1)
            troubles_add(
                &run->troubles, TROUBLE_PEER_ACCESS, group_member(group, gpu),
                "no peer access to any other GPU, while those reach each other over NVLink");
}

/* Whether the probes mapped all the peers that the driver allows them. */
static bool judge_mapping(struct peer_level *level, const struct gpu_group *group)
{
    struct gpu_run *run = level->run;
    char *obstacle = group_failure(run, group);
    if (!obstacle)
        return true;
    run_skip(run, "%s: %s", run->nodes[group->node].name, obstacle);
    for (size_t rank = 0; rank < group->count; rank++) {
        enum probe_cause cause = probe_result_cause(run_result(run, group_member(group, rank)));
        run->gpus_hidden |= cause == CAUSE_PEERS_HIDDEN;
        level->spoiled |= cause == CAUSE_PEER_UNMAPPED && group->count > MOST_PCIE_PEERS + 1;
    }
    free(obstacle);
    return false;
}

static bool map_peers(struct peer_level *level)
{
    struct gpu_run *run = level->run;
    struct gpu_groups asked = {0};
    for (size_t n = 0; n < run->node_count; n++) {
        const struct run_node *node = &run->nodes[n];
        if (node->count > PEER_LINKS_MOST_GPUS) {
            run_skip(run, "%s: more than %d GPUs", node->name, PEER_LINKS_MOST_GPUS);
        } else if (node->count > 1) {
            run_request_node(run, node, map_request(run, node));
            groups_add(&asked, (struct gpu_group){n, node->count, node->first, 1});
        }
    }
    bool alive = run_ask(run, run->levels->timeout, false, WHAT), broken = false;
    for (size_t i = 0; alive && i < asked.count; i++) {
        const struct gpu_group *group = &asked.items[i];
        broken |= blame_broken(run, group);
        if (judge_mapping(level, group)) {
            read_links(level, group->node);
            judge_access(level, group);
        }
    }
    groups_clear(&asked);
    return alive && !broken;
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

/* A group is as fast as its slowest GPU. */
static double group_busbw(const struct gpu_run *run, const struct gpu_group *group, size_t bytes)
{
    double seconds = 0;
    for (size_t rank = 0; rank < group->count; rank++)
        seconds = fmax(seconds, json_double(run_result(run, group_member(group, rank)), "seconds"));
    return run_busbw(bytes, seconds, group->count);
}

/* `nodes`, unless it is NULL, receives the groups' bus bandwidths. */
static bool allreduce(struct gpu_run *run, const struct gpu_groups *groups, struct peer_node *nodes)
{
    json_t *base = run_new_request(run, "", run->bytes);
    bool ok =
        ask_groups(run, groups, base, "peer_fill") && ask_groups(run, groups, base, "peer_reduce");
    for (size_t i = 0; ok && nodes && i < groups->count; i++)
        nodes[groups->items[i].node].busbw_gbps = group_busbw(run, &groups->items[i], run->bytes);
    ok = ok && ask_groups(run, groups, base, "peer_verify");
    json_decref(base);
    return ok;
}

static bool retest(struct gpu_run *run, const struct gpu_groups *groups)
{
    return allreduce(run, groups, NULL);
}

/* Returns whether all results of the last all-reduce were right. If not, looks for the culprits
 * among the pairs that `partners` allows. */
static bool check_results(struct gpu_run *run, const struct gpu_groups *groups,
                          const uint32_t *partners)
{
    const struct narrowing how = {
        retest,
        WHAT,
        TROUBLE_PEER_GPU,
        TROUBLE_PEER_PAIR,
        TROUBLE_PEER_NODE,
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

/* Appends, as slots, the pairs of the node that `sets` joins. */
static void add_pairs(const struct run_node *node, const uint32_t *sets, struct node_pairs *pairs)
{
    for (size_t a = 0; a < node->count; a++)
        for (size_t b = a + 1; b < node->count; b++)
            if (sets[a] >> b & 1)
                node_pairs_add(pairs, (int)(node->first + a), (int)(node->first + b));
}

/* Replaces `round` with as many of the waiting pairs as can run at once. False if none is left. */
static bool next_round(const struct gpu_run *run, struct node_pairs *waiting,
                       struct gpu_groups *round)
{
    struct node_pairs pairs = {0};
    schedule_take_round(waiting, run->levels->slot_count, SIZE_MAX, &pairs);
    groups_clear(round);
    for (size_t i = 0, n = 0; i < pairs.count; i++) {
        size_t a = (size_t)pairs.items[i].a, b = (size_t)pairs.items[i].b;
        while (a >= run->nodes[n].first + run->nodes[n].count)
            n++;
        groups_add(round, (struct gpu_group){n, 2, a, b - a});
    }
    free(pairs.items);
    return round->count > 0;
}

static bool check_nvlink_pairs(struct peer_level *level)
{
    struct gpu_run *run = level->run;
    struct node_pairs waiting = {0};
    struct gpu_groups round = {0};
    for (size_t n = 0; n < run->node_count; n++)
        if (level->nodes[n].mixed)
            add_pairs(&run->nodes[n], level->nodes[n].links.nvlink, &waiting);
    bool ok = true;
    while (ok && next_round(run, &waiting, &round))
        ok = retest(run, &round) && check_results(run, &round, level->nvlink);
    groups_clear(&round);
    free(waiting.items);
    return ok;
}

/* Times each pair of these nodes once more, and keeps its best reading. */
static bool time_pairs(struct peer_level *level, const struct gpu_groups *nodes)
{
    struct gpu_run *run = level->run;
    struct node_pairs waiting = {0};
    struct gpu_groups round = {0};
    for (size_t i = 0; i < nodes->count; i++) {
        size_t n = nodes->items[i].node;
        add_pairs(&run->nodes[n], level->nodes[n].links.access, &waiting);
    }
    size_t bytes = run->bytes / PAIR_BYTES_DIVISOR;
    json_t *base = run_new_request(run, "", bytes);
    bool ok = true;
    while (ok && next_round(run, &waiting, &round)) {
        ok = ask_groups(run, &round, base, "peer_reduce");
        for (size_t i = 0; ok && i < round.count; i++) {
            const struct gpu_group *pair = &round.items[i];
            struct peer_links *links = &level->nodes[pair->node].links;
            size_t a = pair->first - run->nodes[pair->node].first, b = a + pair->step;
            links->gbps[a * links->count + b] = links->gbps[b * links->count + a] =
                fmax(links->gbps[a * links->count + b], group_busbw(run, pair, bytes));
        }
    }
    json_decref(base);
    groups_clear(&round);
    free(waiting.items);
    return ok;
}

/* One slow GPU slows its whole node, so a node that keeps up with the others has none. That does
 * not hold where PCIe sets the pace, and a single node has no others. */
static struct gpu_groups choose_nodes_to_time(struct peer_level *level)
{
    struct gpu_groups chosen = {0};
    double fastest = 0;
    for (size_t n = 0; n < level->run->node_count; n++)
        fastest = fmax(fastest, level->nodes[n].busbw_gbps);
    for (size_t i = 0; i < level->whole.count; i++) {
        const struct gpu_group *group = &level->whole.items[i];
        struct peer_node *node = &level->nodes[group->node];
        if (group->count > 2 && (level->whole.count == 1 || node->mixed ||
                                 node->busbw_gbps < fastest * SUSPECT_SHARE)) {
            node->links.gbps = must_calloc(group->count * group->count, sizeof(double));
            groups_add(&chosen, *group);
        }
    }
    return chosen;
}

static void report_slow_gpus(struct peer_level *level, const struct gpu_group *group)
{
    struct slow_peer gpus[PEER_LINKS_MOST_GPUS];
    peer_links_find_slow(&level->nodes[group->node].links, gpus);
    for (size_t gpu = 0; gpu < group->count; gpu++)
        if (gpus[gpu].gbps > 0)
            troubles_add(&level->run->troubles, TROUBLE_PEER_SLOW, group_member(group, gpu),
                         "peer memory is slow over %s: %.3g GB/s, where other pairs of the node "
                         "reach %.3g GB/s",
                         gpus[gpu].nvlink ? "NVLink" : "PCIe", gpus[gpu].gbps,
                         gpus[gpu].usual_gbps);
}

static void find_slow_gpus(struct peer_level *level)
{
    struct gpu_groups suspects = choose_nodes_to_time(level);
    for (int reading = 0; reading < SLOW_READINGS && suspects.count; reading++) {
        if (!time_pairs(level, &suspects))
            groups_clear(&suspects);
        struct slow_peer gpus[PEER_LINKS_MOST_GPUS];
        size_t kept = 0;
        for (size_t i = 0; i < suspects.count; i++)
            if (peer_links_find_slow(&level->nodes[suspects.items[i].node].links, gpus))
                suspects.items[kept++] = suspects.items[i];
        suspects.count = kept;
    }
    for (size_t i = 0; i < suspects.count; i++)
        report_slow_gpus(level, &suspects.items[i]);
    groups_clear(&suspects);
}

static void check_whole_nodes(struct peer_level *level)
{
    struct gpu_run *run = level->run;
    if (!level->whole.count || !allreduce(run, &level->whole, level->nodes))
        return;
    double lowest = INFINITY;
    for (size_t i = 0; i < level->whole.count; i++)
        lowest = fmin(lowest, level->nodes[level->whole.items[i].node].busbw_gbps);
    run->result->busbw_gbps = lowest;
    if (check_results(run, &level->whole, NULL))
        find_slow_gpus(level);
}

/* Turns the failures that PCIe can explain into warnings. Returns whether there are some, and no
 * others. */
static bool excuse_pcie(struct peer_level *level)
{
    struct gpu_run *run = level->run;
    bool excused = false, standing = false;
    for (size_t i = 0; i < run->troubles.count; i++) {
        struct trouble *trouble = &run->troubles.items[i];
        if (trouble->kind != TROUBLE_PEER_GPU && trouble->kind != TROUBLE_PEER_PAIR &&
            trouble->kind != TROUBLE_PEER_NODE)
            continue;
        if (level->nodes[run->levels->slots[trouble->slot].node].all_nvlink) {
            standing = true;
            continue;
        }
        /* A broken path between sockets fails many pairs, which then share one finding. */
        if (trouble->kind == TROUBLE_PEER_PAIR) {
            free(trouble->detail);
            trouble->detail = must_strdup(WHAT " fails between some of them over PCIe");
        }
        trouble->kind = TROUBLE_PEER_PCIE;
        excused = true;
    }
    return excused && !standing;
}

void level_peer(struct gpu_run *run)
{
    if (run->node_count == run->levels->slot_count) {
        run_skip(run, "one GPU per node");
        return;
    }
    struct peer_level level = peer_level_create(run);
    bool mapped = map_peers(&level), nvlink_failed = mapped && !check_nvlink_pairs(&level);
    if (mapped && !nvlink_failed)
        check_whole_nodes(&level);
    if (!nvlink_failed && excuse_pcie(&level)) {
        run->result->busbw_gbps = 0;
        level.spoiled = true;
    }
    if (level.spoiled && !run->ended) {
        for (size_t i = 0; i < run->probe_count; i++)
            run->probes[i].request = run_open_request(run, &run->probes[i]);
        run_restart(run, WHAT);
    }
    peer_level_destroy(&level);
}
