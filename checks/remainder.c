/* remainder.c - the nodes that the check goes on with, once some have dropped out. */
#include "checks/remainder.h"

#include <stdlib.h>

#define SEEDS_APART 0x10000U /* so that what a failed run left behind is not taken for new data */

static void add_new(struct strlist *list, const char *name)
{
    if (!strlist_has(list, name))
        strlist_add(list, name);
}

/* Whether the fault would also lose or garble large orders and answers, so that the nodes at their
 * other ends would be blamed. */
static bool endangers_all_orders(const struct finding *error, const char *head)
{
    if (finding_is(error, FINDING_NETWORK_MTU) || finding_is(error, FINDING_NETWORK_CORRUPT))
        return true;
    return (finding_is(error, FINDING_NODE_MTU) || finding_is(error, FINDING_NODE_CORRUPT)) &&
           strlist_has(&error->nodes, head);
}

bool dropouts_add_errors(struct dropouts *dropouts, const struct findings *findings, size_t first,
                         const char *head)
{
    bool localised = true;
    for (size_t i = first; i < findings->count; i++) {
        const struct finding *error = findings->items[i];
        if (error->severity == SEVERITY_WARNING)
            continue;
        dropouts->all |= !head || error->severity == SEVERITY_REFUSAL || !error->nodes.count ||
                         endangers_all_orders(error, head);
        if (dropouts->all)
            return false;
        localised &= error->exclude.count > 0 || error->nodes.count == 2;
        /* Leaving out one end avoids a bad link, unless orders travel over it. */
        const struct strlist *nodes = error->exclude.count && !strlist_has(&error->exclude, head)
                                          ? &error->exclude
                                          : &error->nodes;
        for (size_t n = 0; n < nodes->count; n++)
            for (enum check_need need = 0; need < NEEDS_COUNT; need++)
                add_new(&dropouts->from[need], nodes->items[n]);
    }
    return localised;
}

void dropouts_add_gaps(struct dropouts *dropouts, const struct coverage *coverage,
                       enum check_need need)
{
    const char *last = NULL; /* a node's gaps are mostly adjacent */
    for (size_t i = 0; i < coverage->gap_count; i++)
        if (coverage->gaps[i].need == need && coverage->gaps[i].node != last)
            add_new(&dropouts->from[need], last = coverage->gaps[i].node);
}

void dropouts_clear(struct dropouts *dropouts)
{
    for (enum check_need need = 0; need < NEEDS_COUNT; need++)
        strlist_clear(&dropouts->from[need]);
}

bool remainder_of_network(const struct host_level *whole, const struct strlist *without,
                          struct host_level *rest)
{
    struct host_node *nodes = must_calloc(whole->node_count, sizeof(*nodes));
    size_t left = 0;
    for (size_t n = 0; n < whole->node_count; n++) {
        nodes[n] = whole->nodes[n];
        if (strlist_has(without, nodes[n].name))
            nodes[n].port = 0;
        left += nodes[n].port > 0;
    }
    free((void *)rest->nodes);
    *rest = *whole;
    rest->nodes = nodes;
    rest->seed += without->count * SEEDS_APART;
    return left > 1;
}

bool remainder_of_gpus(const struct gpu_levels *whole, const struct strlist *without,
                       struct gpu_levels *rest)
{
    struct gpu_slot *slots = must_calloc(whole->slot_count, sizeof(*slots));
    const char **names = must_calloc(whole->node_count, sizeof(char *));
    remainder_clear(&(struct host_level){0}, rest);
    *rest = *whole;
    rest->seed += without->count * SEEDS_APART;
    rest->slots = slots;
    rest->node_names = names;
    rest->slot_count = rest->node_count = 0;
    bool kept = false;
    for (size_t i = 0; i < whole->slot_count; i++) {
        const struct gpu_slot *slot = &whole->slots[i];
        const char *name = whole->node_names[slot->node];
        if ((i == 0 || slot->node != slot[-1].node) && (kept = !strlist_has(without, name)))
            names[rest->node_count++] = name;
        if (!kept)
            continue;
        slots[rest->slot_count] = *slot;
        slots[rest->slot_count++].node = (int)rest->node_count - 1;
    }
    return rest->slot_count > 0;
}

void remainder_clear(struct host_level *network, struct gpu_levels *gpus)
{
    free((void *)network->nodes);
    free((void *)gpus->slots);
    free((void *)gpus->node_names);
}
