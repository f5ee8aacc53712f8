/* level_peer.c - level 4: our own all-reduce over peer memory, on every node at once.
 *
 * CUDA offers peer access across PCIe root complexes, where it is often broken and NCCL does not
 * use it. So only a failure over NVLink is an error, and for the rest the NCCL level decides. A
 * node that has both kinds of link tries its NVLink pairs first, by themselves. */
#include "checks/diagnosis/links.h"
#include "checks/diagnosis/schedule.h"
#include "checks/gpu/peer_allreduce.h"
#include "checks/gpu/peer_links.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A node below this share of the fastest one's bus bandwidth has its pairs timed. */
#define SUSPECT_SHARE 0.7

enum {
    MOST_PCIE_PEERS = 8, /* without NVSwitch; and a probe gives none of them back */
    SLOW_READINGS = 3,
    PAIR_BYTES_DIVISOR = 8,
};

struct peer_node {
    struct peer_links links;
    struct link_result *readings; /* indexed as links.gbps, with the lower GPU first */
    bool all_nvlink;              /* as far as is known */
    bool mixed;                   /* some pairs have NVLink, and some do not */
};

struct peer_level {
    struct gpu_run *run;
    struct peer_node *nodes;
    double *busbw_gbps;        /* by node */
    uint32_t *access, *nvlink; /* by slot; the nodes' links point into them */
    struct gpu_groups whole;   /* the nodes whose GPUs can all reach each other's buffers */
    bool unmapped;             /* the driver offers a peer that a probe could not map */
    bool needs_restart;        /* the probes are in no state for NCCL */
};

static struct peer_level peer_level_create(struct gpu_run *run)
{
    struct peer_level level = {.run = run};
    level.nodes = must_calloc(run->node_count, sizeof(*level.nodes));
    level.busbw_gbps = must_calloc(run->node_count, sizeof(*level.busbw_gbps));
    level.access = must_calloc(run->levels->slot_count, sizeof(*level.access));
    level.nvlink = must_calloc(run->levels->slot_count, sizeof(*level.nvlink));
    for (size_t n = 0; n < run->node_count; n++) {
        const struct run_node *node = &run->nodes[n];
        struct peer_links links = {node->count, (size_t)node->installed_gpus,
                                   .access = level.access + node->first,
                                   .nvlink = level.nvlink + node->first};
        const char *model = run_result(run, node->first)->facts.name;
        for (size_t slot = node->first; slot < node->first + node->count; slot++)
            links.models_differ |= strcmp(run_result(run, slot)->facts.name, model) != 0;
        level.nodes[n] = (struct peer_node){links, .all_nvlink = node->nvlink};
    }
    return level;
}

static void peer_level_destroy(struct peer_level *level)
{
    for (size_t n = 0; n < level->run->node_count; n++) {
        free(level->nodes[n].links.gbps);
        free(level->nodes[n].readings);
    }
    groups_clear(&level->whole);
    free(level->nodes);
    free(level->busbw_gbps);
    free(level->access);
    free(level->nvlink);
}

/* A new array, by slot, that borrows from the replies to OP_OPEN. */
static struct probe_peer *describe_peers(const struct gpu_run *run)
{
    struct probe_peer *peers = must_calloc(run->levels->slot_count, sizeof(*peers));
    for (size_t slot = 0; slot < run->levels->slot_count; slot++) {
        const struct gpu_result *opened = run_result(run, slot);
        peers[slot] = (struct probe_peer){(int)slot, run->levels->slots[slot].pci, opened->handle,
                                          opened->capacity};
    }
    return peers;
}

