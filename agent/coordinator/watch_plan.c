/* watch_plan.c - what the step's watchers need from the check. */
#include "agent/coordinator/watch_plan.h"

static bool knows_all_gpus(const struct roster *roster)
{
    for (const struct roster_node *node = roster->nodes; node < roster->nodes + roster->count;
         node++) {
        size_t known = 0;
        for (size_t i = 0; i < node->inventory.slot_count; i++)
            known += *node->inventory.slots[i].pci != '\0';
        if (known < (size_t)node->inventory.gpus)
            return false;
    }
    return true;
}

void watch_plan_defer_guess(struct watch_plan *plan, const struct roster *roster,
                            struct findings *findings)
{
    bool measurable = task_is_watched(roster->task) && knows_all_gpus(roster);
    size_t kept = 0;
    for (size_t i = 0; i < findings->count; i++) {
        struct finding *finding = findings->items[i];
        /* A site that has made it fatal wants the step refused, which only the guess can do. */
        bool idle_gpus = finding_is(finding, FINDING_ONE_TASK_MANY_GPUS) &&
                         finding->severity == SEVERITY_WARNING;
        if ((idle_gpus && measurable) || finding_is(finding, FINDING_FORGOTTEN_SRUN))
            findings_append(&plan->guess, finding);
        else
            findings->items[kept++] = finding;
    }
    findings->count = kept;
}

static void add_contact(struct watch_plan *plan, const struct fleet *fleet, size_t number)
{
    const struct roster_node *node = &fleet->roster.nodes[number];
    const struct connection *connection = fleet->peers[number].connection;
    if (!connection || !node->hello.watch_port || plan->contact_count == WATCH_CONTACTS)
        return;
    char address[NET_TEXT_SIZE]; /* none for this node */
    net_peer_address(connection_fd(connection), address);
    plan->contacts[plan->contact_count++] = (struct contact){
        (int)number, node->hello.watch_port, must_strdup(node->name), must_strdup(address)};
}

void watch_plan_complete(struct watch_plan *plan, const struct fleet *fleet,
                         const struct layout *layout)
{
    const struct roster *roster = &fleet->roster;
    size_t own = (size_t)roster->task->request.layout.node;
    plan->wanted = task_is_watched(roster->task) && !roster->mixed;
    if (roster->task->request.origin.batch)
        plan->wanted &= plan->guess.count > 0;
    plan->ranks =
        (layout->shape.groups & VARS_RANKS) && !command_is_launcher(&layout->launch.command);
    plan->contacts = must_calloc(WATCH_CONTACTS, sizeof(*plan->contacts));
    add_contact(plan, fleet, own);
    for (size_t n = 0; n < roster->count; n++)
        if (n != own)
            add_contact(plan, fleet, n);
}
