/* watcher.c - leave a watcher behind on this node. */
#include "agent/node/watcher.h"
#include "agent/watch/spawn.h"
#include "common/base/process.h"
#include "common/launch/watcher_inbox.h"
#include "common/net/ports.h"

#include <stdlib.h>

void watcher_listen(struct leader *leader)
{
    const struct task *task = leader->task;
    const struct request_layout *layout = &task->request.layout;
    leader->watch_listener = -1;
    if (task_is_watched(task) && task->request.origin.batch)
        leader->watch_listener = watcher_inbox_open(task->request.slurm.job, "batch");
    if (task_is_watched(task) && layout->node_count > 1 &&
        (layout->rank == 0 || layout->node < WATCH_CONTACTS))
        leader->watch_listener =
            ports_listen_for_watcher(task->request.options.ports, &task->key, &leader->watch_port);
    if (leader->watch_listener < 0)
        leader->watch_port = 0;
}

static struct watch_orders make_orders(const struct leader *leader)
{
    const struct task *task = leader->task;
    struct watch_orders orders = {.task_count = (size_t)task->local_count};
    wire_copy(&watch_plan_type, &leader->watch, &orders.plan);
    orders.tasks = must_calloc(orders.task_count, sizeof(*orders.tasks));
    for (long id = 0; id < task->local_count; id++)
        orders.tasks[id] =
            (struct watched_task){task->local_ranks[id], leader->tasks[id].hello.pid};
    for (size_t i = 0; i < leader->inventory.slot_count; i++) {
        const char *pci = leader->inventory.slots[i].pci;
        if (pci && *pci && !strlist_has(&orders.gpus, pci))
            strlist_add(&orders.gpus, pci);
    }
    /* Rank 0 gives no address of its own: each node keeps to the one that has worked. */
    for (size_t i = 0; i < orders.plan.contact_count; i++)
        if (!*orders.plan.contacts[i].address)
            orders.plan.contacts[i].address = must_strdup(leader->head_address);
    return orders;
}

void watcher_start(const struct leader *leader)
{
    const struct task *task = leader->task;
    if (!leader->watch.wanted || !task_is_watched(task) || leader->present < task->local_count)
        return;
    if (task->request.origin.batch && leader->watch_listener < 0)
        return;
    struct watch_orders orders = make_orders(leader);
    char *program = process_installed(NULL, "ddp-watch");
    watcher_spawn(program, &task->request, &orders, HELPER_FIRST_SHARED_FD + SHARED_WATCH,
                  leader->watch_listener);
    free(program);
    wire_clear(&watch_orders_type, &orders);
}
