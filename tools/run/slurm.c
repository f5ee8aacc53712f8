/* slurm.c - where in Slurm ddp-run finds itself, and what its ranks are told of Slurm.
 *
 * Lightning and JAX believe SLURM_* before RANK and WORLD_SIZE. So in a job those variables must
 * describe the ranks and not the task, and outside one they must not appear. */
#include "common/launch/request.h"
#include "common/slurm/controller.h"
#include "tools/run/run.h"
#include "tools/run/slurm.h"

#include <stdlib.h>
#include <string.h>

#define LAST_ORDINARY_STEP 0xffffffefL /* Slurm's own steps, such as salloc's shell, lie above */

static const char *text_in(char *const *env, const char *name)
{
    const char *value = env_get(env, name);
    return value && *value ? value : NULL;
}

static void describe_gpus(struct slurm *slurm, char *const *env)
{
    const char *visible = text_in(env, "CUDA_VISIBLE_DEVICES");
    const char *ids = text_in(env, *slurm->step ? "SLURM_STEP_GPUS" : "SLURM_JOB_GPUS");
    if (!ids && slurm->place == SLURM_SCRIPT)
        ids = text_in(env, "SLURM_JOB_GPUS");
    if (!ids || !visible || strcmp(visible, "NoDevFiles") == 0 || *visible == '-')
        return;
    struct strlist entries = {0};
    strlist_split(&entries, visible, ",");
    slurm->gpu_ids = ids;
    slurm->gpu_count = (long)entries.count;
    strlist_clear(&entries);
}

/* A nested step inherits the outer one's DDP_STEP, and submitit gets no master from the plugin. */
static bool plugin_has_checked(const struct slurm *slurm, char *const *env)
{
    char *step = must_format("%s.%s", slurm->job, slurm->step);
    const char *checked = text_in(env, "DDP_STEP");
    bool same = checked && strcmp(checked, step) == 0;
    free(step);
    return same && text_in(env, "MASTER_ADDR");
}

struct slurm slurm_describe(char *const *env)
{
    struct slurm slurm = {.job = "", .step = "", .tasks = 1, .nodes = 1};
    const char *job = text_in(env, "SLURM_JOB_ID"), *step = text_in(env, "SLURM_STEP_ID");
    if (!job)
        return slurm;
    slurm.place = SLURM_SCRIPT;
    slurm.job = job;
    slurm.step = step && *step != '-' ? step : ""; /* a batch script's is negative, or absent */
    slurm.node_name = text_in(env, "SLURMD_NODENAME");
    slurm.cpus = env_number(env, "SLURM_CPUS_ON_NODE", REQUEST_MAX_RANKS, 0);
    long id;
    if (text_to_long(step, 0, LAST_ORDINARY_STEP, &id) &&
        (!text_in(env, "SLURM_PTY_PORT") || plugin_has_checked(&slurm, env))) {
        slurm.place = plugin_has_checked(&slurm, env) ? SLURM_CHECKED : SLURM_STEP;
        slurm.task = env_number(env, "SLURM_PROCID", REQUEST_MAX_RANKS, 0);
        slurm.tasks = env_number(env, "SLURM_STEP_NUM_TASKS", REQUEST_MAX_RANKS, 1);
        slurm.nodes = env_number(env, "SLURM_STEP_NUM_NODES", REQUEST_MAX_RANKS, 1);
        slurm.node_rank = env_number(env, "NODE_RANK", REQUEST_MAX_RANKS, 0);
        slurm.gpu_offset = env_number(env, "DDP_GPU_OFFSET", REQUEST_MAX_RANKS, 0);
        slurm.gpu_total = env_number(env, "DDP_GPU_TOTAL", REQUEST_MAX_RANKS, 0);
    }
    describe_gpus(&slurm, env);
    return slurm;
}

bool slurm_lacks_gpu_gres(void)
{
    struct records config = controller_ask(CONTROLLER_SECONDS, "config", NULL);
    struct strlist types = {0};
    strlist_split(&types, config.gres_types, ",");
    bool lacks = !*config.error && !strlist_has(&types, "gpu");
    strlist_clear(&types);
    records_clear(&config);
    return lacks;
}

/* Takes `value`. */
static void put(struct strlist *env, const char *name, char *value)
{
    env_set(env, name, value);
    free(value);
}

static void put_number(struct strlist *env, const char *name, long value)
{
    put(env, name, must_format("%ld", value));
}

static void describe_tasks(const struct world *world, struct strlist *env)
{
    static const char *const counts[] = {"SLURM_NTASKS", "SLURM_NPROCS", "SLURM_STEP_NUM_TASKS"};
    static const char *const layouts[] = {"SLURM_TASKS_PER_NODE", "SLURM_STEP_TASKS_PER_NODE"};
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        put_number(env, counts[i], world->size);
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        put(env, layouts[i],
            !world->even ? NULL
            : world->node_count == 1
                ? must_format("%ld", world->local_count)
                : must_format("%ld(x%ld)", world->local_count, world->node_count));
    put(env, "SLURM_NTASKS_PER_NODE", world->even ? must_format("%ld", world->local_count) : NULL);

    struct text ranks = {0};
    for (long i = 0; i < world->local_count; i++)
        text_printf(&ranks, "%s%ld", i ? "," : "", world->first_rank + i);
    put(env, "SLURM_GTIDS", text_take(&ranks));
}

void slurm_describe_rank(const struct slurm *slurm, const struct world *world, long local_id,
                         struct strlist *env)
{
    put_number(env, "SLURM_LOCALID", local_id);
    if (slurm->place == SLURM_OUTSIDE)
        return;
    put_number(env, "SLURM_PROCID", world->first_rank + local_id);
    put_number(env, "SLURM_NODEID", world->node);
    put_number(env, "SLURM_NNODES", world->node_count);
    put_number(env, "SLURM_STEP_NUM_NODES", world->node_count);
    describe_tasks(world, env);
    if (slurm->place != SLURM_CHECKED)
        env_set(env, "SLURM_STEP_NODELIST", world->node_list);

    /* These speak of the task, and would mislead a ddp-run inside the rank. */
    env_set(env, "DDP_STEP", NULL);
    env_set(env, "DDP_STEP_BIND", NULL);
    env_set(env, "DDP_GPU_OFFSET", NULL);
    env_set(env, "DDP_GPU_TOTAL", NULL);
}
