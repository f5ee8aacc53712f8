/* launchers.c - judge the launchers that the agents have seen running.
 *
 * The copies are merged into one, in which whatever they were told differently is unknown. That one
 * is held to the same rules as a launcher in the task's own arguments. */
#include "supervisor/launchers.h"

#include <stdlib.h>
#include <string.h>

struct merged {
    struct launcher launcher;
    long copies;
    bool of_one_kind;
    long here, unnamed; /* how many found the place of meeting on their own node, or nowhere */
    bool deaf;          /* rank 0 has found nothing listening there */
    bool at_rank_0;
};

static void merge_number(struct launcher_option *all, const struct launcher_option *one)
{
    if (all->number != one->number)
        all->number = -1;
}

static void merge(struct merged *merged, const struct seen_launcher *seen, bool is_first_node)
{
    struct launcher *all = &merged->launcher;
    const struct launcher *one = &seen->told;
    if (merged->copies++ == 0)
        *all = *one;
    merged->of_one_kind &= all->family == one->family && all->meeting == one->meeting &&
                           all->standalone == one->standalone && all->most_nodes == one->most_nodes;
    merge_number(&all->nodes, &one->nodes);
    merge_number(&all->node_rank, &one->node_rank);
    merge_number(&all->procs, &one->procs);
    all->opaque |= one->opaque;
    all->place_varies |=
        strcmp(all->host, one->host) != 0 || all->endpoint.number != one->endpoint.number;
    all->arguments_vary |= all->arguments != one->arguments;

    merged->here += seen->endpoint == ENDPOINT_HERE;
    merged->at_rank_0 |= seen->endpoint == ENDPOINT_HERE && is_first_node;
    merged->unnamed += seen->endpoint == ENDPOINT_UNNAMED;
    merged->deaf |= seen->endpoint == ENDPOINT_DEAF;
}

static enum endpoint_state endpoint_of(const struct merged *merged, long blocked_port)
{
    if (merged->launcher.place_varies)
        return ENDPOINT_POSSIBLE;
    if (merged->at_rank_0 && blocked_port && merged->launcher.endpoint.number == blocked_port)
        return ENDPOINT_BLOCKED;
    if (merged->unnamed == merged->copies)
        return ENDPOINT_UNNAMED;
    return merged->deaf && !merged->here && !merged->unnamed ? ENDPOINT_DEAF : ENDPOINT_POSSIBLE;
}

void launchers_judge(const struct core *core, struct findings *out)
{
    size_t count = (size_t)core->step.node_count;
    struct merged merged = {.of_one_kind = true};
    struct launcher_node *nodes = must_calloc(count, sizeof(*nodes));
    for (size_t n = 0; n < count; n++) {
        const struct node_status *status = &core->nodes[n].status;
        nodes[n] =
            (struct launcher_node){status->name, status->running, status->gpus, status->cpus};
        for (size_t i = 0; core->nodes[n].state == NODE_HEARD && i < status->launcher_count; i++)
            merge(&merged, &status->launchers[i], n == 0);
    }
    if (merged.copies == core->step.task_count && merged.of_one_kind && merged.copies > 0 &&
        merged.launcher.family != FAMILY_OTHER) {
        /* As with --rdzv_endpoint=$(hostname). */
        merged.launcher.meets_alone |= merged.launcher.place_varies && merged.here == merged.copies;
        struct launcher_step step = {core->step.launch,
                                     nodes,
                                     count,
                                     merged.copies,
                                     .observed = true,
                                     .endpoint = endpoint_of(&merged, core->step.blocked_port)};
        launcher_rules_apply(&step, &merged.launcher, out);
    }
    free(nodes);
}
