/* deeds.h - what the head does that can block: tell srun, add to the report, and end the step. */
#pragma once

#include "agent/watch/node.h"
#include "common/base/worker.h"
#include "common/findings/report.h"

/* Starts zeroed. What is asked for is done on a thread, in the order of the members. */
struct deeds {
    int tell_status; /* of the first failure; 0 for none */
    double tell_age;
    char *dead; /* a host list, for which the step is to be ended */
    bool save;

    struct worker *worker;
};

/* Starts on what has been asked for, unless it is still busy. False once all is done. */
bool deeds_do(struct deeds *deeds, const struct node *node, const struct report_outcome *outcome);
