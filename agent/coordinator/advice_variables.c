/* advice_variables.c - variables of the job that undo the launch without a word. */
#include "agent/coordinator/advice.h"
#include "common/base/text.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Only a larger one can have been meant, for workers that each task starts. A launcher gives its
 * workers a WORLD_SIZE of its own. */
static void world_size_replaced(const struct advice_input *input, struct findings *out)
{
    long wanted;
    if (input->launch.mode != ENV_AUTO ||
        !(launch_mode_decide(&input->launch).groups & VARS_RANKS) || input->program.launchers > 0 ||
        !text_to_long(advice_variable(input, "WORLD_SIZE"), 1, 1 << 30, &wanted) ||
        wanted <= input->tasks)
        return;
    findings_raise(out, FINDING_WORLD_SIZE_REPLACED,
                   "WORLD_SIZE=%ld is replaced by %ld, the number of the step's tasks", wanted,
                   input->tasks);
}

static bool ends_with(const char *text, const char *ending)
{
    size_t length = text ? strlen(text) : 0;
    return text && length >= strlen(ending) &&
           strcasecmp(text + length - strlen(ending), ending) == 0;
}

/* gRPC goes by the end of the host's name, or by its network, which is taken on trust here. */
static bool bypasses_proxy(const struct advice_input *input, const char *exceptions)
{
    const struct advice_node *coordinator = &input->nodes[0];
    struct strlist hosts = {0};
    bool bypasses = false;
    strlist_split(&hosts, exceptions, ", ");
    for (size_t i = 0; i < hosts.count; i++) {
        const char *host = hosts.items[i];
        bypasses |= ends_with(coordinator->name, host) || text_after(host, coordinator->name) ||
                    ends_with(coordinator->address, host) || strchr(host, '/') ||
                    ends_with(env_get(input->env, "MASTER_ADDR"), host);
    }
    strlist_clear(&hosts);
    return bypasses;
}

/* JAX's processes meet over gRPC, which reads these in this order, and only in lower case. */
static void jax_proxy(const struct advice_input *input, struct findings *out)
{
    static const char *const names[] = {"grpc_proxy", "https_proxy", "http_proxy"};
    const struct program *program = &input->program;
    const char *exceptions = env_get(input->env, "no_grpc_proxy");
    if (!program->jax || program->minds_proxy || input->tasks < 2 ||
        input->launch.mode == ENV_NONE || strlist_has(&program->changed, "no_proxy") ||
        strlist_has(&program->changed, "no_grpc_proxy") ||
        bypasses_proxy(input, exceptions ? exceptions : env_get(input->env, "no_proxy")))
        return;
    struct text set = {0};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (advice_variable(input, names[i]))
            text_printf(&set, "%s%s", set.data ? " " : "", names[i]);
    if (set.data)
        finding_complete_cure(
            findings_raise(out, FINDING_JAX_PROXY,
                           "%.*s is set, so JAX's processes will look for each other through the "
                           "proxy, and may never meet",
                           (int)strcspn(set.data, " "), set.data),
            "%s", set.data);
    free(set.data);
}

static bool is_squeezed(const struct advice_node *node)
{
    long bound = node->setup.bound_cpus;
    bool shared = node->tasks > 1 && node->setup.one_cpu_set && 2 * bound <= node->cpus;
    return bound > 0 && bound < node->cpus && (shared || bound < node->tasks || bound < node->gpus);
}

static void inherited_cpu_bind(const struct advice_input *input, struct findings *out)
{
    const char *binding = env_get(input->env, "SLURM_CPU_BIND");
    if (input->by_ddp_run || !binding ||
        !(strstr(binding, "mask_cpu") || strstr(binding, "map_cpu")))
        return;
    for (const struct advice_node *node = input->nodes; node < input->nodes + input->node_count;
         node++) {
        if (!is_squeezed(node))
            continue;
        findings_raise(out, FINDING_INHERITED_CPU_BIND,
                       "SLURM_CPU_BIND=%.60s confines the %ld task%s on %s to %ld of the step's "
                       "%ld CPUs there",
                       binding, node->tasks, text_plural(node->tasks), node->name,
                       node->setup.bound_cpus, node->cpus);
        return;
    }
}

/* OpenMP then pins the main thread as it loads, and every process started from it inherits that. */
static const char *pinning_variable(const struct advice_input *input)
{
    const char *bind = env_get(input->env, "OMP_PROC_BIND");
    const char *places = advice_variable(input, "OMP_PLACES");
    if ((bind && strcasecmp(bind, "false") == 0) ||
        strlist_has(&input->program.changed, "OMP_PROC_BIND"))
        return NULL;
    if (places)
        return text_after(places, "cores") || text_after(places, "threads") ? "OMP_PLACES" : NULL;
    if (advice_variable(input, "GOMP_CPU_AFFINITY"))
        return "GOMP_CPU_AFFINITY";
    if (bind && *bind)
        return "OMP_PROC_BIND";
    return NULL;
}

static void pinned_workers(const struct advice_input *input, struct findings *out)
{
    const struct program *program = &input->program;
    const char *name = pinning_variable(input);
    /* Training on CPUs alone may want its threads pinned. */
    bool has_workers = program->has_workers || program->launchers > 0 ||
                       (program->torch && input->launch.most_gpus > 0);
    if (!name || !has_workers || input->nodes[0].setup.bound_cpus < 2)
        return;
    bool both = strcmp(name, "OMP_PROC_BIND") != 0 && advice_variable(input, "OMP_PROC_BIND");
    finding_complete_cure(
        findings_raise(out, FINDING_PINNED_WORKERS,
                       "%s=%.60s has GNU OpenMP pin the program's main thread to one core, and the "
                       "workers that it "
                       "starts, such as a data loader's, will all share that core",
                       name, env_get(input->env, name)),
        "%s%s", name, both ? " OMP_PROC_BIND" : "");
}

void advice_on_variables(const struct advice_input *input, struct findings *out)
{
    world_size_replaced(input, out);
    inherited_cpu_bind(input, out);
    size_t from_text = out->count;
    jax_proxy(input, out);
    pinned_workers(input, out);
    findings_demote(out, from_text);
}
