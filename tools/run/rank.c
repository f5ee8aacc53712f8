/* rank.c - describe one rank to the agent, and make its environment from the reply.
 *
 * In a step that the plugin has checked, the agent sees a world of this node alone and only places
 * the ranks. Their numbers come from the step, and so do the master and the interfaces. */
#include "common/findings/print.h"
#include "common/launch/launch.h"
#include "tools/run/rank.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *const placement_variables[] = {
    "LOCAL_RANK",    "LOCAL_WORLD_SIZE", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "DDP_GPU_PCI",
    "DDP_NUMA_NODE", "DDP_NIC",          "ROCR_VISIBLE_DEVICES", "OMP_NUM_THREADS",
};

int rank_exec_status(int error)
{
    return error == ENOENT || error == ENOTDIR ? 127 : 126;
}

/* The agent would deal out all GPUs, several to a rank, so it is shown only one for each. */
static void show_one_gpu_per_rank(const struct run *run, struct strlist *env)
{
    const char *visible = env_get(env->items, "CUDA_VISIBLE_DEVICES");
    struct strlist entries = {0}, kept = {0};
    strlist_split(&entries, visible, ",");
    for (size_t i = 0; i < (size_t)run->world.local_count; i++) {
        if (!visible)
            strlist_addf(&kept, "%zu", i);
        else if (i < entries.count)
            strlist_add(&kept, entries.items[i]);
    }
    char *list = strlist_join(&kept, ",");
    env_set(env, "CUDA_VISIBLE_DEVICES", list);
    free(list);
    strlist_clear(&entries);
    strlist_clear(&kept);
}

static void describe_environment(const struct run *run, struct request *request)
{
    /* submitit does not start these ranks. */
    for (char **entry = environ; *entry; entry++)
        if (!text_after(*entry, "SUBMITIT_EXECUTOR="))
            strlist_add(&request->env, *entry);
    struct command command = command_classify(request->argv.items);
    enum env_mode mode = request->options.env;
    if (mode == ENV_RANKS ||
        ((mode == ENV_AUTO || mode == ENV_NONE) && !command_is_launcher(&command)))
        show_one_gpu_per_rank(run, &request->env);
}

static void describe_layout(const struct world *world, long local_id, struct request *request)
{
    struct text ranks = {0};
    for (long i = 0; i < world->local_count; i++)
        text_printf(&ranks, "%s%ld", i ? "," : "", world->first_rank + i);
    request->layout.local_ranks = text_take(&ranks);
    request->layout.pid = getpid();
    request->layout.local_id = local_id;
    request->layout.rank = world->first_rank + local_id;
    request->layout.world_size = world->size;
    request->layout.node = world->node;
    request->layout.node_count = world->node_count;
    request->layout.node_name = world->node_name;
    request->layout.node_list = world->node_list;
    request->rendezvous.secret = world->secret;
    request->rendezvous.coordinator_host = world->coordinator_host;
    request->rendezvous.coordinator_port = world->coordinator_port;
}

static void ask_only_for_placement(const struct run *run, struct request *request)
{
    char error[OPTION_ERROR_SIZE];
    const char *bind = run->arguments.options.text[OPTION_BIND];
    bool ranks = request->options.env != ENV_NONE;
    options_init(&request->options);
    options_set(&request->options, OPTION_CHECK, "off", "", error);
    options_set(&request->options, OPTION_ENV, ranks ? "ranks" : "none", "", error);
    if (*bind)
        options_set(&request->options, OPTION_BIND, bind, "", error);
    options_set(&request->options, OPTION_IGNORE, run->arguments.options.text[OPTION_IGNORE], "",
                error);
    request->origin.quiet = true;
    request->grant.node_cpus = 0; /* the plugin has warned if they are too few */
    env_set(&request->env, "MASTER_ADDR", NULL);
    env_set(&request->env, "MASTER_PORT", NULL);
}

