/* job.c - what slurmctld says of the job. */
#include "tools/relaunch/job.h"
#include "common/hostlist.h"
#include "common/recovery.h"
#include "preflight/slurm/commands.h"
#include "preflight/slurm/job_note.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

void job_clear(struct job *job)
{
    free(job->record);
    strlist_clear(&job->nodes);
    pool_clear(&job->pool);
    *job = (struct job){0};
}

static void load_pool(struct job *job, const struct srun *srun)
{
    struct strlist bad = {0};
    if (!pool_init(&job->pool, env_get(srun->env.items, JOB_NODES_VARIABLE)))
        pool_clear(&job->pool);
    job_note_read_bad_nodes(job->record, &bad);
    strlist_add_all(&bad, &srun->bad);
    for (size_t i = 0; i < bad.count; i++)
        pool_drop(&job->pool, bad.items[i]);
    strlist_clear(&bad);
}

void job_load(struct job *job, const struct srun *srun)
{
    job_clear(job);
    job->record = slurm_job_record(&srun->task);
    char *state = slurm_field(job->record, "JobState"),
         *list = slurm_field(job->record, "NodeList");
    job->runs = (strcmp(state, "RUNNING") == 0 || strcmp(state, "RESIZING") == 0) &&
                slurm_number(job->record, "PreemptTime") == 0;
    job->batch = slurm_number(job->record, "BatchFlag") != 0;
    hostlist_expand(list, &job->nodes);
    load_pool(job, srun);
    free(state);
    free(list);
}

void job_busy_nodes(const struct srun *srun, struct strlist *nodes)
{
    struct strlist lines = {0};
    char *name = slurm_job_name(&srun->task);
    char *output =
        slurm_query(&srun->task, (const char *const[]){"squeue", "--noheader", "--steps",
                                                       "--format=%i %N", "--jobs", name, NULL});
    strlist_split(&lines, output, "\n");
    for (size_t i = 0; i < lines.count; i++) {
        const char *dot = strchr(lines.items[i], '.'), *space = strchr(lines.items[i], ' ');
        if (dot && space && isdigit((unsigned char)dot[1]))
            hostlist_expand(space + 1, nodes);
    }
    strlist_clear(&lines);
    free(output);
    free(name);
}
