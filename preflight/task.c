/* task.c - what the helper knows about its task. */
#include "preflight/task.h"
#include "common/clock.h"
#include "preflight/hostlist.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* A variable is an outer step's if it still has the value that the plugin gave it there. */
static void remove_inherited(struct task *task)
{
    struct strlist *env = &task->request.env, exported = {0};
    strlist_split(&exported, env_get(env->items, EXPORTED_VARIABLE), " ");
    for (size_t i = 0; i < exported.count; i++) {
        char *entry = exported.items[i];
        if (!strlist_has(env, entry) || !strchr(entry, '='))
            continue;
        *strchr(entry, '=') = '\0';
        env_set(env, entry, NULL);
        if (*entry && entry[strspn(entry, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_")] == '\0')
            strlist_add(&task->inherited, entry);
    }
    strlist_clear(&exported);
}

static bool read_local_ranks(struct task *task)
{
    const struct request *request = &task->request;
    struct strlist ranks = {0};
    strlist_split(&ranks, request->local_ranks, ",");
    task->local_count = (long)ranks.count;
    task->local_ranks = must_calloc(ranks.count, sizeof(long));
    bool valid = request->local_id < task->local_count && ranks.count <= REQUEST_MAX_LOCAL_TASKS;
    for (size_t i = 0; valid && i < ranks.count; i++)
        valid = text_to_long(ranks.items[i], 0, request->world_size - 1, &task->local_ranks[i]);
    strlist_clear(&ranks);
    return valid && task->local_ranks[request->local_id] == request->rank &&
           (request->rank != 0 || request->local_id == 0);
}

bool task_init(struct task *task)
{
    const struct request *request = &task->request;
    task->started = clock_awake();
    task->key = key_from_secret(request->secret);
    task->timeouts = options_timeouts(&request->options);
    remove_inherited(task);
    task->launch = request_shape_input(request);
    task->checks = shape_decide(&task->launch).check;

    /* Only leaders name other nodes. A node may be in two components of a heterogeneous step, and
     * the list is then short. */
    if (request->local_id == 0)
        hostlist_expand(request->node_list, &task->node_names);
    while (request->local_id == 0 && task->node_names.count < (size_t)request->node_count)
        strlist_addf(&task->node_names, "node-%zu", task->node_names.count);
    return read_local_ranks(task);
}

void task_clear(struct task *task)
{
    request_clear(&task->request);
    strlist_clear(&task->inherited);
    strlist_clear(&task->node_names);
    free(task->local_ranks);
    task->local_ranks = NULL;
}

const char *task_env(const struct task *task, const char *name)
{
    const char *value = env_get(task->request.env.items, name);
    return value && *value ? value : NULL;
}

const char *task_node_name(const struct task *task, long node)
{
    if (node == task->request.node || (size_t)node >= task->node_names.count)
        return task->request.node_name;
    return task->node_names.items[node];
}

bool task_checks_gpus(const struct task *task)
{
    return task->checks && options_check_gpus(&task->request.options);
}

bool task_orders_gpus(const struct task *task)
{
    const struct request *request = &task->request;
    return isdigit((unsigned char)*request->step_gpus) && !request->batch &&
           request->options.bind != BIND_NONE && !task_env(task, "CUDA_DEVICE_ORDER");
}
