/* system_log.h - findings against a node, as lines of JSON in the system log. */
#pragma once

#include "common/findings/findings.h"

/* Every line's JSON starts so. The number is its schema. */
#define SYSTEM_LOG_MARK "{\"spank_ddp\":"

struct logged_finding {
    int spank_ddp;
    char time[32];
    const char *node;
    const char *job, *step; /* "" for the node's own check */
    long uid;
    struct findings findings; /* just one */
};

extern const struct wire_type logged_finding_type;

/* Logs those of the findings that blame `node`, and returns how many. It does not wait for a log
 * that is stuck. */
size_t system_log_findings(const struct findings *findings, const char *node, const char *job,
                           const char *step);
