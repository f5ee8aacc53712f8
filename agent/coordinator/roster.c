/* roster.c - what the head knows of the step's nodes. */
#include "agent/coordinator/roster.h"

#include <stdlib.h>
#include <string.h>

void roster_init(struct roster *roster, const struct task *task, struct findings *findings)
{
    size_t ranks = (size_t)task->request.layout.world_size;
    *roster = (struct roster){task, findings, .count = (size_t)task->request.layout.node_count};
    roster->nodes = must_calloc(roster->count, sizeof(*roster->nodes));
    for (size_t n = 0; n < roster->count; n++)
        roster->nodes[n].name = task_node_name(task, (long)n);
    roster->node_of_rank = memset(must_calloc(ranks, sizeof(int)), -1, ranks * sizeof(int));
}

void roster_clear(struct roster *roster)
{
    for (size_t n = 0; n < roster->count; n++) {
        message_clear(&(struct message){MESSAGE_HELLO, .hello = roster->nodes[n].hello});
        wire_clear(&presence_type, &roster->nodes[n].presence);
        wire_clear(&inventory_type, &roster->nodes[n].inventory);
    }
    free(roster->nodes);
    free(roster->node_of_rank);
}

static bool claim_place(struct roster *roster, const struct hello *hello)
{
    if (hello->node < 0 || (size_t)hello->node >= roster->count ||
        roster->nodes[hello->node].joined)
        return false;
    for (size_t i = 0; i < hello->rank_count; i++) {
        long rank = hello->ranks[i];
        if (rank < 0 || rank >= roster->task->request.layout.world_size ||
            roster->node_of_rank[rank] >= 0)
            return false;
        roster->node_of_rank[rank] = hello->node;
    }
    return hello->rank_count > 0;
}

/* Only a holder of the key gets here, so a misfit is a mistake in the launch. */
static void refuse_misfit(struct roster *roster, const char *name)
{
    if (!roster->broken)
        strlist_add(
            &findings_raise(roster->findings, FINDING_LAYOUT_MISMATCH,
                            "%s claims a node number or ranks that are taken, or outside the step",
                            name)
                 ->nodes,
            name);
    roster->broken = roster->must_kill = true;
}

static void compare_version(struct roster *roster, const struct hello *hello)
{
    if (roster->mixed || strcmp(hello->version, PACKAGE_VERSION) == 0)
        return;
    struct finding *finding = findings_raise(
        roster->findings, FINDING_VERSION_MISMATCH,
        "%s has spank-ddp %.20s, and rank 0's node " PACKAGE_VERSION ", so nothing can be checked",
        hello->name, hello->version);
    strlist_add(&finding->nodes, hello->name);
    /* An upgrade that is under way must not stop a step that never asked for us. */
    if (roster->task->request.origin.by_default)
        finding->severity = SEVERITY_WARNING;
    roster->mixed = true;
}

int roster_admit(struct roster *roster, struct message *message)
{
    const struct hello *hello = &message->hello;
    compare_version(roster, hello);
    if (!claim_place(roster, hello)) {
        refuse_misfit(roster, hello->name);
        return -1;
    }
    struct roster_node *node = &roster->nodes[hello->node];
    node->joined = true;
    node->hello = *hello;
    message->kind = MESSAGE_NONE;
    /* A heterogeneous step's names may be out of order; the missing keep those that are left. */
    for (size_t n = 0; roster->task->request.layout.heterogeneous && n < roster->count; n++)
        if (!roster->nodes[n].joined && strcmp(roster->nodes[n].name, hello->name) == 0)
            roster->nodes[n].name = node->name;
    node->name = hello->name;
    return hello->node;
}

void roster_record(struct roster *roster, size_t n, struct message *message)
{
    struct roster_node *node = &roster->nodes[n];
    if (message->kind == MESSAGE_PRESENCE && !roster_is_complete(node)) {
        wire_clear(&presence_type, &node->presence);
        node->presence = message->presence;
        node->counted = true;
        roster->complete += roster_is_complete(node);
    } else if (message->kind == MESSAGE_INVENTORY && !node->inventoried) {
        node->inventory = message->inventory;
        node->inventoried = true;
    } else if (message->kind == MESSAGE_LOST_MEMBER && !node->lost) {
        node->loss = message->lost_member;
        node->lost = true;
        roster->losses++;
    } else {
        return;
    }
    message->kind = MESSAGE_NONE;
}

bool roster_is_complete(const struct roster_node *node)
{
    return node->counted && node->presence.missing_count == 0;
}
