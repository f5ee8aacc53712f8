/* node_table.c - what the coordinator knows of the step's nodes. */
#include "agent/coordinator/node_table.h"

#include <stdlib.h>
#include <string.h>

void node_table_init(struct node_table *node_table, const struct task *task,
                     struct findings *findings)
{
    size_t ranks = (size_t)task->request.layout.world_size;
    *node_table =
        (struct node_table){task, findings, .count = (size_t)task->request.layout.node_count};
    node_table->nodes = must_calloc(node_table->count, sizeof(*node_table->nodes));
    for (size_t n = 0; n < node_table->count; n++)
        node_table->nodes[n].name = task_node_name(task, (long)n);
    node_table->node_of_rank = memset(must_calloc(ranks, sizeof(int)), -1, ranks * sizeof(int));
}

void node_table_clear(struct node_table *node_table)
{
    for (size_t n = 0; n < node_table->count; n++) {
        message_clear(&(struct message){MESSAGE_HELLO, .hello = node_table->nodes[n].hello});
        wire_clear(&presence_type, &node_table->nodes[n].presence);
        wire_clear(&inventory_type, &node_table->nodes[n].inventory);
    }
    free(node_table->nodes);
    free(node_table->node_of_rank);
}

static bool claim_place(struct node_table *node_table, const struct hello *hello)
{
    if (hello->node < 0 || (size_t)hello->node >= node_table->count ||
        node_table->nodes[hello->node].joined)
        return false;
    for (size_t i = 0; i < hello->rank_count; i++) {
        long rank = hello->ranks[i];
        if (rank < 0 || rank >= node_table->task->request.layout.world_size ||
            node_table->node_of_rank[rank] >= 0)
            return false;
        node_table->node_of_rank[rank] = hello->node;
    }
    return hello->rank_count > 0;
}

/* Only a holder of the key gets here, so a misfit is a mistake in the launch. */
static void refuse_misfit(struct node_table *node_table, const char *name)
{
    if (!node_table->broken)
        strlist_add(
            &findings_raise(node_table->findings, FINDING_LAYOUT_MISMATCH,
                            "%s claims a node number or ranks that are taken, or outside the step",
                            name)
                 ->nodes,
            name);
    node_table->broken = node_table->must_kill = true;
}

static void compare_version(struct node_table *node_table, const struct hello *hello)
{
    if (node_table->mixed || strcmp(hello->version, PACKAGE_VERSION) == 0)
        return;
    struct finding *finding = findings_raise(
        node_table->findings, FINDING_VERSION_MISMATCH,
        "%s has spank-ddp %.20s, and rank 0's node " PACKAGE_VERSION ", so nothing can be checked",
        hello->name, hello->version);
    strlist_add(&finding->nodes, hello->name);
    /* An upgrade that is under way must not stop a step that never asked for us. */
    if (node_table->task->request.origin.by_default)
        finding->severity = SEVERITY_WARNING;
    node_table->mixed = true;
}

int node_table_admit(struct node_table *node_table, struct message *message)
{
    const struct hello *hello = &message->hello;
    compare_version(node_table, hello);
    if (!claim_place(node_table, hello)) {
        refuse_misfit(node_table, hello->name);
        return -1;
    }
    struct node_table_node *node = &node_table->nodes[hello->node];
    node->joined = true;
    node->hello = *hello;
    message->kind = MESSAGE_NONE;
    /* A heterogeneous step's names may be out of order; the missing keep those that are left. */
    for (size_t n = 0; node_table->task->request.layout.heterogeneous && n < node_table->count; n++)
        if (!node_table->nodes[n].joined && strcmp(node_table->nodes[n].name, hello->name) == 0)
            node_table->nodes[n].name = node->name;
    node->name = hello->name;
    return hello->node;
}

void node_table_record(struct node_table *node_table, size_t n, struct message *message)
{
    struct node_table_node *node = &node_table->nodes[n];
    if (message->kind == MESSAGE_PRESENCE && !node_table_is_complete(node)) {
        wire_clear(&presence_type, &node->presence);
        node->presence = message->presence;
        node->counted = true;
        node_table->complete += node_table_is_complete(node);
    } else if (message->kind == MESSAGE_INVENTORY && !node->inventoried) {
        node->inventory = message->inventory;
        node->inventoried = true;
    } else if (message->kind == MESSAGE_LOST_TASK && !node->lost) {
        node->loss = message->lost_task;
        node->lost = true;
        node_table->losses++;
    } else {
        return;
    }
    message->kind = MESSAGE_NONE;
}

bool node_table_is_complete(const struct node_table_node *node)
{
    return node->counted && node->presence.missing_count == 0;
}
