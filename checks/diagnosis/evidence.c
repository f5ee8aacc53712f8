/* evidence.c - what a survey knows of each link so far, and which links deserve another look.
 *
 * Planning works on pairs of nodes, since that is what gets measured. A pair is bad if any of its
 * links is, and a node is a suspect if half its pairs are. This only steers the measuring: who is
 * at fault is for blame.c to say. */
#include "checks/diagnosis/evidence.h"
#include "checks/diagnosis/links.h"

#include <math.h>
#include <stdlib.h>

enum { WITNESSES = 3 };

struct pair_state {
    struct node_pair nodes;
    bool bad;
    bool confirmed; /* every bad link of it has all its readings */
};

struct node_state {
    unsigned pairs, bad_pairs;
    unsigned witnesses; /* peers that are no suspects */
    unsigned sampled;   /* bad pairs chosen to stand for the node */
};

struct overview {
    size_t node_count, pair_count;
    struct node_state *nodes;
    struct pair_state *pairs; /* sorted */
};

static int compare_links(const void *one, const void *other)
{
    return link_compare(*(const struct link_result *const *)one,
                        *(const struct link_result *const *)other);
}

static void merge(struct evidence *evidence, struct link_result *known,
                  const struct link_result *fresh)
{
    if (known->status == LINK_CORRUPT)
        return;
    if (link_failed(known) && fresh->status == LINK_OK)
        link_results_add(&evidence->recovered, known);
    if (fresh->status != known->status || (link_timed(fresh) && fresh->gbps > known->gbps))
        *known = *fresh;
}

void evidence_add(struct evidence *evidence, const struct link_results *results)
{
    const struct link_result **fresh = must_calloc(results->count, sizeof(struct link_result *));
    size_t fresh_count = 0;
    for (size_t i = 0; i < results->count; i++) {
        const struct link_result *link = &results->items[i];
        if (link->status != LINK_UNMEASURED && link_valid(evidence->survey, link))
            fresh[fresh_count++] = link;
    }
    qsort(fresh, fresh_count, sizeof(struct link_result *), compare_links);

    const struct link_results *old = &evidence->links;
    struct link_result *links = must_calloc(old->count + fresh_count, sizeof(*links));
    unsigned *readings = must_calloc(old->count + fresh_count, sizeof(*readings));
    size_t count = 0;
    for (size_t i = 0, j = 0; i < old->count || j < fresh_count;) {
        if (j == fresh_count || (i < old->count && link_compare(&old->items[i], fresh[j]) <= 0)) {
            readings[count] = evidence->readings[i];
            links[count++] = old->items[i++];
            continue;
        }
        if (count > 0 && link_compare(&links[count - 1], fresh[j]) == 0)
            merge(evidence, &links[count - 1], fresh[j]);
        else
            links[count++] = *fresh[j];
        readings[count - 1] += link_timed(fresh[j++]);
    }
    free(fresh);
    free(evidence->links.items);
    free(evidence->readings);
    evidence->links = (struct link_results){links, count};
    evidence->readings = readings;
}

/* The rate below which a link would be reported. */
static double least_rate(const struct evidence *evidence, double median_gbps)
{
    return fmax(evidence->survey->floor_gbps, median_gbps * LINK_SLOW_SHARE);
}

static bool is_slow(const struct link_result *link, double least_gbps)
{
    return link_timed(link) && link->gbps < least_gbps;
}

static bool is_suspect(const struct node_state *node)
{
    return node->bad_pairs > 0 && node->bad_pairs * 2 >= node->pairs;
}

/* Bad means slower than `least_gbps`, or failed if that is 0. */
static struct overview overview_create(const struct evidence *evidence, double least_gbps)
{
    const struct link_results *links = &evidence->links;
    struct overview view = {.node_count = evidence->survey->node_count};
    view.nodes = must_calloc(view.node_count, sizeof(*view.nodes));
    view.pairs = must_calloc(links->count, sizeof(*view.pairs));

    for (size_t i = 0; i < links->count; i++) {
        const struct link_result *link = &links->items[i];
        if (i == 0 || !link_same_pair(link, link - 1))
            view.pairs[view.pair_count++] = (struct pair_state){link_pair(link), false, true};
        if (least_gbps > 0 ? is_slow(link, least_gbps) : link_failed(link)) {
            struct pair_state *pair = &view.pairs[view.pair_count - 1];
            pair->bad = true;
            pair->confirmed &= evidence->readings[i] >= EVIDENCE_SLOW_READINGS;
        }
    }
    for (size_t i = 0; i < view.pair_count; i++) {
        const struct pair_state *pair = &view.pairs[i];
        struct node_state *ends[] = {&view.nodes[pair->nodes.a], &view.nodes[pair->nodes.b]};
        for (size_t end = 0; end < COUNT_OF(ends); end++) {
            ends[end]->pairs++;
            ends[end]->bad_pairs += pair->bad;
        }
    }
    for (size_t i = 0; i < view.pair_count; i++) {
        struct node_state *a = &view.nodes[view.pairs[i].nodes.a];
        struct node_state *b = &view.nodes[view.pairs[i].nodes.b];
        a->witnesses += !is_suspect(b);
        b->witnesses += !is_suspect(a);
    }
    return view;
}

