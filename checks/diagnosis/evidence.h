/* evidence.h - what a survey knows of each link so far, and which links deserve another look. */
#pragma once

#include "checks/diagnosis/links.h"
#include "checks/diagnosis/rails.h"
#include "checks/diagnosis/schedule.h"

/* How many readings must all be low before a link counts as slow. */
enum { EVIDENCE_SLOW_READINGS = 5 };

/* Starts zeroed but for `survey`. */
struct evidence {
    const struct survey *survey;
    struct link_results links;     /* one result a link, in link_compare() order */
    unsigned *readings;            /* by link: how often it was timed */
    struct link_results recovered; /* the failures of links that have worked since */
};

/* Takes in new results. A link keeps its latest status, except that corruption stays, and its best
 * rate, since load can only lower that. Results that are not link_valid() are passed over. */
void evidence_add(struct evidence *evidence, const struct link_results *results);

/* Appends the pairs to test again for having failed, and new pairs that give each suspect node
 * enough healthy peers to be judged by. */
void evidence_plan_for_failures(const struct evidence *evidence, struct node_pairs *out);

/* The same for links that seem slow, or to lag behind their rail, and have too few readings. Of a
 * node whose links all seem slow, a few stand for the rest. */
void evidence_plan_for_slowness(const struct evidence *evidence, struct node_pairs *out);

/* Stores for each node whether half its pairs or more have a failed link. */
void evidence_mark_failing(const struct evidence *evidence, bool *failing);

/* The GPUs that have lagged behind their rails in enough readings. */
struct rail_lags evidence_confirmed_lags(const struct evidence *evidence);

/* Forgets the rate of each link that seems slow without that having been confirmed. */
void evidence_drop_unconfirmed(struct evidence *evidence, const struct link_medians *medians);

void evidence_clear(struct evidence *evidence);
