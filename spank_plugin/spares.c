/* spares.c - --ddp-spares: a job's script or shell sees the job without its last nodes. */
#include "common/base/hostlist.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/findings/kinds.h"
#include "common/launch/recovery.h"
#include "spank_plugin/slurm_insides.h"
#include "spank_plugin/spares.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define CURE "\nddp:   "
#define NO_KILL_MARK "SLURM_DDP__MORTAL" /* only sbatch can tell that a job has no --no-kill */

enum { BEYOND_SCRIPTS_FDS = 333 };

/* What a job may ask for as a whole. Slurm spreads such a total as it likes, which can leave a
 * spare with less than the node that it replaces. */
enum { TOTALS = 2 };
static const struct {
    const char *flag, *share_flag, *variable, *share_variable;
} totals[TOTALS] = {
    {"ntasks", "ntasks-per-node", "SLURM_NTASKS", "SLURM_NTASKS_PER_NODE"},
    {"gpus", "gpus-per-node", "SLURM_GPUS", "SLURM_GPUS_PER_NODE"},
};

/* What the job asks for, as far as it is known; 0 or NULL where it does not say. */
struct job_request {
    long nodes, spares;
    const char *totals[TOTALS], *shares[TOTALS];
    bool named_nodes, heterogeneous, gpus_follow_tasks;
};

/* The number in "16" or "a100:16". */
static const char *number_of(const char *amount)
{
    const char *colon = amount ? strrchr(amount, ':') : NULL;
    return colon ? colon + 1 : amount;
}

/* What `count` nodes get of a total, as a new string. The total may count the spares or leave them
 * out. NULL if there is none, or it divides evenly in neither way. */
static char *share_of(const struct job_request *job, size_t which, long count)
{
    const char *total = job->totals[which];
    long number, share = 0, working = job->nodes - job->spares;
    if (!total || job->nodes < 1 || working < 1 || strchr(total, ',') ||
        !text_to_long(number_of(total), 0, INT_MAX, &number))
        return NULL;
    text_to_long(number_of(job->shares[which]), 0, INT_MAX, &share);
    long sharers = number % job->nodes || number == share * working ? working : job->nodes;
    if (number % sharers)
        return NULL;
    return must_format("%.*s%ld", (int)(number_of(total) - total), total, number / sharers * count);
}

/* A new string: why the job cannot have its spares, and the cure. Or NULL. */
static char *objection(const struct job_request *job)
{
    if (job->heterogeneous)
        return must_strdup("a heterogeneous job can have no spares" CURE
                           "leave out --ddp-spares, or submit each component as a job of its own");
    if (job->named_nodes)
        return must_strdup("a job that names its nodes can have no spares" CURE
                           "leave out --nodelist; --constraint and --exclude also choose nodes");
    if (job->nodes < 1 || job->nodes <= job->spares)
        return must_format("--ddp-spares=%ld leaves no node to run on" CURE
                           "count the spares in --nodes, as in --nodes=%ld",
                           job->spares, (job->nodes ? job->nodes : 1) + job->spares);
    if (job->gpus_follow_tasks)
        return must_strdup("with --ntasks-per-gpu alone, a spare may get fewer GPUs than the node "
                           "that it replaces" CURE "add --gpus-per-node");
    for (size_t i = 0; i < TOTALS; i++) {
        char *share = share_of(job, i, 1);
        if (job->totals[i] && !share)
            return must_format(
                "--%s=%.64s does not divide evenly among the %ld nodes that work, "
                "so a spare would not fit every place" CURE "leave it out, and use --%s",
                totals[i].flag, job->totals[i], job->nodes - job->spares, totals[i].share_flag);
        free(share);
    }
    return NULL;
}

/* A site's default is only for the jobs that ask for --ddp, and can have spares. */
static long wanted_spares(const struct settings *settings)
{
    return settings_active(settings) && settings->asked ? settings->options.spares : 0;
}

