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

void watch_plan_complete(struct watch_plan *plan, const struct roster *roster,
                         const struct layout *layout)
{
    const struct request *request = &roster->task->request;
    plan->wanted = task_is_watched(roster->task) && !roster->mixed;
    if (request->origin.batch)
        plan->wanted &= plan->guess.count > 0;
    if (!*request->rendezvous.alarm_token) /* which only srun's supervisor has */
        plan->supervisor_port = (int)request->rendezvous.supervisor_port;
    plan->step.node_count = request->layout.node_count;
    plan->step.task_count = request->layout.world_size;
    plan->step.ranks =
        (layout->shape.groups & VARS_RANKS) && !command_is_launcher(&layout->launch.command);
}
