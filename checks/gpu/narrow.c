/* narrow.c - find the GPU or the pair that makes an all-reduce within a node fail.
 *
 * A GPU is named if it fails alone while a sibling does not, or if it fails with two partners and
 * works with none while some other pair works. Other failed pairs are named as pairs. If all fails,
 * or nothing does, only the node can be named. */
#include "checks/gpu/narrow.h"

#include <stdlib.h>

struct failed_group {
    struct gpu_group group;
    char *how;
};

/* Outcomes of the groups that a GPU, or a node, took part in. */
struct score {
    size_t passed, failed;
};

struct inquiry {
    struct gpu_run *run;
    const struct narrowing *how;
    bool *open; /* by node: no culprit is found yet */
    struct score *gpus, *nodes;
    struct failed_group *failed;
    size_t failed_count;
};

void groups_add(struct gpu_groups *groups, struct gpu_group group)
{
    groups->items = must_grow(groups->items, groups->count, sizeof(group));
    groups->items[groups->count++] = group;
}

void groups_clear(struct gpu_groups *groups)
{
    free(groups->items);
    *groups = (struct gpu_groups){0};
}

char *group_failure(const struct gpu_run *run, const struct gpu_group *group)
{
    size_t telling = SIZE_MAX;
    for (size_t rank = 0; rank < group->count; rank++) {
        size_t slot = group_member(group, rank);
        const struct gpu_result *result = run_result(run, slot);
        if (run_passed(run, slot))
            continue;
        if (result->status != GPU_NO_RESULT &&
            result->status != GPU_STUCK) /* or it may only wait */
            return run_failure(run, slot);
        if (telling == SIZE_MAX)
            telling = slot;
    }
    return telling == SIZE_MAX ? NULL : run_failure(run, telling);
}

bool group_is_stuck(const struct gpu_run *run, const struct gpu_group *group)
{
    bool stuck = false;
    for (size_t rank = 0; rank < group->count; rank++) {
        size_t slot = group_member(group, rank);
        if (run_result(run, slot)->status == GPU_STUCK)
            stuck = true;
        else if (!run_passed(run, slot))
            return false;
    }
    return stuck;
}

/* Tests and empties `groups`, and keeps score. */
static bool try_groups(struct inquiry *inquiry, struct gpu_groups *groups)
{
    bool alive = groups->count == 0 || inquiry->how->test(inquiry->run, groups);
    for (size_t i = 0; alive && i < groups->count; i++) {
        const struct gpu_group *group = &groups->items[i];
        char *failure = group_failure(inquiry->run, group);
        inquiry->nodes[group->node].failed += failure != NULL;
        inquiry->nodes[group->node].passed += failure == NULL;
        for (size_t rank = 0; rank < group->count; rank++) {
            inquiry->gpus[group_member(group, rank)].failed += failure != NULL;
            inquiry->gpus[group_member(group, rank)].passed += failure == NULL;
        }
        if (failure) {
            inquiry->failed =
                must_grow(inquiry->failed, inquiry->failed_count, sizeof(*inquiry->failed));
            inquiry->failed[inquiry->failed_count++] = (struct failed_group){*group, failure};
        }
    }
    groups_clear(groups);
    return alive;
}

static void forget_scores(struct inquiry *inquiry)
{
    for (size_t i = 0; i < inquiry->failed_count; i++)
        free(inquiry->failed[i].how);
    free(inquiry->failed);
    inquiry->failed = NULL;
    inquiry->failed_count = 0;
    for (size_t i = 0; i < inquiry->run->node_count; i++)
        inquiry->nodes[i] = (struct score){0};
    for (size_t i = 0; i < inquiry->run->levels->slot_count; i++)
        inquiry->gpus[i] = (struct score){0};
}

static bool try_alone(struct inquiry *inquiry)
{
    struct gpu_run *run = inquiry->run;
    struct gpu_groups groups = {0};
    for (size_t n = 0; n < run->node_count; n++)
        for (size_t i = 0; inquiry->open[n] && i < run->nodes[n].count; i++)
            groups_add(&groups, (struct gpu_group){n, 1, run->nodes[n].first + i, 1});
    if (!try_groups(inquiry, &groups))
        return false;

    for (size_t i = 0; i < inquiry->failed_count; i++) {
        const struct failed_group *failed = &inquiry->failed[i];
        size_t node = failed->group.node;
        if (inquiry->nodes[node].passed || run->nodes[node].count == 1)
            troubles_add(&run->troubles, inquiry->how->gpu, failed->group.first,
                         "%s fails even with no other GPU: %s", inquiry->how->what, failed->how);
        else if (inquiry->open[node])
            troubles_add(&run->troubles, inquiry->how->node, failed->group.first,
                         "%s fails on each GPU, even alone: %s", inquiry->how->what, failed->how);
        inquiry->open[node] = false;
    }
    return true;
}

