/* links.c - facts about a set of link results: their order, and their typical rates. */
#include "checks/diagnosis/links.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define STEADY_SHARE 0.95

void link_results_add(struct link_results *list, const struct link_result *link)
{
    list->items = must_grow(list->items, list->count, sizeof(*list->items));
    list->items[list->count++] = *link;
}

int survey_rail(const struct survey_node *node, int gpu)
{
    return node->rails && gpu >= 0 ? node->rails[gpu] : gpu;
}

bool survey_same_fabric(const struct survey_node *one, const struct survey_node *other)
{
    return one->fabric && other->fabric && *one->fabric && strcmp(one->fabric, other->fabric) == 0;
}

enum link_medium survey_medium(const struct survey *survey, int one, int other)
{
    return survey_same_fabric(&survey->nodes[one], &survey->nodes[other]) ? MEDIUM_NVLINK
                                                                          : MEDIUM_NETWORK;
}

enum link_path link_path(const struct survey *survey, const struct link_result *link)
{
    const struct survey_node *from = &survey->nodes[link->from], *to = &survey->nodes[link->to];
    if (survey_same_fabric(from, to))
        return PATH_NVLINK;
    return survey_rail(from, link->from_gpu) == survey_rail(to, link->to_gpu) ? PATH_NETWORK
                                                                              : PATH_CROSSED;
}

double link_floor_share(const struct survey *survey, const struct link_result *link)
{
    double share = link_path(survey, link) == PATH_CROSSED ? LINK_CROSSED_SHARE : 1;
    return survey->ways ? share / (double)survey->ways : share;
}

double link_usual_gbps(const struct survey *survey, const struct link_medians *medians,
                       const struct link_result *link)
{
    /* All the links that cross rails may be those of one slow node. */
    enum link_path path = link_path(survey, link);
    return fmax(medians->gbps[path],
                path == PATH_CROSSED ? medians->gbps[PATH_NETWORK] * LINK_CROSSED_SHARE : 0);
}

bool link_failed(const struct link_result *link)
{
    return link->status != LINK_OK && link->status != LINK_UNMEASURED;
}

bool link_timed(const struct link_result *link)
{
    return link->status == LINK_OK && link->gbps > 0 && isfinite(link->gbps);
}

double link_starvation(double one_end, double other_end)
{
    return 1 - (1 - one_end) * (1 - other_end);
}

void link_add_reading(struct link_result *known, unsigned earlier, const struct link_result *fresh)
{
    if (earlier > 0)
        known->worst_gbps = fmin(earlier > 1 ? known->worst_gbps : known->gbps, fresh->gbps);
    known->gbps = fmax(known->gbps, fresh->gbps);
    known->starved = (known->starved * earlier + fresh->starved) / (earlier + 1);
}

double link_possible_gbps(const struct link_result *link)
{
    bool steady = link->worst_gbps == 0 || link->worst_gbps > link->gbps * STEADY_SHARE;
    if (steady)
        return link->gbps;
    return link->starved < 1 ? link->gbps / (1 - link->starved) : INFINITY;
}

static bool end_valid(const struct survey *survey, int node, int gpu)
{
    return node >= 0 && (size_t)node < survey->node_count && gpu >= -1 &&
           gpu < (int)survey->nodes[node].gpu_count;
}

bool link_valid(const struct survey *survey, const struct link_result *link)
{
    return link->from != link->to && (unsigned)link->status <= LINK_CORRUPT &&
           end_valid(survey, link->from, link->from_gpu) &&
           end_valid(survey, link->to, link->to_gpu);
}

struct node_pair link_pair(const struct link_result *link)
{
    return link->from < link->to ? (struct node_pair){link->from, link->to}
                                 : (struct node_pair){link->to, link->from};
}

bool link_same_pair(const struct link_result *one, const struct link_result *other)
{
    struct node_pair left = link_pair(one), right = link_pair(other);
    return left.a == right.a && left.b == right.b;
}

int link_compare(const struct link_result *one, const struct link_result *other)
{
    struct node_pair left = link_pair(one), right = link_pair(other);
    if (left.a != right.a)
        return left.a - right.a;
    if (left.b != right.b)
        return left.b - right.b;
    if (one->from != other->from)
        return one->from - other->from;
    if (one->from_gpu != other->from_gpu)
        return one->from_gpu - other->from_gpu;
    return one->to_gpu - other->to_gpu;
}

static int compare_doubles(const void *left, const void *right)
{
    double one = *(const double *)left, other = *(const double *)right;
    return (one > other) - (one < other);
}

double links_middle(double *values, size_t count)
{
    if (!count)
        return 0;
    qsort(values, count, sizeof(*values), compare_doubles);
    return values[count / 2];
}

/* Of one node. */
struct rates {
    double *values;
    size_t count;
    int last_peer;
    bool several_peers;
};

static void add_rate(struct rates *rates, int peer, double gbps)
{
    rates->several_peers |= rates->count && peer != rates->last_peer;
    rates->last_peer = peer;
    rates->values = must_grow(rates->values, rates->count, sizeof(*rates->values));
    rates->values[rates->count++] = gbps;
}

/* A node with one peer only repeats that peer's rate, so it counts only if none has more. Else one
 * slow node of a small rack would outvote the other through its partners in a large one. */
static double path_median(const struct survey *survey, const struct link_results *links,
                          enum link_path path)
{
    struct rates *rates = must_calloc(survey->node_count, sizeof(*rates));
    bool any_has_several = false;
    for (size_t i = 0; i < links->count; i++) {
        const struct link_result *link = &links->items[i];
        if (!link_timed(link) || link_path(survey, link) != path)
            continue;
        add_rate(&rates[link->from], link->to, link->gbps);
        any_has_several |= rates[link->from].several_peers;
    }
    double *votes = must_calloc(survey->node_count, sizeof(*votes));
    size_t count = 0;
    for (struct rates *node = rates; node < rates + survey->node_count; node++) {
        if (node->count && node->several_peers == any_has_several)
            votes[count++] = links_middle(node->values, node->count);
        free(node->values);
    }
    double median = links_middle(votes, count);
    free(votes);
    free(rates);
    return median;
}

struct link_medians links_medians(const struct survey *survey, const struct link_results *links)
{
    struct link_medians medians;
    for (enum link_path path = 0; path < PATH_COUNT; path++)
        medians.gbps[path] = path_median(survey, links, path);
    return medians;
}

double links_highest_floor(const struct survey *survey, const struct link_results *links)
{
    double lowest = INFINITY;
    for (size_t i = 0; i < links->count; i++) {
        const struct link_result *link = &links->items[i];
        if (link_timed(link))
            lowest = fmin(lowest, link->gbps / link_floor_share(survey, link));
    }
    return isfinite(lowest) ? lowest : 0;
}

void links_node_rates(const struct link_results *links, size_t node_count, double *node_gbps)
{
    struct rates *rates = must_calloc(node_count, sizeof(*rates));
    for (size_t i = 0; i < links->count; i++) {
        const struct link_result *link = &links->items[i];
        if (!link_timed(link))
            continue;
        add_rate(&rates[link->from], link->to, link->gbps);
        add_rate(&rates[link->to], link->from, link->gbps);
    }
    for (size_t node = 0; node < node_count; node++) {
        node_gbps[node] = links_middle(rates[node].values, rates[node].count);
        free(rates[node].values);
    }
    free(rates);
}
