/* requeue.c - run the batch job again without the nodes that were blamed. */
#include "common/base/hostlist.h"
#include "common/findings/print.h"
#include "common/slurm/commands.h"
#include "common/slurm/job_note.h"
#include "common/slurm/placement.h"
#include "common/slurm/requeue.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

static struct strlist node_field(const char *record, const char *name)
{
    struct strlist nodes = {0};
    char *list = slurm_field(record, name);
    hostlist_expand(list, &nodes);
    free(list);
    return nodes;
}

static const char *job_objection(const char *record)
{
    if (!record || !strstr(record, " BatchFlag="))
        return "slurmctld does not show the job";
    if (slurm_number(record, "BatchFlag") == 0)
        return "only a batch job can be requeued";
    if (slurm_number(record, "Requeue") == 0)
        return "the job does not allow it; submit it with --requeue";
    if (slurm_number(record, "HetJobId") != 0)
        return "the job is heterogeneous";
    if (slurm_number(record, "Restarts") >= REQUEUE_MAX_RESTARTS)
        return "it has been restarted twice already";
    return NULL;
}

const char *requeue_decide(const char *job_record, const struct strlist *blamed, char **exclusions)
{
    const char *objection = job_objection(job_record);
    if (objection)
        return objection;
    struct strlist excluded = node_field(job_record, "ExcNodeList");
    struct strlist required = node_field(job_record, "ReqNodeList");
    size_t before = excluded.count;
    for (size_t i = 0; i < blamed->count; i++) {
        if (strlist_has(&required, blamed->items[i]))
            objection = "the job asks for that node with --nodelist";
        if (!strlist_has(&excluded, blamed->items[i]))
            strlist_add(&excluded, blamed->items[i]);
    }
    if (excluded.count == before)
        objection = "there is no further node to exclude";
    if (!objection)
        *exclusions = hostlist_compress(&excluded);
    strlist_clear(&excluded);
    strlist_clear(&required);
    return objection;
}

static void requeue(const struct task *task, const char *exclusions)
{
    char *job = slurm_job_name(task);
    print_line("  requeuing job %s with --exclude=%s", job, exclusions);
    /* Slurm changes the exclusions only of a job that is pending again, and by then is ending this
     * step. One scontrol sends both requests back to back. */
    signal(SIGTERM, SIG_IGN);
    char *script =
        must_format("requeue %s\nupdate JobId=%s ExcNodeList=%s\n", job, job, exclusions);
    char *output = slurm_command(task, (const char *const[]){"scontrol", NULL}, script);
    const char *trouble = output ? strstr(output, " for job ") : "scontrol did not answer";
    if (trouble)
        print_line("  requeuing failed: %.200s", output ? output : trouble);
    free(output);
    free(script);
    free(job);
}

void requeue_job(const struct task *task, const struct strlist *blamed, const char *cause)
{
    char *record = slurm_job_record(task), *exclusions = NULL, *no_room = NULL;
    const char *objection = requeue_decide(record, blamed, &exclusions);
    if (!objection)
        objection = no_room = placement_objection(task, record, exclusions);
    if (objection) {
        print_line("  not requeuing the job: %s", objection);
    } else {
        char *nodes = hostlist_compress(blamed);
        char *reason = must_format("to leave out %.100s: %s", nodes, cause);
        job_note_leave(task, record, reason);
        requeue(task, exclusions);
        free(reason);
        free(nodes);
    }
    free(no_room);
    free(exclusions);
    free(record);
}
