/* job.c - the job's nodes, as slurmctld and the job's own store know them. */
#include "supervisor/relaunch/job.h"

#include "common/base/clock.h"
#include "common/base/hostlist.h"
#include "common/findings/print.h"
#include "common/launch/recovery.h"
#include "common/slurm/controller.h"
#include "supervisor/relaunch/child.h"
#include "supervisor/relaunch/store.h"

#include <ctype.h>
#include <stdlib.h>

#define AWAY_SECONDS 3600
#define RETRY_SECONDS 2
#define COMPLETION_SECONDS 3 /* from srun's end until Slurm has heard of it from the nodes */

void job_clear(struct job *job)
{
    free(job->batch_host);
    strlist_clear(&job->nodes);
    pool_clear(&job->pool);
    *job = (struct job){0};
}

static struct records await_job(struct job *job, const struct srun *srun)
{
    bool is_patient = srun->options.restarts > 0 || srun_has_spares(srun);
    for (double deadline = clock_awake() + AWAY_SECONDS;; job->waited = true) {
        struct records found = controller_job(srun->job);
        if (!found.away || !is_patient || clock_awake() >= deadline)
            return found;
        if (!job->waited)
            print_timed("waiting up to an hour for slurmctld: %s", found.error);
        if (!child_pause(clock_awake() + RETRY_SECONDS))
            return found;
        records_clear(&found);
    }
}

void job_load(struct job *job, const struct srun *srun)
{
    job_clear(job);
    struct records found = await_job(job, srun);
    if (found.job_count) {
        job->node_failed = found.jobs->node_failed;
        job->has_gpus = found.jobs->gpus > 0;
        job->runs = found.jobs->runs;
        job->batch = found.jobs->batch;
        hostlist_expand(found.jobs->nodes, &job->nodes);
    }
    job->batch_host = must_strdup(job->batch ? found.jobs->batch_host : "");
    records_clear(&found);

    struct strlist bad = {0};
    if (!pool_init(&job->pool, env_get(srun->env.items, JOB_NODES_VARIABLE)))
        pool_clear(&job->pool);
    store_read(srun, &bad);
    strlist_add_all(&bad, &srun->dropped);
    pool_drop_all(&job->pool, &bad);
    strlist_clear(&bad);
}

static bool holds_resources(const struct step_record *step)
{
    return isdigit((unsigned char)*step->id) &&
           (!step_is_ours(step) || strcmp(step->name, "ddp-check") == 0);
}

bool job_busy_nodes(const struct srun *srun, struct strlist *nodes)
{
    struct records found = controller_ask(CONTROLLER_SECONDS, "steps", srun->job, NULL);
    for (size_t i = 0; i < found.step_count; i++)
        if (holds_resources(&found.steps[i]))
            hostlist_expand(found.steps[i].nodes, nodes);
    bool answered = !*found.error;
    records_clear(&found);
    return answered;
}

/* That of this srun, or one that has checked its nodes. */
static bool lists_step(const struct srun *srun)
{
    struct records found = controller_ask(CONTROLLER_SECONDS, "steps", srun->job, NULL);
    bool listed = false;
    for (size_t i = 0; i < found.step_count; i++)
        listed |=
            holds_resources(&found.steps[i]) &&
            (step_is_ours(&found.steps[i]) || strtol(found.steps[i].id, NULL, 10) == srun->step);
    records_clear(&found);
    return listed;
}

bool job_has_stale_step(const struct srun *srun, const struct job *job)
{
    struct strlist dead = {0}, busy = {0}, held = {0};
    nodes_without(&job->pool.all, &job->nodes, &dead);
    strlist_add_all(&dead, &job->pool.dead);
    bool unknown = dead.count && !job_busy_nodes(srun, &busy);
    nodes_within(&dead, &busy, &held);
    bool stale = held.count > 0 || unknown;
    double deadline = clock_awake() + COMPLETION_SECONDS;
    while (!stale && job->runs && srun->step >= 0 && lists_step(srun) &&
           child_pause(clock_awake() + 0.2))
        stale = clock_awake() >= deadline;
    strlist_clear(&dead);
    strlist_clear(&busy);
    strlist_clear(&held);
    return stale;
}
