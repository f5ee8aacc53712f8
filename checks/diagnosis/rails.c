/* rails.c - find the GPUs whose network adapters lag behind both their rail and their node.
 *
 * An adapter at half its rate is within what load and distance do to a single link. So a GPU is
 * rated by its best reading with any peer, which load cannot raise. That is held against the same
 * rail on other nodes, since rails may differ by design, and then against how the node's other
 * rails do, since a busy or distant node is slower on all of them. */
#include "checks/diagnosis/links.h"
#include "checks/diagnosis/rails.h"

#include <math.h>
#include <stdlib.h>

/* Between half, and what healthy adapters differ by. */
#define LAG_SHARE 0.65

struct adapter {
    struct rail_lag seen;
    size_t peer_count; /* up to two: with one peer, the rate may be that peer's */
    int rail;
    double possible_gbps; /* the best by link_possible_gbps() */
};

static void add_reading(struct adapter *adapter, int peer, const struct link_result *link)
{
    struct rail_lag *seen = &adapter->seen;
    seen->gbps = fmax(seen->gbps, link->gbps);
    adapter->possible_gbps = fmax(adapter->possible_gbps, link_possible_gbps(link));
    if (adapter->peer_count == 0 || (adapter->peer_count == 1 && seen->peers[0] != peer))
        seen->peers[adapter->peer_count++] = peer;
}

static int by_rail_and_rate(const void *left, const void *right)
{
    const struct adapter *a = left, *b = right;
    if (a->rail != b->rail)
        return a->rail - b->rail;
    return (a->seen.gbps > b->seen.gbps) - (a->seen.gbps < b->seen.gbps);
}

static int by_node_and_gpu(const void *left, const void *right)
{
    const struct adapter *a = left, *b = right;
    return a->seen.node != b->seen.node ? a->seen.node - b->seen.node : a->seen.gpu - b->seen.gpu;
}

/* A new array of the adapters that were timed along their rail with two peers or more. */
static struct adapter *rate_adapters(const struct survey *survey, const struct link_results *links,
                                     size_t *count)
{
    size_t *first = must_calloc(survey->node_count + 1, sizeof(*first));
    for (size_t node = 0; node < survey->node_count; node++)
        first[node + 1] = first[node] + survey->nodes[node].gpu_count;
    struct adapter *adapters = must_calloc(first[survey->node_count], sizeof(*adapters));
    for (size_t i = 0; i < links->count; i++) {
        const struct link_result *link = &links->items[i];
        if (!link_timed(link) || link->from_gpu < 0 || link->to_gpu < 0 ||
            link_path(survey, link) != PATH_NETWORK)
            continue;
        add_reading(&adapters[first[link->from] + link->from_gpu], link->to, link);
        add_reading(&adapters[first[link->to] + link->to_gpu], link->from, link);
    }
    *count = 0;
    for (int node = 0; node < (int)survey->node_count; node++) {
        for (int gpu = 0; gpu < (int)survey->nodes[node].gpu_count; gpu++) {
            struct adapter adapter = adapters[first[node] + gpu];
            adapter.seen.node = node;
            adapter.seen.gpu = gpu;
            adapter.rail = survey_rail(&survey->nodes[node], gpu);
            if (adapter.peer_count > 1)
                adapters[(*count)++] = adapter;
        }
    }
    free(first);
    return adapters;
}

static void rate_rails(struct adapter *adapters, size_t count)
{
    qsort(adapters, count, sizeof(*adapters), by_rail_and_rate);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && adapters[end].rail == adapters[first].rail)
            end++;
        for (size_t i = first; i < end; i++)
            adapters[i].seen.rail_gbps = adapters[(first + end) / 2].seen.gbps;
    }
    qsort(adapters, count, sizeof(*adapters), by_node_and_gpu);
}

static double share_of_rail(const struct adapter *adapter)
{
    return adapter->seen.gbps / adapter->seen.rail_gbps;
}

static void add_lags_of_node(const struct adapter *adapters, size_t count, struct rail_lags *out)
{
    double *shares = must_calloc(count, sizeof(*shares));
    for (size_t i = 0; i < count; i++)
        shares[i] = share_of_rail(&adapters[i]);
    double least = LAG_SHARE * fmin(1, links_middle(shares, count));
    for (size_t i = 0; i < count; i++) {
        if (adapters[i].possible_gbps / adapters[i].seen.rail_gbps >= least)
            continue;
        out->items = must_grow(out->items, out->count, sizeof(*out->items));
        out->items[out->count++] = adapters[i].seen;
    }
    free(shares);
}

struct rail_lags rails_find_lags(const struct survey *survey, const struct link_results *links)
{
    struct rail_lags lags = {0};
    size_t count;
    struct adapter *adapters = rate_adapters(survey, links, &count);
    rate_rails(adapters, count);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && adapters[end].seen.node == adapters[first].seen.node)
            end++;
        add_lags_of_node(&adapters[first], end - first, &lags);
    }
    free(adapters);
    return lags;
}
