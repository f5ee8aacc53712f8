/* links.c - facts about a set of link results: their order, and their typical rates. */
#include "checks/diagnosis/links.h"

#include <math.h>
#include <stdlib.h>

void link_results_add(struct link_results *list, const struct link_result *link)
{
    list->items = must_grow(list->items, list->count, sizeof(*list->items));
    list->items[list->count++] = *link;
}

bool link_failed(const struct link_result *link)
{
    return link->status != LINK_OK && link->status != LINK_UNMEASURED;
}

bool link_timed(const struct link_result *link)
{
    return link->status == LINK_OK && link->gbps > 0 && isfinite(link->gbps);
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

struct rates {
    double *values;
    size_t count;
};

static void add_rate(struct rates *rates, double gbps)
{
    rates->values = must_grow(rates->values, rates->count, sizeof(*rates->values));
    rates->values[rates->count++] = gbps;
}

static void median_by_node(const struct link_results *links, size_t node_count, bool receiving_too,
                           double *node_gbps)
{
    struct rates *rates = must_calloc(node_count, sizeof(*rates));
    for (size_t i = 0; i < links->count; i++) {
        const struct link_result *link = &links->items[i];
        if (!link_timed(link))
            continue;
        add_rate(&rates[link->from], link->gbps);
        if (receiving_too)
            add_rate(&rates[link->to], link->gbps);
    }
    for (size_t node = 0; node < node_count; node++) {
        node_gbps[node] = links_middle(rates[node].values, rates[node].count);
        free(rates[node].values);
    }
    free(rates);
}

double links_median(const struct link_results *links, size_t node_count)
{
    double *node_gbps = must_calloc(node_count, sizeof(*node_gbps));
    median_by_node(links, node_count, false, node_gbps);
    size_t timed = 0;
    for (size_t node = 0; node < node_count; node++)
        if (node_gbps[node] > 0)
            node_gbps[timed++] = node_gbps[node];
    double median = links_middle(node_gbps, timed);
    free(node_gbps);
    return median;
}

void links_node_rates(const struct link_results *links, size_t node_count, double *node_gbps)
{
    median_by_node(links, node_count, true, node_gbps);
}
