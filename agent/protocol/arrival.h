/* arrival.h - the roll call's decisions, as pure functions of what is known and of the time.
 *
 * A node that is missing may be late, which deserves minutes, or cut off, which does not. The
 * coordinator finds out by connecting to it. A firewall on the coordinator's own side lets that
 * pass, so an agent that has the contact address and cannot connect also leaves a note in PMIx.
 * Only a note counts as evidence: that PMIx gives no answer means nothing. All times are seconds
 * that have passed. */
#pragma once

#include "common/base/options.h"

enum arrival_outcome {
    ARRIVAL_PENDING,
    ARRIVAL_COMPLETE,
    ARRIVAL_UNREACHABLE, /* a node is cut off from rank 0 */
    ARRIVAL_OVERDUE,
    ARRIVAL_WRONG_KEY,
};

struct coordinator_view {
    size_t nodes, complete; /* the latter have all their tasks */
    size_t cut_off;         /* nodes that are missing, with evidence that they are cut off */
    double cut_off_for;     /* the longest of them */
    double since_start, since_contact;
    bool in_job, has_pmix, kill_on_bad_exit;
};

/* An action stays true once it is due; the caller takes each only once. */
struct coordinator_decision {
    enum arrival_outcome outcome;
    bool must_kill; /* some task would never hear the verdict */
    bool test_reach, seek_notes;
    bool expect_failure; /* a node that cannot reach us may give up, and srun then ends the rest */
};

struct coordinator_decision arrival_at_coordinator(const struct coordinator_view *view,
                                                   const struct timeouts *timeouts);

/* That of an agent which has not reached rank 0 yet. */
struct agent_view {
    double since_start;
    double since_contact; /* negative without one */
    double silent_for; /* rank 0's host on the direct route; 0 if it has answered or is not known */
    int rejections;    /* by an agent with another key */
    bool host_is_given, port_is_given; /* as under ddp-run */
};

struct agent_decision {
    enum arrival_outcome outcome;
    bool leave_note, expect_failure;
};

struct agent_decision arrival_at_agent(const struct agent_view *view,
                                       const struct timeouts *timeouts);
