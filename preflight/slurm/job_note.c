/* job_note.c - why a job was requeued, kept in its Comment.
 *
 *     the user's own | ddp requeued: first reason | ddp requeues: second reason
 *
 * A note's verb goes into the past once the restarted job has repeated it. */
#include "preflight/slurm/job_note.h"
#include "findings/print.h"
#include "preflight/slurm/commands.h"

#include <stdlib.h>
#include <string.h>

#define NOTE "| ddp requeue"
#define FRESH NOTE "s: "
#define TOLD NOTE "d: "

enum { LONGEST_COMMENT = 1023, LONGEST_REASON = 300 };

/* The comment has a line of its own, and scontrol adds a space to it. */
static char *read_comment(const char *record)
{
    static const char label[] = "\n   Comment=";
    const char *start = record ? strstr(record, label) : NULL;
    start = start ? start + strlen(label) : "";
    size_t length = strcspn(start, "\n");
    return must_format("%.*s", (int)(length - (length && start[length - 1] == ' ')), start);
}

static void write_comment(const struct task *task, const char *comment)
{
    char *job = slurm_job_name(task), *which = must_format("JobId=%s", job);
    char *setting = must_format("Comment=%s", comment);
    free(slurm_query(task, (const char *const[]){"scontrol", "update", which, setting, NULL}));
    free(setting);
    free(which);
    free(job);
}

void job_note_leave(const struct task *task, const char *job_record, const char *reason)
{
    char *before = read_comment(job_record);
    char *brief = text_make_printable(must_format("%.*s", LONGEST_REASON, reason));
    char *comment = must_format("%s%s" FRESH "%s", before, *before ? " " : "", brief);
    if (strlen(comment) <= LONGEST_COMMENT)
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

void job_note_repeat(const struct task *task)
{
    char *record = slurm_job_record(task), *comment = read_comment(record);
    if (strstr(comment, FRESH)) {
        for (char *fresh; (fresh = strstr(comment, FRESH));)
            fresh[strlen(NOTE)] = TOLD[strlen(NOTE)];
        for (const char *note = strstr(comment, TOLD); note;) {
            const char *reason = note + strlen(TOLD);
            note = strstr(reason, " " TOLD);
            print_line("this job was requeued %.*s",
                       note ? (int)(note++ - reason) : (int)strlen(reason), reason);
        }
        write_comment(task, comment);
    }
    free(comment);
    free(record);
}