/* A pair has access, or NVLink, only if both its GPUs say so. */
static void read_links(struct peer_level *level, size_t n)
{
    const struct run_node *node = &level->run->nodes[n];
    struct peer_node *peers = &level->nodes[n];
    bool any_nvlink = false;
    for (size_t a = 0; a < node->count; a++) {
        const struct gpu_result *one = run_result(level->run, node->first + a);
        for (size_t b = 0; b < node->count; b++) {
            const struct gpu_result *other = run_result(level->run, node->first + b);
            uint32_t access = a != b && !(one->no_access >> b & 1) && !(other->no_access >> a & 1);
            uint32_t nvlink =
                access && node->nvlink && !(one->pcie >> b & 1) && !(other->pcie >> a & 1);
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
                &run->troubles, FINDING_PEER_ACCESS, group_member(group, gpu),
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
        enum probe_cause cause = run_result(run, group_member(group, rank))->cause;
        run->gpus_hidden |= cause == CAUSE_PEERS_HIDDEN;
        level->unmapped |= cause == CAUSE_PEER_UNMAPPED && group->count <= MOST_PCIE_PEERS + 1;
        level->needs_restart |= cause == CAUSE_PEER_UNMAPPED && group->count > MOST_PCIE_PEERS + 1;
    }
    free(obstacle);
    return false;
}

static bool map_peers(struct peer_level *level)
{
    struct gpu_run *run = level->run;
    struct gpu_groups asked = {0};
    struct probe_peer *peers = describe_peers(run);
    for (size_t n = 0; n < run->node_count; n++) {
        const struct run_node *node = &run->nodes[n];
        if (node->count > PEER_LINKS_MOST_GPUS) {
            run_skip(run, "%s: more than %d GPUs", node->name, PEER_LINKS_MOST_GPUS);
        } else if (node->count > 1) {
            run_request_node(run, node,
                             (struct probe_request){OP_PEER_MAP, .peers = peers + node->first,
                                                    .peer_count = node->count});
            groups_add(&asked, (struct gpu_group){n, node->count, node->first, 1});
        }
    }
    bool alive = run_ask(run, run->levels->timeout, false, PEER_WHAT), broken = false;
    for (size_t i = 0; alive && i < asked.count; i++) {
        const struct gpu_group *group = &asked.items[i];
        broken |= peer_blame_broken(run, group);
        if (judge_mapping(level, group)) {
            read_links(level, group->node);
            judge_access(level, group);
        }
    }
    groups_clear(&asked);
    free(peers);
    return alive && !broken;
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
        ok = peer_allreduce(run, &round, NULL) && peer_check_results(run, &round, level->nvlink);
    groups_clear(&round);
    free(waiting.items);
    return ok;
}

/* Keeps the pair's best reading. One that a starved CPU may have halved counts as not timed. */
static void add_reading(struct peer_level *level, const struct gpu_group *pair, size_t bytes,
                        unsigned earlier)
{
    const struct gpu_run *run = level->run;
    struct peer_node *node = &level->nodes[pair->node];
    size_t count = node->links.count;
    size_t a = pair->first - run->nodes[pair->node].first, b = a + pair->step;
    struct link_result fresh = {.gbps = peer_busbw(run, pair, bytes)};
    for (size_t rank = 0; rank < pair->count; rank++)
        fresh.starved = fmax(fresh.starved, run_result(run, group_member(pair, rank))->starved);

    struct link_result *known = &node->readings[a * count + b];
    link_add_reading(known, earlier, &fresh);
    bool spoiled = link_possible_gbps(known) > 2 * known->gbps;
    node->links.gbps[a * count + b] = node->links.gbps[b * count + a] = spoiled ? 0 : known->gbps;
}

/* Times each pair of these nodes once more. */
static bool time_pairs(struct peer_level *level, const struct gpu_groups *nodes, unsigned earlier)
{
    struct gpu_run *run = level->run;
    struct node_pairs waiting = {0};
    struct gpu_groups round = {0};
    for (size_t i = 0; i < nodes->count; i++) {
        size_t n = nodes->items[i].node;
        add_pairs(&run->nodes[n], level->nodes[n].links.access, &waiting);
    }
    size_t bytes = run->bytes / PAIR_BYTES_DIVISOR;
    struct probe_request request = run_new_request(run, OP_PEER_REDUCE, bytes);
    bool ok = true;
    while (ok && next_round(run, &waiting, &round)) {
        ok = peer_ask_groups(run, &round, request);
        for (size_t i = 0; ok && i < round.count; i++)
            add_reading(level, &round.items[i], bytes, earlier);
    }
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
        fastest = fmax(fastest, level->busbw_gbps[n]);
    for (size_t i = 0; i < level->whole.count; i++) {
        const struct gpu_group *group = &level->whole.items[i];
        struct peer_node *node = &level->nodes[group->node];
        if (group->count > 2 && (level->whole.count == 1 || node->mixed ||
                                 level->busbw_gbps[group->node] < fastest * SUSPECT_SHARE)) {
            node->links.gbps = must_calloc(group->count * group->count, sizeof(double));
            node->readings = must_calloc(group->count * group->count, sizeof(*node->readings));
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
            troubles_add(&level->run->troubles, FINDING_PEER_SLOW, group_member(group, gpu),
                         "peer memory is slow over %s: %.3g GB/s, where other pairs of the node "
                         "reach %.3g GB/s",
                         gpus[gpu].nvlink ? "NVLink" : "PCIe", gpus[gpu].gbps,
                         gpus[gpu].usual_gbps);
}

static void find_slow_gpus(struct peer_level *level)
{
    struct gpu_groups suspects = choose_nodes_to_time(level);
    for (unsigned reading = 0; reading < SLOW_READINGS && suspects.count; reading++) {
        if (!time_pairs(level, &suspects, reading))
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
    if (!level->whole.count || !peer_allreduce(run, &level->whole, level->busbw_gbps))
        return;
    double lowest = INFINITY;
    for (size_t i = 0; i < level->whole.count; i++)
        lowest = fmin(lowest, level->busbw_gbps[level->whole.items[i].node]);
    run->result->busbw_gbps = lowest;
    if (peer_check_results(run, &level->whole, NULL))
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
        if (trouble->kind != FINDING_PEER_GPU && trouble->kind != FINDING_PEER_PAIR &&
            trouble->kind != FINDING_PEER_NODE && trouble->kind != FINDING_PEER_BROKEN)
            continue;
        if (level->nodes[run->levels->slots[trouble->slot].node].all_nvlink) {
            standing = true;
            continue;
        }
        /* A broken path between sockets fails many pairs, which then share one finding. */
        if (trouble->kind == FINDING_PEER_PAIR) {
            free(trouble->detail);
            trouble->detail = must_strdup(PEER_WHAT " fails between some of them over PCIe");
        }
        trouble->kind = FINDING_PEER_PCIE;
        excused = true;
    }
    return excused && !standing;
}

void level_peer(struct check *check)
{
    struct gpu_run *run = check->gpu_run;
    if (run->node_count == run->levels->slot_count) {
        run_skip(run, "one GPU per node");
        check->coverage.needless |= 1U << LEVEL_PEER;
        return;
    }
    struct peer_level level = peer_level_create(run);
    bool mapped = map_peers(&level), nvlink_failed = mapped && !check_nvlink_pairs(&level);
    if (mapped && !nvlink_failed)
        check_whole_nodes(&level);
    if (!nvlink_failed && excuse_pcie(&level)) {
        run->result->busbw_gbps = 0;
        level.needs_restart = true;
    }
    if (level.needs_restart && !run->ended)
        run_restart_all(run, PEER_WHAT);
    /* Whatever else stands between two GPUs stands there for the program too. */
    if (!level.unmapped)
        check->coverage.needless |= 1U << LEVEL_PEER;
    peer_level_destroy(&level);
}
