/* other_gpus.c - a node's GPUs that are not NVIDIA's, from Slurm's lists and the topology.
 *
 * Slurm's numbers are taken to follow the PCI addresses, as they do when it detects the GPUs. */
#include "agent/node/other_gpus.h"

#include <string.h>

static enum vendor_id first_listed(const struct task *task)
{
    enum vendor_id vendor = VENDOR_NVIDIA + 1;
    while (vendor < VENDOR_COUNT && !task_env(task, vendors[vendor].variable))
        vendor++;
    return vendor;
}

bool other_gpus_are_listed(const struct task *task)
{
    return *task->request.grant.gpu_ids && first_listed(task) < VENDOR_COUNT;
}

/* Under a cgroup the entries count from 0, but they are still in the order of the grant. */
static const char *address_of(const char *entry, const struct strlist *step_list,
                              const struct strlist *ids, const struct strlist *fitted)
{
    long at = strlist_find(step_list, entry), number;
    const char *id = entry;
    if (ids->count > 0)
        id = at >= 0 && step_list->count == ids->count ? ids->items[at] : "";
    if (fitted->count == 0 || !text_to_long(id, 0, (long)fitted->count - 1, &number))
        return "";
    return fitted->items[number];
}

static const char *list_of(const struct local_tasks *tasks, long id, enum vendor_id vendor)
{
    const char *list = task_env(tasks->items[id].task, vendors[vendor].variable);
    return list ? list : "";
}

static void list_entries(const struct local_tasks *tasks, size_t fitted, const char *step_list,
                         struct other_gpus *gpus, struct place_rank_input *ranks)
{
    const struct task *task = tasks->items[0].task;
    for (long id = 0; id < task->local_count; id++)
        gpus->own_lists |= strcmp(list_of(tasks, id, gpus->vendor), step_list) != 0;
    for (long id = 0; id < (gpus->own_lists ? task->local_count : 1); id++) {
        ranks[id].first_gpu = (int)gpus->entries.count;
        strlist_split(&gpus->entries, list_of(tasks, id, gpus->vendor), ",");
        ranks[id].gpu_count = (int)gpus->entries.count - ranks[id].first_gpu;
    }
    bool takes_all = gpus->entries.count == 0 && task->request.grant.free_gpus;
    for (size_t i = 0; takes_all && i < fitted; i++)
        strlist_addf(&gpus->entries, "%zu", i);
}

struct other_gpus other_gpus_find(const struct local_tasks *tasks, const struct machine *machine,
                                  struct place_rank_input *ranks)
{
    const struct task *task = tasks->items[0].task;
    const struct request *request = &task->request;
    struct other_gpus gpus = {.vendor = first_listed(task)};
    struct strlist fitted = {0}, step_entries = {0}, ids = {0};
    if (gpus.vendor == VENDOR_COUNT)
        gpus.vendor = VENDOR_AMD;
    if (machine)
        machine_list_gpus(machine, gpus.vendor, &fitted);
    const char *step_list =
        *request->grant.other_gpus ? request->grant.other_gpus : list_of(tasks, 0, gpus.vendor);
    list_entries(tasks, fitted.count, step_list, &gpus, ranks);

    /* Tasks in cgroups of their own all call their GPU 0. */
    bool are_confined = gpus.own_lists && task->local_count > 1 &&
                        strcmp(list_of(tasks, 0, gpus.vendor), list_of(tasks, 1, gpus.vendor)) == 0;
    strlist_split(&step_entries, step_list, ",");
    strlist_split(&ids, request->grant.gpu_ids, ",");
    for (size_t i = 0; i < gpus.entries.count; i++) {
        /* ddp-run gives each rank one. */
        if (request->origin.by_ddp_run && i == (size_t)task->local_count)
            break;
        strlist_add(&gpus.pci,
                    are_confined ? ""
                                 : address_of(gpus.entries.items[i], &step_entries, &ids, &fitted));
    }
    strlist_clear(&fitted);
    strlist_clear(&step_entries);
    strlist_clear(&ids);
    return gpus;
}
