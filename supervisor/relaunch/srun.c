/* srun.c - the srun whose place the relauncher has taken. */
#include "common/base/debug.h"
#include "common/base/hostlist.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/findings/output.h"
#include "common/findings/print.h"
#include "common/launch/handover.h"
#include "common/launch/recovery.h"
#include "supervisor/relaunch/child.h"
#include "supervisor/relaunch/command_line.h"
#include "supervisor/relaunch/pool.h"
#include "supervisor/relaunch/srun.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *text_in(const char *name)
{
    const char *text = getenv(name);
    return text ? text : "";
}

static void read_options(struct options *options)
{
    options_init(options);
    for (enum option_id id = 0; id < USER_OPTION_COUNT; id++) {
        char name[64], error[OPTION_ERROR_SIZE];
        snprintf(name, sizeof(name), HANDOVER_OPTION, id);
        if (*text_in(name))
            options_set(options, id, text_in(name), name, error);
    }
}

bool srun_init(struct srun *srun, char **argv)
{
    *srun = (struct srun){.path = getenv(RELAUNCH_SRUN), .ended = getenv(RELAUNCH_STATUS)};
    if (!srun->path || !*argv)
        return false;
    srun->args = srun_args_scan(argv);
    for (; *argv; argv++)
        strlist_add(&srun->words, *argv);
    for (char **entry = environ; *entry; entry++)
        if (!text_after(*entry, HANDOVER_PREFIX) || text_after(*entry, RELAUNCH_INPUT "="))
            strlist_add(&srun->env, *entry);
    srun->job = srun->args.job_id ? srun->args.job_id : text_in("SLURM_JOB_ID");
    if (getenv(RELAUNCH_JOB))
        srun->job = getenv(RELAUNCH_JOB);
    json_t *history = json_loads(text_in(RELAUNCH_HISTORY), 0, NULL);
    wire_decode(&history_type, history, &srun->history);
    json_decref(history);
    srun->input_lost = getenv(RELAUNCH_INPUT_LOST);
    read_options(&srun->options);
    srun->timeouts = options_timeouts(&srun->options);
    hostlist_expand(text_in(RELAUNCH_NODES), &srun->nodes);
    strlist_split(&srun->dropped, getenv(BAD_NODES_VARIABLE), ",");
    srun->starts = env_number(environ, RELAUNCH_STARTS, INT_MAX, 0);
    srun->last = getenv(RELAUNCH_LAST);
    srun->status = (int)env_number(environ, RELAUNCH_STATUS, INT_MAX, 0);
    srun->step = env_number(environ, RELAUNCH_STEP, INT_MAX,
                            env_number(environ, RELAUNCH_EARLIER, INT_MAX, -1));
    srun->facts = (unsigned)env_number(environ, HANDOVER_FACTS, INT_MAX, 0);
    srun->evidence = (int)env_number(environ, RELAUNCH_EVIDENCE, INT_MAX, -1);
    return true;
}

bool srun_has_spares(const struct srun *srun)
{
    return env_get(srun->env.items, JOB_NODES_VARIABLE);
}

struct step_evidence srun_read_evidence(int fd)
{
    struct step_evidence evidence;
    json_t *json = json_loadfd(fd, JSON_DISABLE_EOF_CHECK, NULL);
    wire_decode(&step_evidence_type, json, &evidence);
    json_decref(json);
    close(fd);
    return evidence;
}

/* Only --exclude holds a step to some nodes and leaves its size to the user's flags. */
void srun_confine(struct srun *srun, const struct strlist *nodes, const struct strlist *all)
{
    struct strlist others = {0};
    nodes_without(all, nodes, &others);
    char *list = hostlist_compress(&others);
    if (*list) {
        command_line_drop_relative(&srun->words);
        command_line_add(&srun->words, "--exclude=%s", list);
    }
    free(list);
    strlist_clear(&others);
}

/* It gets only the variables that lead srun to the cluster: the rest are the job's requests. */
struct srun srun_beside(const struct srun *srun, const struct strlist *nodes, const char *name)
{
    static const char *const kept[] = {"SLURM_CONF", "SLURM_WORKING_CLUSTER=", "SLURM_JWT=", "LD_"};
    struct srun step = {0};
    strlist_add(&step.env, "PATH=/usr/bin:/bin");
    for (size_t i = 0; i < srun->env.count; i++)
        for (size_t k = 0; k < COUNT_OF(kept); k++)
            if (text_after(srun->env.items[i], kept[k]))
                strlist_add(&step.env, srun->env.items[i]);

    char *list = hostlist_compress(nodes);
    strlist_add(&step.words, srun->path);
    strlist_addf(&step.words, "--jobid=%s", srun->job);
    strlist_addf(&step.words, "--job-name=%s", name);
    strlist_addf(&step.words, "--nodelist=%s", list);
    strlist_addf(&step.words, "--nodes=%zu", nodes->count);
    strlist_addf(&step.words, "--ntasks=%zu", nodes->count);
    strlist_split(&step.words, "--overlap --gres=none --mpi=none --ddp=off --chdir=/", " ");
    free(list);
    return step;
}

void srun_exec(struct srun *srun)
{
    char *nodes = hostlist_compress(&srun->nodes), *bad = strlist_join(&srun->dropped, ",");
    strlist_addf(&srun->env, RELAUNCH_NODES "=%s", nodes);
    env_set(&srun->env, BAD_NODES_VARIABLE, *bad ? bad : NULL);
    strlist_addf(&srun->env, RELAUNCH_STARTS "=%ld", srun->starts);
    if (srun->last)
        env_set(&srun->env, RELAUNCH_LAST, "1");
    if (srun->history.restarts > 0 && srun->history.restarts >= srun->options.restarts)
        env_set(&srun->env, RELAUNCH_FINAL, "1");
    if (srun->step >= 0) {
        json_t *history = wire_encode(&history_type, &srun->history);
        char *text = json_dumps(history, JSON_COMPACT);
        env_set(&srun->env, RELAUNCH_HISTORY, text);
        free(text);
        json_decref(history);
        strlist_addf(&srun->env, RELAUNCH_EARLIER "=%ld", srun->step);
        command_line_add(&srun->words, "--open-mode=append");
    }
    debug_log("starting %s on %s, without the bad nodes [%s]", srun->path, nodes, bad);
    free(nodes);
    free(bad);
    output_await(NULL);
    child_release_signals();
    execve(srun->path, srun->words.items, srun->env.items);
    print_line("error: %s cannot start: %s", srun->path, strerror(errno));
    output_exit(srun->status ? srun->status : STATUS_REFUSED);
}
