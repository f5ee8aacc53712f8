/* start.c - start a step of a job that has spares, on the nodes that work.
 *
 * srun takes the first nodes that --exclude leaves, whether or not other steps run there. So for a
 * step on a part of the job, the nodes are chosen here. */
#include "common/base/hostlist.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/findings/output.h"
#include "common/findings/print.h"
#include "common/launch/recovery.h"
#include "supervisor/relaunch/addresses.h"
#include "supervisor/relaunch/child.h"
#include "supervisor/relaunch/command_line.h"
#include "supervisor/relaunch/nodes.h"
#include "supervisor/relaunch/spares.h"
#include "supervisor/relaunch/start.h"
#include "supervisor/relaunch/store.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool has_node_file(const struct srun *srun)
{
    const struct srun_args *args = &srun->args;
    return args->nodefile || (args->nodelist && strchr(args->nodelist, '/')) ||
           (args->exclude && strchr(args->exclude, '/')) ||
           env_get(srun->env.items, "SLURM_HOSTFILE");
}

static bool lists(const char *list, const char *node)
{
    struct strlist nodes = {0};
    bool found = list && hostlist_expand(list, &nodes) && strlist_has(&nodes, node);
    strlist_clear(&nodes);
    return found;
}

const char *start_needs_node(const struct srun *srun, const char *node)
{
    if (has_node_file(srun))
        return "the step takes its nodes from a file; use --nodes and --relative in its place";
    if (lists(srun->args.nodelist, node))
        return "the step asks for it with --nodelist; use --nodes and --relative in its place";
    return NULL;
}

/* The job as the tasks see it has the working nodes, and any other that the step was made to use.
 */
static void show_nodes(struct srun *srun, const struct pool *pool)
{
    struct strlist nodes = {0}, displaced = {0};
    for (size_t i = 0; i < pool->out.count; i++)
        if (strlist_has(&srun->nodes, pool->out.items[i]))
            strlist_add(&displaced, pool_replacement(pool, pool->out.items[i]));
    nodes_without(&pool->working, &displaced, &nodes);
    strlist_add_all(&nodes, &srun->nodes);
    char *list = hostlist_compress(&nodes);
    env_set(&srun->env, "SLURM_JOB_NODELIST", list);
    env_set(&srun->env, "SLURM_NODELIST", list);
    free(list);
    strlist_clear(&nodes);
    strlist_clear(&displaced);
}

/* Only --overlap lets a step have what a stale one holds. Slurm then no longer keeps the steps'
 * GPUs apart, so each takes `count` whole nodes. As a variable it does not clash with --exclusive.
 */
static void overlap_stale_step(struct srun *srun, const struct job *job, size_t count)
{
    bool has_gpus = job->has_gpus && !(srun->args.gres && strcmp(srun->args.gres, "none") == 0);
    if (has_gpus && !srun->args.overlap && !env_get(srun->env.items, "SLURM_OVERLAP"))
        store_reserve_nodes(srun, &job->pool.all, &srun->nodes, count);
    env_set(&srun->env, "SLURM_OVERLAP", "1");
}

static _Noreturn void start(struct srun *srun, const struct job *job)
{
    if (srun->nodes.count) {
        srun_confine(srun, &srun->nodes, &job->pool.all);
        show_nodes(srun, &job->pool);
        addresses_move(srun, &job->pool);
    }
    if (child_pending_signal())
        output_exit(srun->status ? srun->status : 128 + child_pending_signal());
    srun_exec(srun);
}

void start_again(struct srun *srun, const struct job *job)
{
    for (size_t i = 0; i < srun->nodes.count; i++) {
        const char *node = srun->nodes.items[i], *spare = pool_replacement(&job->pool, node);
        if (spare != node && !start_needs_node(srun, node)) {
            free(srun->nodes.items[i]);
            srun->nodes.items[i] = must_strdup(spare);
        }
    }
    if (job_has_stale_step(srun, job))
        overlap_stale_step(srun, job, srun->nodes.count);
    start(srun, job);
}

static void replace_given_up(struct srun *srun, struct job *job)
{
    struct strlist lost = {0};
    nodes_without(&job->pool.working, &job->nodes, &lost);
    char *why_not = job->runs && lost.count
                        ? spares_take(srun, job, &lost, POOL_DEAD, "Slurm has found it dead")
                        : NULL;
    if (why_not) {
        char *list = hostlist_compress(&lost);
        print_line("warning: %s is dead, and no spare can take its place: %s", list, why_not);
        free(list);
    }
    free(why_not);
    strlist_clear(&lost);
}