static void describe(const struct run *run, long local_id, struct request *request)
{
    const struct slurm *slurm = &run->slurm;
    struct world world = run->world;
    if (slurm->place == SLURM_CHECKED) {
        world.size = world.local_count;
        world.first_rank = world.node = 0;
        world.node_count = 1;
    }
    request->options = run->arguments.options;
    request->argv = run->arguments.program;
    describe_layout(&world, local_id, request);
    describe_environment(run, request);
    request->origin.by_ddp_run = true;
    /* A step that the plugin has checked has an agent that watches already. */
    request->origin.watched =
        options_watch(&request->options, true) && slurm->place != SLURM_CHECKED;
    request->slurm.kill_on_bad_exit = true;
    request->grant.free_gpus = run->free_gpus;
    request->slurm.job = slurm->job;
    request->slurm.step = slurm->place != SLURM_OUTSIDE && !*slurm->step ? "batch" : slurm->step;
    request->grant.node_cpus = slurm->cpus;
    if (slurm->place == SLURM_CHECKED)
        ask_only_for_placement(run, request);
    if (slurm->gpu_ids) {
        request->grant.gpu_ids = slurm->gpu_ids;
        request->grant.step_gpus = env_get(request->env.items, "CUDA_VISIBLE_DEVICES");
    }
}

static void apply_reply(const struct reply *reply, struct strlist *env)
{
    for (size_t i = 0; i < reply->unset.count; i++)
        env_set(env, reply->unset.items[i], NULL);
    for (size_t i = 0; i < reply->set.count; i++) {
        char *name = reply->set.items[i], *value = strchr(name, '=');
        *value++ = '\0';
        env_set(env, name, value);
    }
}

/* Lists the variable with the plugin's, so that a nested step does not take it for the user's. */
static void export_variable(struct strlist *env, const char *name, const char *value)
{
    const char *exported = env_get(env->items, EXPORTED_VARIABLE);
    char *longer = must_format("%s %s=%s", exported ? exported : "", name, value);
    if (!strstr(name, "_VISIBLE_DEVICES"))
        env_set(env, EXPORTED_VARIABLE, longer);
    env_set(env, name, value);
    free(longer);
}

static void export_number(struct strlist *env, const char *name, long value)
{
    char *text = must_format("%ld", value);
    export_variable(env, name, text);
    free(text);
}

static void apply_placement(const struct run *run, long local_id, const struct reply *reply,
                            struct strlist *env)
{
    const struct world *world = &run->world;
    long rank = world->first_rank + local_id;
    struct text line = {0};
    text_printf(&line, "rank %ld of %ld on %s", rank, world->size, world->node_name);
    for (size_t i = 0; i < reply->unset.count; i++)
        if (strstr(reply->unset.items[i], "DEVICE"))
            env_set(env, reply->unset.items[i], NULL);
    if (run->arguments.options.env != ENV_NONE) {
        export_number(env, "RANK", rank);
        export_number(env, "WORLD_SIZE", world->size);
    }
    for (size_t i = 0; i < COUNT_OF(placement_variables); i++) {
        const char *value = env_get(reply->set.items, placement_variables[i]);
        if (!value)
            continue;
        export_variable(env, placement_variables[i], value);
        text_printf(&line, ", %s=%s", placement_variables[i], value);
    }
    if (reply->cpus)
        text_printf(&line, ", CPUs %s", reply->cpus);
    if (run->arguments.options.explain)
        print_line("explain: %s", line.data);
    free(line.data);
}

int rank_prepare(const struct run *run, long local_id, const struct step_sockets *sockets,
                 struct strlist *env)
{
    static struct request request;
    static struct reply reply;
    describe(run, local_id, &request);
    struct launch launch = {run->agent, &request,
                            .link = link_open(run->agent, &request, sockets, NULL)};
    int status = launch_finish(&launch, &reply);
    if (status != 0)
        return status;

    for (char **entry = environ; *entry; entry++)
        strlist_add(env, *entry);
    if (run->slurm.place == SLURM_CHECKED)
        apply_placement(run, local_id, &reply, env);
    else
        apply_reply(&reply, env);
    slurm_describe_rank(&run->slurm, &run->world, local_id, env);
    /* Python holds back what it prints to a pipe. */
    if (run->arguments.label && !env_get(env->items, "PYTHONUNBUFFERED"))
        env_set(env, "PYTHONUNBUFFERED", "1");
    return 0;
}