/* Sets the variable, such as "8(x3),4", to its values for the first `count` nodes. */
static void shorten_counts(char *const *env, const char *name, long count, struct strlist *changes)
{
    struct strlist runs = {0};
    struct text kept = {0};
    strlist_split(&runs, env_get(env, name), ",");
    for (size_t i = 0; i < runs.count && count > 0; i++) {
        char *rest;
        long value = strtol(runs.items[i], &rest, 10);
        long times = text_after(rest, "(x") ? strtol(rest + 2, NULL, 10) : 1;
        text_printf(&kept, "%s%ld", i ? "," : "", value);
        if (times > 1 && count > 1)
            text_printf(&kept, "(x%ld)", times < count ? times : count);
        count -= times;
    }
    if (kept.data)
        env_set(changes, name, kept.data);
    free(kept.data);
    strlist_clear(&runs);
}

/* A script's process becomes the script, so there the descriptor must outlive an exec. */
static int make_store(long job, bool for_script)
{
    char name[32];
    snprintf(name, sizeof(name), JOB_STORE_NAME, job);
    int made = memfd_create(name, MFD_CLOEXEC);
    int fd = fcntl(made, for_script ? F_DUPFD : F_DUPFD_CLOEXEC, BEYOND_SCRIPTS_FDS);
    close(made);
    return fd;
}

static void shorten_lists(char *const *env, struct strlist nodes, size_t working,
                          struct strlist *changes)
{
    char *first = hostlist_compress(&(struct strlist){nodes.items, working});
    char *last = hostlist_compress(&(struct strlist){nodes.items + working, nodes.count - working});
    env_set(changes, "SLURM_JOB_NODELIST", first);
    env_set(changes, "SLURM_NODELIST", first);
    long job = env_number(env, "SLURM_JOB_ID", INT_MAX, 0);
    strlist_addf(changes, JOB_NODES_VARIABLE "=%ld %s %s /proc/%d/fd/%d", job, first, last,
                 (int)getpid(), make_store(job, env != environ));
    free(first);
    free(last);
}

/* Appends NAME=VALUE for each of the job's variables that changes. Returns objection()'s answer. */
static char *hide_spares(char *const *env, long spares, struct strlist *changes)
{
    struct strlist nodes = {0};
    const char *list = env_get(env, "SLURM_JOB_NODELIST");
    hostlist_expand(list ? list : "", &nodes);
    struct job_request job = {(long)nodes.count, spares,
                              .heterogeneous = env_number(env, "SLURM_HET_SIZE", INT_MAX, 0) > 1};
    char *why_not = objection(&job);
    long working = job.nodes - spares;
    if (!why_not) {
        shorten_lists(env, nodes, (size_t)working, changes);
        shorten_counts(env, "SLURM_TASKS_PER_NODE", working, changes);
        shorten_counts(env, "SLURM_JOB_CPUS_PER_NODE", working, changes);
        strlist_addf(changes, "SLURM_JOB_NUM_NODES=%ld", working);
        strlist_addf(changes, "SLURM_NNODES=%ld", working);
    }
    for (size_t i = 0; !why_not && i < TOTALS; i++) {
        job.totals[i] = env_get(env, totals[i].variable);
        job.shares[i] = env_get(env, totals[i].share_variable);
        char *share = share_of(&job, i, working);
        env_set(changes, totals[i].variable, share);
        free(share);
    }
    env_set(changes, "SLURM_NPROCS", env_get(changes->items, "SLURM_NTASKS"));
    strlist_clear(&nodes);
    return why_not;
}

/* With no `spank` it changes this process's own variables. */
static void apply(spank_t spank, char *const *env, const struct settings *settings)
{
    struct strlist changes = {0};
    char *why_not = hide_spares(env, wanted_spares(settings), &changes);
    if (why_not && settings->given[OPTION_SPARES]) {
        dprintf(STDERR_FILENO, "ddp: error: %s\n", why_not);
        _exit(STATUS_REFUSED);
    }
    for (size_t i = 0; i < changes.count; i++) {
        char *value = changes.items[i];
        const char *name = strsep(&value, "=");
        if (spank)
            spank_setenv(spank, name, value, 1);
        else
            setenv(name, value, 1);
    }
    strlist_clear(&changes);
    free(why_not);
}

