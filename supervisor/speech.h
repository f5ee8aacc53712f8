/* speech.h - what the supervisor prints of the core's decisions, and puts into the report. */
#pragma once

#include "common/launch/request.h"
#include "supervisor/core.h"

/* Starts zeroed, but for the first two. */
struct speech {
    const struct request *request;
    const struct core *core;
    size_t printed; /* of the core's findings */
    double next_print;
    bool failure_shown;
    long failed_at_first; /* how many tasks had failed when the first was named */
    struct report_failure failure;
    double failure_time; /* the core's, for which `failure` was last filled in */
};

/* Prints what those actions call for, and the new findings. False if there was nothing new.
 * Warnings are held back for a few seconds, so that many nodes' are printed together, but not
 * `at_end`. */
bool speech_tell(struct speech *speech, unsigned actions, bool at_end, double now);

/* A new string: what ended the step, as far as that was seen; or "". */
NEVER_NULL char *speech_cause(const struct speech *speech);

/* The outcome so far, which borrows from the core. `status` counts if nothing has failed. */
struct report_outcome speech_outcome(struct speech *speech, int status, double now);
