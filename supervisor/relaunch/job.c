/* job.c - what slurmctld says of the job.
 *
 * The job's bad nodes are kept twice. Its Comment can be read on any host. But that may be the
 * user's, a site may forbid changes, and without a database so does Slurm 22.05 once the job has
 * lost a node. The memo always takes them, but only on the host of the job's script or shell. */
#include "common/base/hostlist.h"
#include "common/launch/recovery.h"
#include "common/slurm/commands.h"
#include "common/slurm/job_note.h"
#include "supervisor/relaunch/job.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_MEMO_BYTES = 1 << 20 };

void job_clear(struct job *job)
{
    free(job->record);
    strlist_clear(&job->nodes);
    pool_clear(&job->pool);
    *job = (struct job){0};
}

/* NULL where that path leads to another process's file, or to none. */
static const char *memo_path(const struct srun *srun)
{
    const char *value = env_get(srun->env.items, JOB_NODES_VARIABLE);
    const char *path = value ? strstr(value, "/proc/") : NULL;
    char target[64] = "";
    if (!path || readlink(path, target, sizeof(target) - 1) < 0)
        return NULL;
    char *expected = must_format("/memfd:" JOB_MEMO_NAME " ", strtol(value, NULL, 10));
    bool is_ours = text_after(target, expected);
    free(expected);
    return is_ours ? path : NULL;
}

/* The list only grows, so one write replaces it. */
bool job_save(const struct job *job, const struct srun *srun)
{
    const char *path = memo_path(srun);
    char *list = strlist_join(&job->pool.bad, ",");
    int fd = path ? open(path, O_WRONLY | O_CLOEXEC) : -1;
    bool saved = fd >= 0 && text_write_fd(fd, list, strlen(list));
    if (fd >= 0)
        close(fd);
    free(list);
    return job_note_write_bad_nodes(&srun->task, job->record, &job->pool.bad) || saved;
}

static void load_pool(struct job *job, const struct srun *srun)
{
    struct strlist bad = {0};
    if (!pool_init(&job->pool, env_get(srun->env.items, JOB_NODES_VARIABLE)))
        pool_clear(&job->pool);
    job_note_read_bad_nodes(job->record, &bad);
    const char *path = memo_path(srun);
    char *memo = path ? text_read_file(path, MOST_MEMO_BYTES) : NULL;
    strlist_split(&bad, memo, ",");
    free(memo);
    strlist_add_all(&bad, &srun->bad);
    for (size_t i = 0; i < bad.count; i++)
        pool_drop(&job->pool, bad.items[i]);
    strlist_clear(&bad);
}

void job_load(struct job *job, const struct srun *srun)
{
    job_clear(job);
    job->record = slurm_job_record(&srun->task);
    char *list = slurm_field(job->record, "NodeList");
    job->runs = slurm_number(job->record, "Running") != 0;
    job->batch = slurm_number(job->record, "BatchFlag") != 0;
    hostlist_expand(list, &job->nodes);
    load_pool(job, srun);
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
