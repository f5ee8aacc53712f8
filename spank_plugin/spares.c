/* spares.c - --ddp-spares: a job's script or shell sees the job without its last nodes. */
#include "common/base/hostlist.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/findings/kinds.h"
#include "common/launch/recovery.h"
#include "spank_plugin/relaunch.h"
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
#include <sys/prctl.h>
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
    bool named_nodes, heterogeneous, gpus_follow_tasks, segments;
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
    if (job->segments)
        return must_strdup("with --segment, a spare would shift ranks out of their segments" CURE
                           "leave out --ddp-spares; --ddp-restarts works without it");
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

/* Sets the variable, such as "8(x3),4", to its values for those of `all` nodes that are `seen`. */
static void select_counts(char *const *env, const char *name, const struct strlist *all,
                          const struct strlist *seen, struct strlist *changes)
{
    struct strlist runs = {0};
    struct text kept = {0};
    strlist_split(&runs, env_get(env, name), ",");
    for (size_t i = 0, node = 0; i < runs.count; i++) {
        char *rest;
        long value = strtol(runs.items[i], &rest, 10), count = 0;
        long times = text_after(rest, "(x") ? strtol(rest + 2, NULL, 10) : 1;
        for (; times > 0 && node < all->count; times--)
            count += strlist_has(seen, all->items[node++]);
        if (count > 0)
            text_printf(&kept, "%s%ld", kept.data ? "," : "", value);
        if (count > 1)
            text_printf(&kept, "(x%ld)", count);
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

static void name_spares(char *const *env, struct strlist nodes, size_t working,
                        struct strlist *changes)
{
    char *first = hostlist_compress(&(struct strlist){nodes.items, working});
    char *last = hostlist_compress(&(struct strlist){nodes.items + working, nodes.count - working});
    long job = env_number(env, "SLURM_JOB_ID", INT_MAX, 0);
    strlist_addf(changes, JOB_NODES_VARIABLE "=%ld %s %s /proc/%d/fd/%d", job, first, last,
                 (int)getpid(), make_store(job, env != environ));
    free(first);
    free(last);
}

/* Appends NAME=VALUE for each of the job's variables that changes if it has only the nodes `seen`.
 */
static void show_only(char *const *env, struct job_request job, const struct strlist *all,
                      const struct strlist *seen, struct strlist *changes)
{
    char *list = hostlist_compress(seen);
    env_set(changes, "SLURM_JOB_NODELIST", list);
    env_set(changes, "SLURM_NODELIST", list);
    free(list);
    select_counts(env, "SLURM_TASKS_PER_NODE", all, seen, changes);
    select_counts(env, "SLURM_JOB_CPUS_PER_NODE", all, seen, changes);
    strlist_addf(changes, "SLURM_JOB_NUM_NODES=%zu", seen->count);
    strlist_addf(changes, "SLURM_NNODES=%zu", seen->count);
    for (size_t i = 0; i < TOTALS; i++) {
        job.totals[i] = env_get(env, totals[i].variable);
        job.shares[i] = env_get(env, totals[i].share_variable);
        char *share = share_of(&job, i, (long)seen->count);
        env_set(changes, totals[i].variable, share);
        free(share);
    }
    env_set(changes, "SLURM_NPROCS", env_get(changes->items, "SLURM_NTASKS"));
}

/* With no `spank` it changes this process's own variables. */
static void set_variables(spank_t spank, const struct strlist *changes)
{
    for (size_t i = 0; i < changes->count; i++) {
        char *value = changes->items[i];
        const char *name = strsep(&value, "=");
        if (spank)
            spank_setenv(spank, name, value, 1);
        else
            setenv(name, value, 1);
    }
}

/* Returns false if this host is not among the nodes that are left. */
static bool hide_spares(spank_t spank, char *const *env, const struct settings *settings)
{
    struct strlist all = {0}, seen = {0}, changes = {0};
    const char *list = env_get(env, "SLURM_JOB_NODELIST"), *host = env_get(env, "SLURMD_NODENAME");
    hostlist_expand(list ? list : "", &all);
    struct job_request job = {(long)all.count, wanted_spares(settings),
                              .heterogeneous = env_number(env, "SLURM_HET_SIZE", INT_MAX, 0) > 1};
    char *why_not = objection(&job);
    if (why_not && settings->given[OPTION_SPARES]) {
        dprintf(STDERR_FILENO, "ddp: error: %s\n", why_not);
        _exit(STATUS_REFUSED);
    }
    if (!why_not) {
        size_t working = (size_t)(job.nodes - job.spares);
        name_spares(env, all, working, &changes);
        /* salloc's shell may be a person's, who can still work on the other nodes. */
        if (relaunch_check_job(env, changes.items[0], &settings->options, &seen) == STATUS_FAULT &&
            spank)
            _exit(STATUS_FAULT);
        if (seen.count == 0)
            strlist_add_all(&seen, &(struct strlist){all.items, working});
        show_only(env, job, &all, &seen, &changes);
    }
    bool host_works = why_not || !host || strlist_has(&seen, host);
    set_variables(spank, &changes);
    strlist_clear(&all);
    strlist_clear(&seen);
    strlist_clear(&changes);
    free(why_not);
    return host_works;
}

static void warn_of_dead_nodes(const struct settings *settings)
{
    if (!kinds_include(settings->options.text[OPTION_IGNORE], "spares_without_no_kill"))
        dprintf(STDERR_FILENO, "ddp: warning: a node that dies would still end this job, in spite "
                               "of its spares" CURE "submit it with --no-kill\n");
}

bool spares_prepare_script(spank_t spank, const struct settings *settings)
{
    char **env = NULL;
    if (!wanted_spares(settings) || spank_get_item(spank, S_JOB_ENV, &env) != ESPANK_SUCCESS)
        return true;
    /* proctrack/linuxproc sends no signal to a process that is still called slurmstepd. */
    prctl(PR_SET_NAME, "ddp-task");
    if (env_number(env, NO_KILL_MARK, INT_MAX, 0))
        warn_of_dead_nodes(settings);
    bool host_works = hide_spares(spank, env, settings);
    spank_unsetenv(spank, NO_KILL_MARK);
    return host_works;
}

static struct job_request read_request(long spares, bool heterogeneous)
{
    struct job_request job = {
        .nodes = insides_nodes_asked(),
        .spares = spares,
        .named_nodes = insides_flag("nodelist") || insides_flag("nodefile"),
        .heterogeneous = heterogeneous,
        .segments = insides_flag("segment"),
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
        hide_spares(NULL, environ, &shell_settings);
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
