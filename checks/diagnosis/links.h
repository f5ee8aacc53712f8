/* links.h - facts about a set of link results: their order, and their typical rates. */
#ifndef DDP_CHECKS_DIAGNOSIS_LINKS_H
#define DDP_CHECKS_DIAGNOSIS_LINKS_H

#include "checks/diagnosis/survey.h"

/* A link below this share of the step's median is slow. */
#define LINK_SLOW_SHARE 0.3

/* A slow link that no node explains has no second link to bear it out, so it must be slower yet. */
#define LINK_LONE_SLOW_SHARE 0.15

bool link_failed(const struct link_result *link);
bool link_timed(const struct link_result *link);

/* Does it join two different nodes of the survey, at GPUs that they have? */
bool link_valid(const struct survey *survey, const struct link_result *link);

/* Its two nodes, the lower first. */
struct node_pair link_pair(const struct link_result *link);
bool link_same_pair(const struct link_result *one, const struct link_result *other);

/* An order that keeps the links of a pair together; 0 means the same link, the same way. */
int link_compare(const struct link_result *one, const struct link_result *other);

/* Sorts `values` and returns the middle one, the higher of two; 0 if there is none. */
double links_middle(double *values, size_t count);

/* The step's median: the median over nodes of each node's median sending rate, or 0. A plain
 * median would not do, since one slow node among three or four slows half the links or more. */
double links_median(const struct link_results *links, size_t node_count);

/* Stores for each node the median of the timed links that touch it, or 0. */
void links_node_rates(const struct link_results *links, size_t node_count, double *node_gbps);

#endif
