/* requeue.c - run the batch job again without the nodes that were blamed.
 *
 * The restart truncates the job's log, and may be on other nodes. So the reason waits in a file in
 * the job's working folder, which the restarted job prints and removes. */
#include "common/slurm/requeue.h"

#include "common/base/hostlist.h"
#include "common/base/text.h"
#include "common/findings/output.h"
#include "common/findings/print.h"
#include "common/slurm/controller.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { LONGEST_REASON = 400 };

static const char *job_objection(const struct job_record *job)
{
    if (!job->batch)
        return "only a batch job can be requeued";
    if (!job->may_requeue)
        return "the job does not allow it; submit it with --requeue";
    if (job->het_leader)
        return "the job is heterogeneous";
    if (job->restarts >= REQUEUE_MAX_RESTARTS)
        return "it has been restarted twice already";
    return NULL;
}

const char *requeue_decide(const struct job_record *job, const struct strlist *blamed,
                           char **exclusions)
{
    const char *objection = job_objection(job);
    if (objection)
        return objection;

    struct strlist excluded = {0}, required = {0};
    hostlist_expand(job->excluded, &excluded);
    hostlist_expand(job->required, &required);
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

static char *reason_path(const struct job_record *job)
{
    return must_format("%s/.ddp-requeued-%ld", job->folder, job->id);
}

static void leave_reason(const char *path, const struct strlist *blamed, const char *cause)
{
    unlink(path);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return;
    char *nodes = hostlist_compress(blamed);
    dprintf(fd, "to leave out %.100s: %s", nodes, cause);
    free(nodes);
    close(fd);
}

static bool requeue(const char *number, const struct job_record *job, const struct strlist *blamed,
                    const char *cause, const char *exclusions)
{
    char *path = reason_path(job);
    leave_reason(path, blamed, cause);
    print_line("  requeuing job %s with --exclude=%s", job->name, exclusions);
    output_await(NULL);
    signal(SIGTERM, SIG_IGN); /* Slurm is about to end this step */
    struct records answer = controller_ask(CONTROLLER_SECONDS, "requeue", number, exclusions, NULL);
    bool done = !*answer.error;
    if (!done) {
        print_line("  requeuing failed: %.200s", answer.error);
        unlink(path);
    }
    records_clear(&answer);
    free(path);
    return done;
}

bool requeue_job(const char *job, const struct strlist *blamed, const char *cause)
{
    struct records found = controller_job(job), trial = {0};
    char *exclusions = NULL;
    const char *objection = found.error;
    if (found.job_count)
        objection = requeue_decide(found.jobs, blamed, &exclusions);
    if (!objection) {
        trial = controller_ask(CONTROLLER_SECONDS, "could-start", job, exclusions, NULL);
        if (*trial.objection)
            objection = trial.objection;
    }
    if (objection)
        print_line("  not requeuing the job: %s", objection);
    bool done = !objection && requeue(job, found.jobs, blamed, cause, exclusions);
    free(exclusions);
    records_clear(&trial);
    records_clear(&found);
    return done;
}

void requeue_without_batch_host(const char *number, const struct job_record *job)
{
    struct strlist host = {0};
    strlist_add(&host, job->batch_host);
    if (job->may_requeue) {
        requeue(number, job, &host, "the batch host was lost", job->excluded);
    } else {
        struct records answer = controller_ask(CONTROLLER_SECONDS, "cancel", number, NULL);
        records_clear(&answer);
    }
    strlist_clear(&host);
}

void requeue_tell_reason(const char *job, bool first_step)
{
    struct records found = controller_job(job);
    if (found.job_count) {
        char *path = reason_path(found.jobs);
        char *reason = text_read_file(path, LONGEST_REASON);
        if (reason && unlink(path) == 0)
            print_line("this job was requeued %s", reason);
        else if (first_step && *found.jobs->excluded)
            print_line("this job was requeued, and leaves out %.300s", found.jobs->excluded);
        free(reason);
        free(path);
    }
    records_clear(&found);
}
