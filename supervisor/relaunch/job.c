/* job.c - the job's nodes, as slurmctld and the job's own store know them. */
#include "supervisor/relaunch/job.h"

#include "common/base/hostlist.h"
#include "common/launch/recovery.h"
#include "common/slurm/controller.h"
#include "supervisor/relaunch/store.h"

#include <ctype.h>
#include <stdlib.h>

void job_clear(struct job *job)
{
    free(job->batch_host);
    strlist_clear(&job->nodes);
    pool_clear(&job->pool);
    *job = (struct job){0};
}

void job_load(struct job *job, const struct srun *srun)
{
    job_clear(job);
    struct records found = controller_job(srun->job);
    if (found.job_count) {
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
    strlist_add_all(&bad, &srun->bad);
    pool_drop_all(&job->pool, &bad);
    strlist_clear(&bad);
}

void job_busy_nodes(const struct srun *srun, struct strlist *nodes)
{
    struct records found = controller_ask(CONTROLLER_SECONDS, "steps", srun->job, NULL);
    for (size_t i = 0; i < found.step_count; i++)
        if (isdigit((unsigned char)*found.steps[i].id))
            hostlist_expand(found.steps[i].nodes, nodes);
    records_clear(&found);
}