int start_refused(struct srun *srun)
{
    static struct job job;
    struct strlist lost = {0};
    job_load(&job, srun);
    nodes_without(&srun->nodes, &job.nodes, &lost);
    bool cured = job.runs && (lost.count || job.waited);
    if (cured)
        replace_given_up(srun, &job);
    for (size_t i = 0; cured && i < lost.count; i++)
        cured = pool_replacement(&job.pool, lost.items[i]) != lost.items[i] &&
                !start_needs_node(srun, lost.items[i]);
    strlist_clear(&lost);
    if (cured)
        start_again(srun, &job);
    return srun->status;
}

/* The working nodes in their places, but with a bad one wherever the step needs that very node. */
static void list_candidates(const struct srun *srun, const struct job *job, struct strlist *nodes)
{
    const struct pool *pool = &job->pool;
    struct strlist places = {0}, unusable = {0};
    strlist_add_all(&places, &pool->working);
    for (size_t i = 0; i < pool->out.count; i++) {
        const char *bad = pool->out.items[i], *need = start_needs_node(srun, bad);
        if (need && strlist_has(&pool->bad, bad))
            print_line("warning: %s was found bad, and cannot be left out: %s", bad, need);
        for (size_t k = 0; need && k < places.count; k++) {
            if (strcmp(places.items[k], pool_replacement(pool, bad)) == 0) {
                free(places.items[k]);
                places.items[k] = must_strdup(bad);
            }
        }
    }
    hostlist_expand(srun->args.exclude ? srun->args.exclude : "", &unusable);
    if (job->runs)
        nodes_without(&places, &job->nodes, &unusable);
    nodes_without(&places, &unusable, nodes);
    strlist_clear(&places);
    strlist_clear(&unusable);
}

static void choose_nodes(struct srun *srun, const struct job *job, const struct strlist *candidates,
                         size_t count)
{
    struct strlist others = {0};
    long first;
    bool is_stale = job_has_stale_step(srun, job);
    if (srun->args.nodelist) {
        hostlist_expand(srun->args.nodelist, &others);
        strlist_add_all(&srun->nodes, &others);
        nodes_without(candidates, &others, &srun->nodes);
        count = srun->nodes.count;
    } else if (text_to_long(srun->args.relative, 0, (long)(candidates->count - count), &first)) {
        strlist_add_all(&srun->nodes, &(struct strlist){candidates->items + first, count});
    } else if (srun->args.relative) {
        print_line("error: --relative=%s leads beyond the job's %zu nodes, which are all but its "
                   "spares",
                   srun->args.relative, candidates->count);
        output_exit(STATUS_REFUSED);
    } else if (is_stale) {
        strlist_add_all(&srun->nodes, candidates);
    } else {
        if (count < candidates->count) {
            strlist_addf(&srun->env, RELAUNCH_TURN "=%d", store_take_turn(srun));
            job_busy_nodes(srun, &others);
        }
        pool_choose(candidates, &others, count, (size_t)getpid(), &srun->nodes);
    }
    if (is_stale)
        overlap_stale_step(srun, job, count);
    strlist_clear(&others);
}

void start_first(struct srun *srun)
{
    static struct job job;
    struct strlist candidates = {0};
    job_load(&job, srun);
    replace_given_up(srun, &job);
    if (!job.pool.all.count || has_node_file(srun))
        start_again(srun, &job);
    list_candidates(srun, &job, &candidates);
    long usable = (long)candidates.count;
    long count = command_line_node_count(&srun->words, srun->env.items, usable);
    if (count > usable && !srun->args.nodelist) {
        print_line("error: the step asks for %ld nodes, and the job has %ld to run it on", count,
                   usable);
        print_line("  spares, dead nodes and those of --exclude do not count; ask for fewer with "
                   "--nodes");
        output_exit(job.nodes.count < job.pool.all.count ? STATUS_FAULT : STATUS_REFUSED);
    }
    choose_nodes(srun, &job, &candidates, (size_t)count);
    strlist_clear(&candidates);
    start(srun, &job);
}