/* A round robin: two GPUs meet when their indexes add up to the round, modulo their number. */
static void add_round(struct gpu_groups *groups, const struct inquiry *inquiry, size_t n,
                      size_t round)
{
    const struct run_node *node = &inquiry->run->nodes[n];
    const uint32_t *partners = inquiry->how->partners;
    for (size_t a = 0; round < node->count && a < node->count; a++) {
        size_t b = (round + 1 + node->count - a) % node->count;
        if (a < b && (!partners || (partners[node->first + a] >> b & 1)))
            groups_add(groups, (struct gpu_group){n, 2, node->first + a, b - a});
    }
}

static bool is_culprit(const struct inquiry *inquiry, size_t slot)
{
    return inquiry->gpus[slot].failed >= 2 && inquiry->gpus[slot].passed == 0;
}

static void judge_pair(struct inquiry *inquiry, const struct failed_group *failed, bool *named)
{
    struct gpu_run *run = inquiry->run;
    const struct narrowing *how = inquiry->how;
    size_t slots[] = {group_member(&failed->group, 0), group_member(&failed->group, 1)};
    bool explained = is_culprit(inquiry, slots[0]) || is_culprit(inquiry, slots[1]);
    for (size_t i = 0; i < COUNT_OF(slots); i++) {
        if (!explained) {
            troubles_add(&run->troubles, how->pair, slots[i],
                         "%s fails from %s to %s, where either GPU or their link may be at "
                         "fault: %s",
                         how->what, run->levels->slots[slots[0]].pci,
                         run->levels->slots[slots[1]].pci, failed->how);
        } else if (is_culprit(inquiry, slots[i]) && !named[slots[i]]) {
            named[slots[i]] = true;
            troubles_add(&run->troubles, how->gpu, slots[i],
                         "%s fails with every partner tried, while other pairs work: %s", how->what,
                         failed->how);
        }
    }
}

static bool try_pairs(struct inquiry *inquiry)
{
    struct gpu_run *run = inquiry->run;
    for (size_t round = 0; round < inquiry->how->most_rounds; round++) {
        struct gpu_groups groups = {0};
        for (size_t n = 0; n < run->node_count; n++)
            if (inquiry->open[n])
                add_round(&groups, inquiry, n, round);
        if (!try_groups(inquiry, &groups))
            return false;
    }
    bool *named = must_calloc(run->levels->slot_count, sizeof(*named));
    for (size_t i = 0; i < inquiry->failed_count; i++) {
        size_t node = inquiry->failed[i].group.node;
        if (inquiry->nodes[node].passed || inquiry->nodes[node].failed == 1) {
            judge_pair(inquiry, &inquiry->failed[i], named);
            inquiry->open[node] = false;
        }
    }
    free(named);
    return true;
}

void narrow_nodes(struct gpu_run *run, const struct narrowing *how, char *const *failures)
{
    struct inquiry inquiry = {
        .run = run,
        .how = how,
        .open = must_calloc(run->node_count, sizeof(*inquiry.open)),
        .gpus = must_calloc(run->levels->slot_count, sizeof(*inquiry.gpus)),
        .nodes = must_calloc(run->node_count, sizeof(*inquiry.nodes)),
    };
    for (size_t n = 0; n < run->node_count; n++)
        inquiry.open[n] = failures[n] != NULL;
    if (try_alone(&inquiry)) {
        forget_scores(&inquiry);
        try_pairs(&inquiry);
    }
    for (size_t n = 0; n < run->node_count; n++) {
        if (!inquiry.open[n])
            continue;
        const char *pairs = inquiry.nodes[n].failed ? "and so did every pair tried"
                                                    : "but no GPU or pair stands out";
        troubles_add(&run->troubles, how->node, run->nodes[n].first,
                     "%s failed within the node, %s: %s", how->what, pairs, failures[n]);
    }
    forget_scores(&inquiry);
    free(inquiry.open);
    free(inquiry.gpus);
    free(inquiry.nodes);
}