static void warn_of_dead_nodes(const struct settings *settings)
{
    if (!kinds_include(settings->options.text[OPTION_IGNORE], "spares_without_no_kill"))
        dprintf(STDERR_FILENO, "ddp: warning: a node that dies would still end this job, in spite "
                               "of its spares" CURE "submit it with --no-kill\n");
}

void spares_prepare_script(spank_t spank, const struct settings *settings)
{
    char **env = NULL;
    if (!wanted_spares(settings) || spank_get_item(spank, S_JOB_ENV, &env) != ESPANK_SUCCESS)
        return;
    if (env_number(env, NO_KILL_MARK, INT_MAX, 0))
        warn_of_dead_nodes(settings);
    apply(spank, env, settings);
    spank_unsetenv(spank, NO_KILL_MARK);
}

static struct job_request read_request(long spares, bool heterogeneous)
{
    const char *nodes = insides_flag("nodes");
    struct job_request job = {
        .nodes = nodes ? strtol(nodes, NULL, 10) : 0, /* of a range, the least */
        .spares = spares,
        .named_nodes = insides_flag("nodelist") || insides_flag("nodefile"),
        .heterogeneous = heterogeneous,
        .gpus_follow_tasks = insides_flag("ntasks-per-gpu") && !insides_flag("gpus") &&
                             !insides_flag("gpus-per-node") && !insides_flag("gres"),
    };
    for (size_t i = 0; i < TOTALS; i++) {
        job.totals[i] = insides_flag(totals[i].flag);
        job.shares[i] = insides_flag(totals[i].share_flag);
    }
    return job;
}

/* Asks for the same share of each total on every node, the spares included. Of a range of nodes,
 * only the least fits that share. */
static void spread_evenly(const struct job_request *job)
{
    char nodes[24];
    snprintf(nodes, sizeof(nodes), "%ld", job->nodes);
    for (size_t i = 0; i < TOTALS; i++) {
        char *share = share_of(job, i, 1);
        char *all = share_of(job, i, job->nodes);
        if (share) {
            insides_set_flag(totals[i].share_flag, share);
            insides_set_flag(totals[i].flag, all);
            insides_set_flag("nodes", nodes);
        }
        free(share);
        free(all);
    }
}

static struct settings shell_settings;
static long outer_job;

static void prepare_shell(void)
{
    if (env_number(environ, "SLURM_JOB_ID", INT_MAX, 0) != outer_job && !getenv(JOB_NODES_VARIABLE))
        apply(NULL, environ, &shell_settings);
}

void spares_confirm_request(const struct settings *settings)
{
    static int components;
    static bool asked;
    asked |= wanted_spares(settings) && settings->given[OPTION_SPARES];
    components++;
    if (!asked && (!wanted_spares(settings) || components > 1))
        return;
    bool known = insides_find_flags(), is_salloc = strstr(program_invocation_short_name, "salloc");
    struct job_request job =
        known ? read_request(settings->options.spares, components > 1) : (struct job_request){0};
    char *why_not = known ? objection(&job) : NULL;
    if (why_not && asked)
        settings_refuse(why_not);
    if (why_not) {
        setenv(option_names(OPTION_SPARES)->variable, "0", 1);
        free(why_not);
        return;
    }
    spread_evenly(&job);
    bool lacks_no_kill = known && !insides_flag("no-kill");
    if (lacks_no_kill)
        warn_of_dead_nodes(settings);
    /* A program that submits the job shows its user only the job's log. */
    if (lacks_no_kill && !is_salloc && !isatty(STDERR_FILENO))
        setenv(NO_KILL_MARK, "1", 1);
    shell_settings = *settings;
    outer_job = env_number(environ, "SLURM_JOB_ID", INT_MAX, 0);
    if (is_salloc)
        insides_before_fork(prepare_shell);
}
