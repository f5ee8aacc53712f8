/* job_note.c - what a job remembers, kept in its Comment.
 *
 *     ddp job 12 | ddp requeued: a reason | ddp requeues: another | ddp bad nodes, run 2: n7,n3
 *
 * A comment that starts in any other way is the user's, also one that was copied from another job.
 * It is neither read nor changed. A note's verb goes into the past once the restarted job has
 * repeated it. */
#include "common/findings/print.h"
#include "common/slurm/commands.h"
#include "common/slurm/job_note.h"

#include <stdlib.h>
#include <string.h>

#define NOTE "| ddp requeue"
#define FRESH NOTE "s: "
#define TOLD NOTE "d: "
#define BAD_NODES "| ddp bad nodes, run "

enum { LONGEST_COMMENT = 1023, LONGEST_REASON = 300 };

/* A new string: the comment, or how ours starts if the job has none. NULL if it is the user's. */
static char *read_comment(const char *record)
{
    static const char label[] = "\nComment=";
    const char *start = record ? strstr(record, label) : NULL;
    if (!start)
        return NULL;
    start += strlen(label);
    char *mark = must_format("ddp job %ld", slurm_number(record, "JobId"));
    if (*start == '\n')
        return mark;
    const char *rest = text_after(start, mark);
    free(mark);
    if (!rest || !text_after(rest, " | ddp "))
        return NULL;
    return must_format("%.*s", (int)strcspn(start, "\n"), start);
}

static bool write_comment(const struct task *task, const char *comment)
{
    char *job = slurm_job_name(task), *which = must_format("JobId=%s", job);
    char *setting = must_format("Comment=%s", comment);
    char *output =
        strlen(comment) > LONGEST_COMMENT
            ? NULL
            : slurm_query(task, (const char *const[]){"scontrol", "update", which, setting, NULL});
    bool written = output != NULL;
    free(output);
    free(setting);
    free(which);
    free(job);
    return written;
}

void job_note_leave(const struct task *task, const char *job_record, const char *reason)
{
    char *before = read_comment(job_record);
    if (!before)
        return;
    char *brief = text_make_printable(must_format("%.*s", LONGEST_REASON, reason));
    char *comment = must_format("%s " FRESH "%s", before, brief);
    write_comment(task, comment);
    free(comment);
    free(brief);
    free(before);
}

bool job_note_expected(const struct task *task)
{
    long restarts;
    return task->request.layout.rank == 0 && task->checks && *task->request.slurm.job &&
           task->request.options.on_fail == ON_FAIL_REQUEUE &&
           text_to_long(task_env(task, "SLURM_RESTART_COUNT"), 1, 1L << 30, &restarts);
}

/* Without a note, Slurm still knows which nodes are left out. Each run numbers its steps anew. */
static void tell_exclusions(const struct task *task, const char *record)
{
    const char *step = task->request.slurm.step;
    char *excluded = slurm_field(record, "ExcNodeList");
    if (*excluded && (strcmp(step, "0") == 0 || task->request.origin.batch))
        print_line("this job was requeued, and leaves out %.300s", excluded);
    free(excluded);
}

void job_note_repeat(const struct task *task)
{
    char *record = slurm_job_record(task), *comment = read_comment(record);
    if (!comment) {
        tell_exclusions(task, record);
    } else if (strstr(comment, FRESH)) {
        for (char *fresh; (fresh = strstr(comment, FRESH));)
            fresh[strlen(NOTE)] = TOLD[strlen(NOTE)];
        for (const char *note = strstr(comment, TOLD); note;) {
            const char *reason = note + strlen(TOLD);
            const char *end = strstr(reason, " | ddp ");
            print_line("this job was requeued %.*s",
                       end ? (int)(end - reason) : (int)strlen(reason), reason);
            note = strstr(reason, TOLD);
        }
        write_comment(task, comment);
    }
    free(comment);
    free(record);
}

/* A requeued job has other nodes, so its earlier runs' lists do not count. */
static char *bad_nodes_label(const char *record)
{
    return must_format(BAD_NODES "%ld: ", slurm_number(record, "Restarts"));
}

void job_note_read_bad_nodes(const char *job_record, struct strlist *nodes)
{
    char *comment = read_comment(job_record), *label = bad_nodes_label(job_record);
    char *list = comment ? strstr(comment, label) : NULL;
    if (list) {
        list += strlen(label);
        strlist_split(nodes, strsep(&list, " "), ",");
    }
    free(label);
    free(comment);
}

bool job_note_write_bad_nodes(const struct task *task, const char *job_record,
                              const struct strlist *nodes)
{
    char *before = read_comment(job_record);
    if (!before)
        return false;
    char *label = bad_nodes_label(job_record);
    char *old = strstr(before, BAD_NODES), *list = strlist_join(nodes, ",");
    const char *after = old ? strstr(old, " | ") : NULL;
    if (old)
        *old = '\0';
    char *comment =
        must_format("%s%s%s%s%s", before, old ? "" : " ", label, list, after ? after : "");
    bool written = write_comment(task, comment);
    free(comment);
    free(list);
    free(label);
    free(before);
    return written;
}
