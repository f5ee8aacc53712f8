/* outcome.h - keep the outcome in the step's report up to date, without waiting for a file system.
 */
#pragma once

#include "common/base/worker.h"
#include "common/findings/report.h"
#include "common/launch/request.h"

enum report_place {
    REPORT_UNKNOWN,
    REPORT_HERE,
    REPORT_ELSEWHERE, /* as in a folder of rank 0's node alone */
};

/* Starts zeroed, but for the first. */
struct outcome_writer {
    const struct request_slurm *step;
    char *path; /* NULL until rank 0's node has told it */
    enum report_place place;
    bool stale; /* there is a newer outcome than the report has */
    struct worker *worker;
};

/* Looks for the report, and later writes `outcome` whenever that is stale. False if it is idle. */
bool outcome_work(struct outcome_writer *writer, const struct report_outcome *outcome);
