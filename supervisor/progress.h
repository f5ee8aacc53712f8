/* progress.h - when the supervisor asks the nodes what their ranks do, and what it makes of that.
 *
 * A node only tells, unasked, whether its ranks stall. All else comes as the answer to a question,
 * so no decision rests on an old sight, and a suspended job, which answers nothing, never hangs. */
#pragma once

#include "common/step/messages.h"
#include "supervisor/detectors/slow.h"

struct core;

/* Starts zeroed. */
/* The one rank that the others were last seen to wait for. */
struct suspect {
    char *message; /* or NULL */
    long rank;
    double since;
};

struct progress {
    struct suspect suspect;
    struct question question; /* the latest */
    bool is_open;             /* some answers are missing */
    bool after_failure;       /* it was asked after the first */
    double asked, next;       /* when it was, and when another is due */
    bool stalls;              /* as the nodes last told */
    bool has_judged_failure;

    double stalled;     /* seconds, as last judged */
    double closer_time; /* when it last asked for a closer look */
    double worked;      /* when a rank last wrote, or computed outside a collective */
    struct slow_watch slow;
    struct strlist told; /* each rank or link is named once */
    char *hang;          /* set once the step has hung for as long as the user allows */
    char *hang_node;     /* then the one node that the others waited for, or "" */
};

/* Adds to `found`. True if `question` is a new one, for all nodes. `over`: the step has ended. */
bool progress_advance(struct core *core, double now, bool over, struct findings *found);

void progress_clear(struct progress *progress);
