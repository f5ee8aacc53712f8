/* task.c - what the agent knows about its task. */
#include "agent/task/task.h"
#include "common/base/clock.h"
#include "common/base/hostlist.h"
#include "common/launch/env_command.h"
#include "gpu/protocol.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_COMPONENTS 128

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
    strlist_split(&ranks, request->layout.local_ranks, ",");
    task->local_count = (long)ranks.count;
    task->local_ranks = must_calloc(ranks.count, sizeof(long));
    bool valid =
        request->layout.local_id < task->local_count && ranks.count <= REQUEST_MAX_LOCAL_TASKS;
    for (size_t i = 0; valid && i < ranks.count; i++)
        valid =
            text_to_long(ranks.items[i], 0, request->layout.world_size - 1, &task->local_ranks[i]);
    strlist_clear(&ranks);
    return valid && task->local_ranks[request->layout.local_id] == request->layout.rank &&
           (request->layout.rank != 0 || request->layout.local_id == 0);
}

/* Slurm numbers the nodes of a heterogeneous job component by component. */
static void order_by_component(struct task *task)
{
    struct strlist components = {0}, ordered = {0};
    long count = 0;
    text_to_long(task_env(task, "SLURM_HET_SIZE"), 1, MAX_COMPONENTS, &count);
    for (long i = 0; i < count; i++) {
        char *name = must_format("SLURM_JOB_NODELIST_HET_GROUP_%ld", i);
        char *older = must_format("SLURM_JOB_NODELIST_PACK_GROUP_%ld", i);
        const char *list = task_env(task, name) ? task_env(task, name) : task_env(task, older);
        hostlist_expand(list ? list : "", &components);
        free(name);
        free(older);
    }
    hostlist_expand(task->request.layout.node_list, &components);
    for (size_t i = 0; i < components.count; i++)
        if (strlist_has(&task->node_names, components.items[i]) &&
            !strlist_has(&ordered, components.items[i]))
            strlist_add(&ordered, components.items[i]);
    strlist_clear(&components);
    strlist_clear(&task->node_names);
    task->node_names = ordered;
}

static void name_nodes(struct task *task)
{
    const struct request *request = &task->request;
    struct strlist *names = &task->node_names;
    hostlist_expand(request->layout.node_list, names);
    if (request->layout.heterogeneous)
        order_by_component(task);
    /* A node may be in two components, and the list is then short. */
    while (names->count < (size_t)request->layout.node_count)
        strlist_addf(names, "node-%zu", names->count);
    for (size_t i = 0; request->layout.heterogeneous && i < names->count; i++) {
        char *name = names->items[i];
        if (strcmp(name, request->layout.node_name) == 0) {
            names->items[i] = names->items[request->layout.node];
            names->items[request->layout.node] = name;
        }
    }
}

/* A container's clean environment lacks them, and the agent has the host's. */
static void restore_slurm_variables(struct strlist *env)
{
    for (char **entry = environ; *entry; entry++) {
        char *name = must_format("%.*s", (int)strcspn(*entry, "="), *entry);
        if ((text_after(name, "SLURM") || text_after(name, "DDP_")) && !env_get(env->items, name))
            strlist_add(env, *entry);
        free(name);
    }
}

/* These tell the agent where the task is, or are what it decides for the task. */
static bool describes_task(const char *name)
{
    return text_after(name, "SLURM") || text_after(name, "PMIX_") || text_after(name, "MASTER_") ||
           strstr(name, "_VISIBLE_DEVICES");
}

/* After `srun env NAME=VALUE program`, the check must have what the program will have. */
static void follow_env_command(struct request *request)
{
    struct strlist changes = {0};
    env_command_read(request->argv.items, &changes);
    for (size_t i = 0; i < changes.count; i++) {
        char *value = changes.items[i], *name = strsep(&value, "=");
        if (!describes_task(name))
            env_set(&request->env, name, value);
    }
    strlist_clear(&changes);
}

/* The probe looks for the program's NCCL, and must know which Python runs, if any. */
static void name_python(struct task *task)
{
    const struct command *command = &task->launch.command;
    char *const *word = task->request.argv.items;
    while (word && *word && word != command->argv && !text_after(basename(*word), "python"))
        word++;
    const char *slash = word && *word ? strrchr(*word, '/') : NULL;
    char *folder = slash ? must_format("%.*s", (int)(slash - *word), *word) : NULL;
    bool is_python = command->python || command_is_launcher(command);
    if (task->launch.compiled)
        env_set(&task->request.env, PROBE_PYTHON_VARIABLE, "");
    else
        env_set(&task->request.env, PROBE_PYTHON_VARIABLE, is_python ? folder : NULL);
    free(folder);
}

bool task_init(struct task *task)
{
    const struct request *request = &task->request;
    task->started = clock_awake();
    task->key = key_from_secret(request->rendezvous.secret);
    task->timeouts = options_timeouts(&request->options);
    remove_inherited(task);
    if (*request->origin.container)
        restore_slurm_variables(&task->request.env);
    /* Under --gpu-bind=none Slurm 22.05 gives a task no list, and it may use the whole grant. */
    if (*request->grant.step_gpus && !env_get(request->env.items, "CUDA_VISIBLE_DEVICES"))
        env_set(&task->request.env, "CUDA_VISIBLE_DEVICES", request->grant.step_gpus);
    follow_env_command(&task->request);
    task->launch = request_launch_mode_input(request);
    name_python(task);
    task->checks = launch_mode_decide(&task->launch).check;

    /* A step that was not refused for its lack of PMIx has only the direct route. */
    if (!request->rendezvous.use_pmix)
        task->request.options.bootstrap = BOOTSTRAP_DIRECT;
    if (request->layout.local_id == 0)
        name_nodes(task);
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
    if (node == task->request.layout.node || (size_t)node >= task->node_names.count)
        return task->request.layout.node_name;
    return task->node_names.items[node];
}

bool task_coordinator_is_first(const struct task *task)
{
    const char *distribution = task_env(task, "SLURM_DISTRIBUTION");
    return !task->request.layout.heterogeneous &&
           !(distribution && strstr(distribution, "arbitrary"));
}

bool task_has_beacon(const struct task *task)
{
    const struct request *request = &task->request;
    return *request->options.text[OPTION_INTERFACE] && request->layout.node_count > 1 &&
           !*request->rendezvous.coordinator_host && request->options.bootstrap != BOOTSTRAP_PMIX;
}

bool task_checks_gpus(const struct task *task)
{
    return task->checks && options_check_gpus(&task->request.options);
}

bool task_is_watched(const struct task *task)
{
    const struct request *request = &task->request;
    return request->origin.watched &&
           (task->checks || request->options.restarts > 0 || request->options.hang > 0);
}

bool task_orders_gpus(const struct task *task)
{
    const struct request *request = &task->request;
    return isdigit((unsigned char)*request->grant.step_gpus) && !request->origin.batch &&
           request->options.bind != BIND_NONE && !task_env(task, "CUDA_DEVICE_ORDER");
}