static void overview_destroy(struct overview *view)
{
    free(view->nodes);
    free(view->pairs);
}

static int compare_with_pair(const void *key, const void *item)
{
    const struct node_pair *one = key, *other = &((const struct pair_state *)item)->nodes;
    return one->a != other->a ? one->a - other->a : one->b - other->b;
}

static bool was_measured(const struct overview *view, int one, int other)
{
    struct node_pair key = {one < other ? one : other, one < other ? other : one};
    return bsearch(&key, view->pairs, view->pair_count, sizeof(*view->pairs), compare_with_pair);
}

/* Pairs each suspect that has too few witnesses with more. The healthy nodes take turns; where
 * they are too few to go round, the fault is the network's and more links would tell nothing. */
static void plan_witnesses(const struct overview *view, bool untested_too, struct node_pairs *out)
{
    int *healthy = must_calloc(view->node_count, sizeof(*healthy));
    size_t healthy_count = 0, turn = 0;
    for (size_t node = 0; node < view->node_count; node++)
        if (!is_suspect(&view->nodes[node]) && view->nodes[node].pairs)
            healthy[healthy_count++] = (int)node;
    /* A node that is still untested serves only where there are too few others. */
    for (size_t node = 0; node < view->node_count && healthy_count < WITNESSES; node++)
        if (!view->nodes[node].pairs)
            healthy[healthy_count++] = (int)node;

    size_t most_turns = healthy_count * SCHEDULE_DENSE_NODES;
    for (size_t node = 0; node < view->node_count && turn < most_turns; node++) {
        if (!is_suspect(&view->nodes[node]) && (view->nodes[node].pairs || !untested_too))
            continue;
        unsigned witnesses = view->nodes[node].witnesses;
        for (size_t tried = 0; tried < healthy_count && witnesses < WITNESSES; tried++) {
            int peer = healthy[turn++ % healthy_count];
            if (peer != (int)node && !was_measured(view, (int)node, peer)) {
                node_pairs_add(out, (int)node, peer);
                witnesses++;
            }
        }
    }
    free(healthy);
}

void evidence_plan_for_failures(const struct evidence *evidence, struct node_pairs *out)
{
    struct overview view = overview_create(evidence, 0);
    for (size_t i = 0; i < view.pair_count; i++)
        if (view.pairs[i].bad)
            node_pairs_add(out, view.pairs[i].nodes.a, view.pairs[i].nodes.b);
    /* A node that sat out the rounds so far may have only failed partners left. */
    plan_witnesses(&view, true, out);
    overview_destroy(&view);
}

void evidence_mark_failing(const struct evidence *evidence, bool *failing)
{
    struct overview view = overview_create(evidence, 0);
    for (size_t node = 0; node < view.node_count; node++)
        failing[node] = is_suspect(&view.nodes[node]);
    overview_destroy(&view);
}

static bool is_sampled_enough(const struct node_state *node)
{
    return is_suspect(node) && node->sampled >= WITNESSES;
}

/* Chooses among the bad pairs that join two suspects, or among the rest. */
static void plan_sample(struct overview *view, bool of_two_suspects, struct node_pairs *out)
{
    for (size_t i = 0; i < view->pair_count; i++) {
        const struct pair_state *pair = &view->pairs[i];
        struct node_state *a = &view->nodes[pair->nodes.a], *b = &view->nodes[pair->nodes.b];
        if (!pair->bad || (is_suspect(a) && is_suspect(b)) != of_two_suspects ||
            is_sampled_enough(a) || is_sampled_enough(b))
            continue;
        a->sampled++;
        b->sampled++;
        if (!pair->confirmed)
            node_pairs_add(out, pair->nodes.a, pair->nodes.b);
    }
}

void evidence_plan_for_slowness(const struct evidence *evidence, struct node_pairs *out)
{
    double median_gbps = links_median(&evidence->links, evidence->survey->node_count);
    if (median_gbps <= 0)
        return;
    struct overview view = overview_create(evidence, least_rate(evidence, median_gbps));
    plan_sample(&view, false, out);
    plan_sample(&view, true, out);
    plan_witnesses(&view, false, out);
    overview_destroy(&view);
}

void evidence_drop_unconfirmed(struct evidence *evidence, double median_gbps)
{
    double least_gbps = least_rate(evidence, median_gbps);
    for (size_t i = 0; i < evidence->links.count; i++) {
        struct link_result *link = &evidence->links.items[i];
        if (is_slow(link, least_gbps) && evidence->readings[i] < EVIDENCE_SLOW_READINGS)
            link->gbps = 0;
    }
}

void evidence_clear(struct evidence *evidence)
{
    free(evidence->links.items);
    free(evidence->readings);
    free(evidence->recovered.items);
    *evidence = (struct evidence){0};
}
