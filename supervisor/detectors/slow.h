/* slow.h - find a rank that comes last to the collectives, time after time. Pure functions. */
#pragma once

#include "common/step/sight.h"

/* Bounds on what must be added to a node's clock to give the supervisor's. Starts zeroed. */
struct clock_offset {
    double low, high;
    double time; /* when they were last narrowed; 0 if never */
};

/* The node read its clock between the question and the answer. */
void clock_offset_narrow(struct clock_offset *offset, const struct arrivals *arrivals, double asked,
                         double answered);

struct timed_node {
    const char *name;
    const struct arrivals *arrivals;
    struct clock_offset offset;
};

/* Starts zeroed. */
struct slow_watch {
    long hash, next; /* the communicator, and its first collective that has not been counted */
    bool differs;    /* the ranks have not called the same */

    /* The rank that has come last most often, of late. */
    long rank;
    const char *node; /* borrowed from the latest call that changed it */
    double score, since;
    double lateness, seconds; /* in all the time that was sampled since */
};

/* Takes in what all the step's nodes have answered to one question. True if `rank` is slow. */
bool slow_watch_add(struct slow_watch *watch, const struct timed_node *nodes, size_t count);
