/* other_gpus.c - a task's place among AMD's or Intel's GPUs. */
#include "agent/task/other_gpus.h"

#include <stdlib.h>

const char *other_gpus_variable(const struct task *task)
{
    static const char *const names[] = {"ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"};
    for (size_t i = 0; *task->request.grant.gpu_ids && i < COUNT_OF(names); i++)
        if (task_env(task, names[i]))
            return names[i];
    return NULL;
}

/* Equal shares in order; with more tasks than GPUs, they take turns. */
static void set_share(const struct task *task, const char *name, const struct strlist *list,
                      struct strlist *set)
{
    size_t id = (size_t)task->request.layout.local_id;
    size_t each = list->count / (size_t)task->local_count;
    struct strlist share = {list->items + id * each, each};
    if (each == 0)
        share = (struct strlist){list->items + id % list->count, 1};
    char *joined = strlist_join(&share, ",");
    strlist_addf(set, "%s=%s", name, joined);
    free(joined);
}

bool other_gpus_bind(const struct task *task, struct strlist *set)
{
    const char *name = other_gpus_variable(task);
    if (!name)
        return false;
    struct strlist list = {0}, granted = {0};
    strlist_split(&list, task_env(task, name), ",");
    strlist_split(&granted, task->request.grant.gpu_ids, ",");
    bool single = task->request.options.bind == BIND_SINGLE;
    bool bound_by_slurm = list.count < granted.count;
    if (single && !bound_by_slurm && list.count > 0)
        set_share(task, name, &list, set);
    bool own_list = single || (bound_by_slurm && list.count < (size_t)task->local_count);
    strlist_clear(&list);
    strlist_clear(&granted);
    return own_list;
}
