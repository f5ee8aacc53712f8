/* outcome.c - keep the outcome in the step's report up to date. */
#include "supervisor/outcome.h"

#include "common/findings/policy.h"
#include "common/findings/print.h"

#include <errno.h>
#include <string.h>

struct writing {
    const struct request_slurm *step;
    const char *path;
    bool only_looks;
    struct report_outcome outcome;
    int error;
};

static void write_outcome(void *data)
{
    struct writing *writing = data;
    writing->error = report_set_outcome(writing->path, writing->step->job, writing->step->step,
                                        writing->only_looks ? NULL : &writing->outcome);
    wire_clear(&report_outcome_type, &writing->outcome);
}

static void take_result(struct outcome_writer *writer)
{
    struct writing done;
    worker_finish(writer->worker, &done);
    writer->worker = NULL;
    if (done.only_looks)
        writer->place = done.error ? REPORT_ELSEWHERE : REPORT_HERE;
    else if (done.error && done.error != ESRCH && !policy_is_quiet())
        print_line("warning: the outcome could not be added to %.700s: %s", writer->path,
                   strerror(done.error));
}

bool outcome_work(struct outcome_writer *writer, const struct report_outcome *outcome)
{
    if (writer->worker && !worker_done(writer->worker))
        return true;
    if (writer->worker)
        take_result(writer);

    bool only_looks = writer->place == REPORT_UNKNOWN;
    if (!writer->path || !(only_looks || (writer->stale && writer->place == REPORT_HERE)))
        return false;
    struct writing writing = {writer->step, writer->path, .only_looks = only_looks};
    wire_copy(&report_outcome_type, outcome, &writing.outcome);
    writer->worker = worker_start(write_outcome, &writing, sizeof(writing));
    writer->stale &= only_looks;
    return true;
}
