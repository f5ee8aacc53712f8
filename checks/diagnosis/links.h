/* links.h - facts about a set of link results: their order, and their typical rates. */
#pragma once

#include "checks/diagnosis/survey.h"

/* A link below this share of its path's median is slow. */
#define LINK_SLOW_SHARE 0.3

/* A slow link that no node explains has no second link to bear it out, so it must be slower yet. */
#define LINK_LONE_SLOW_SHARE 0.15

/* How much of a rail's rate a healthy network may leave to a link that crosses rails. */
#define LINK_CROSSED_SHARE 0.2

/* Rates are compared only among links that take the same kind of path. */
enum link_path {
    PATH_NETWORK, /* the host network, or along a rail */
    PATH_CROSSED, /* the network, from one rail to another */
    PATH_NVLINK,
    PATH_COUNT,
};

/* What joins two nodes. One can fail while the other works. */
enum link_medium { MEDIUM_NETWORK, MEDIUM_NVLINK, MEDIUM_COUNT };

/* 0 for a path on which nothing was timed. */
struct link_medians {
    double gbps[PATH_COUNT];
};

int survey_rail(const struct survey_node *node, int gpu);
bool survey_same_fabric(const struct survey_node *one, const struct survey_node *other);
enum link_medium survey_medium(const struct survey *survey, int one, int other);
enum link_path link_path(const struct survey *survey, const struct link_result *link);

/* The part of the site's floor that the link must reach. */
double link_floor_share(const struct survey *survey, const struct link_result *link);

/* The rate that its slowness is held against, or 0. */
double link_usual_gbps(const struct survey *survey, const struct link_medians *medians,
                       const struct link_result *link);

bool link_failed(const struct link_result *link);
bool link_timed(const struct link_result *link);

/* A link's `starved`, from the share of each end. The two are taken to wait independently. */
double link_starvation(double one_end, double other_end);

/* Keeps the best rate, the worst and the mean starvation, of `fresh` and the `earlier` readings. */
void link_add_reading(struct link_result *known, unsigned earlier, const struct link_result *fresh);

/* The rate that it might have reached, had neither end waited for a CPU. Such waits scatter the
 * readings, so readings that agree are the link's own rate. */
double link_possible_gbps(const struct link_result *link);

/* Does it join two different nodes of the survey, at GPUs that they have? */
bool link_valid(const struct survey *survey, const struct link_result *link);

/* Its two nodes, the lower first. */
struct node_pair link_pair(const struct link_result *link);
bool link_same_pair(const struct link_result *one, const struct link_result *other);

/* An order that keeps the links of a pair together; 0 means the same link, the same way. */
int link_compare(const struct link_result *one, const struct link_result *other);

/* Sorts `values` and returns the middle one, the higher of two; 0 if there is none. */
double links_middle(double *values, size_t count);

/* For each path, the median over nodes of each node's median sending rate. A plain median would not
 * do, since one slow node among three or four slows half the links or more. */
struct link_medians links_medians(const struct survey *survey, const struct link_results *links);

/* The highest floor that all the timed links pass, or 0 if there are none. */
double links_highest_floor(const struct survey *survey, const struct link_results *links);

/* Stores for each node the median of the timed links that touch it, or 0. */
void links_node_rates(const struct link_results *links, size_t node_count, double *node_gbps);
