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
    enum link_medium medium;
    bool bad;
    bool confirmed; /* every bad link of it has all its readings */
};

/* Of a node's pairs on one medium. */
struct tally {
    unsigned pairs, bad_pairs;
    unsigned witnesses; /* peers that are no suspects */
};

struct node_state {
    struct tally all, on[MEDIUM_COUNT];
    unsigned sampled; /* bad pairs chosen to stand for the node */
};

struct overview {
    const struct survey *survey;
    size_t node_count, pair_count;
    struct node_state *nodes;
    struct pair_state *pairs; /* sorted */
};

static int compare_links(const void *one, const void *other)
{
    return link_compare(*(const struct link_result *const *)one,
                        *(const struct link_result *const *)other);
}

/* `readings` counts the earlier timings. */
static void merge(struct evidence *evidence, struct link_result *known, unsigned readings,
                  const struct link_result *fresh)
{
    if (known->status == LINK_CORRUPT)
        return;
    if (link_failed(known) && fresh->status == LINK_OK)
        link_results_add(&evidence->recovered, known);
    if (link_timed(known) && link_timed(fresh))
        link_add_reading(known, readings, fresh);
    else if (fresh->status != known->status || link_timed(fresh))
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
            merge(evidence, &links[count - 1], readings[count - 1], fresh[j]);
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

/* Would it be reported, unless a starved CPU explains it? */
static bool is_slow(const struct survey *survey, const struct link_medians *medians,
                    const struct link_result *link)
{
    return link_timed(link) &&
           link->gbps < fmax(survey->floor_gbps * link_floor_share(survey, link),
                             link_usual_gbps(survey, medians, link) * LINK_SLOW_SHARE);
}

static bool is_half_bad(const struct tally *tally)
{
    return tally->bad_pairs > 0 && tally->bad_pairs * 2 >= tally->pairs;
}

static bool is_suspect(const struct node_state *node)
{
    return is_half_bad(&node->all);
}

static void tally_pairs(struct overview *view)
{
    for (size_t i = 0; i < view->pair_count; i++) {
        const struct pair_state *pair = &view->pairs[i];
        struct node_state *a = &view->nodes[pair->nodes.a], *b = &view->nodes[pair->nodes.b];
        struct tally *tallies[] = {&a->all, &b->all, &a->on[pair->medium], &b->on[pair->medium]};
        for (size_t j = 0; j < COUNT_OF(tallies); j++) {
            tallies[j]->pairs++;
            tallies[j]->bad_pairs += pair->bad;
        }
    }
    for (size_t i = 0; i < view->pair_count; i++) {
        const struct pair_state *pair = &view->pairs[i];
        struct node_state *a = &view->nodes[pair->nodes.a], *b = &view->nodes[pair->nodes.b];
        a->on[pair->medium].witnesses += !is_suspect(b);
        b->on[pair->medium].witnesses += !is_suspect(a);
    }
}

/* Bad means slow by `medians`, or failed if that is NULL. */
static struct overview overview_create(const struct evidence *evidence,
                                       const struct link_medians *medians)
{
    const struct survey *survey = evidence->survey;
    const struct link_results *links = &evidence->links;
    struct overview view = {.survey = survey, .node_count = survey->node_count};
    view.nodes = must_calloc(view.node_count, sizeof(*view.nodes));
    view.pairs = must_calloc(links->count, sizeof(*view.pairs));

    for (size_t i = 0; i < links->count; i++) {
        const struct link_result *link = &links->items[i];
        if (i == 0 || !link_same_pair(link, link - 1))
            view.pairs[view.pair_count++] = (struct pair_state){
                link_pair(link), survey_medium(survey, link->from, link->to), .confirmed = true};
        if (medians ? is_slow(survey, medians, link) : link_failed(link)) {
            struct pair_state *pair = &view.pairs[view.pair_count - 1];
            pair->bad = true;
            pair->confirmed &= evidence->readings[i] >= EVIDENCE_SLOW_READINGS;
        }
    }
    tally_pairs(&view);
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

static bool has_medium(const struct overview *view, size_t node, enum link_medium medium)
{
    const char *fabric = view->survey->nodes[node].fabric;
    return medium == MEDIUM_NETWORK || (fabric && *fabric);
}

/* Finds more witnesses for each node whose pairs on a medium are half bad. The healthy nodes take
 * turns; where they are too few to go round, the fault is the network's and more links would tell
 * nothing. */
static void plan_witnesses(const struct overview *view, bool untested_too, struct node_pairs *out)
{
    int *healthy = must_calloc(view->node_count, sizeof(*healthy));
    size_t healthy_count = 0, turn = 0;
    for (size_t node = 0; node < view->node_count; node++)
        if (!is_suspect(&view->nodes[node]) && view->nodes[node].all.pairs)
            healthy[healthy_count++] = (int)node;
    /* A node that is still untested serves only where there are too few others. */
    for (size_t node = 0; node < view->node_count && healthy_count < WITNESSES; node++)
        if (!view->nodes[node].all.pairs)
            healthy[healthy_count++] = (int)node;

    size_t most_turns = healthy_count * SCHEDULE_DENSE_NODES;
    for (size_t node = 0; node < view->node_count && turn < most_turns; node++) {
        const struct node_state *state = &view->nodes[node];
        bool untested = untested_too && !state->all.pairs;
        for (enum link_medium medium = 0; medium < MEDIUM_COUNT; medium++) {
            if (!is_half_bad(&state->on[medium]) && !(untested && has_medium(view, node, medium)))
                continue;
            unsigned witnesses = state->on[medium].witnesses;
            for (size_t tried = 0; tried < healthy_count && witnesses < WITNESSES; tried++) {
                int peer = healthy[turn++ % healthy_count];
                if (peer != (int)node && survey_medium(view->survey, (int)node, peer) == medium &&
                    !was_measured(view, (int)node, peer)) {
                    node_pairs_add(out, (int)node, peer);
                    witnesses++;
                }
            }
        }
    }
    free(healthy);
}

void evidence_plan_for_failures(const struct evidence *evidence, struct node_pairs *out)
{
    struct overview view = overview_create(evidence, NULL);
    for (size_t i = 0; i < view.pair_count; i++)
        if (view.pairs[i].bad)
            node_pairs_add(out, view.pairs[i].nodes.a, view.pairs[i].nodes.b);
    /* A node that sat out the rounds so far may have only failed partners left. */
    plan_witnesses(&view, true, out);
    overview_destroy(&view);
}

void evidence_mark_failing(const struct evidence *evidence, bool *failing)
{
    struct overview view = overview_create(evidence, NULL);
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

/* How often the lagging GPU's link to that peer was timed. */
static unsigned count_readings(const struct evidence *evidence, const struct rail_lag *lag,
                               int peer)
{
    const struct link_results *links = &evidence->links;
    const struct link_result least = {lag->node, peer, lag->gpu, .to_gpu = -1};
    size_t low = 0, high = links->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (link_compare(&links->items[middle], &least) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    bool found = low < links->count && links->items[low].from == lag->node &&
                 links->items[low].to == peer && links->items[low].from_gpu == lag->gpu;
    return found ? evidence->readings[low] : 0;
}

static void plan_for_lags(const struct evidence *evidence, struct node_pairs *out)
{
    struct rail_lags lags = rails_find_lags(evidence->survey, &evidence->links);
    for (size_t i = 0; i < lags.count; i++) {
        const struct rail_lag *lag = &lags.items[i];
        for (size_t j = 0; j < COUNT_OF(lag->peers); j++)
            if (count_readings(evidence, lag, lag->peers[j]) < EVIDENCE_SLOW_READINGS)
                node_pairs_add(out, lag->node, lag->peers[j]);
    }
    free(lags.items);
}

void evidence_plan_for_slowness(const struct evidence *evidence, struct node_pairs *out)
{
    struct link_medians medians = links_medians(evidence->survey, &evidence->links);
    struct overview view = overview_create(evidence, &medians);
    plan_sample(&view, false, out);
    plan_sample(&view, true, out);
    plan_witnesses(&view, false, out);
    overview_destroy(&view);
    plan_for_lags(evidence, out);
}

struct rail_lags evidence_confirmed_lags(const struct evidence *evidence)
{
    struct rail_lags lags = rails_find_lags(evidence->survey, &evidence->links);
    size_t kept = 0;
    for (size_t i = 0; i < lags.count; i++) {
        const struct rail_lag *lag = &lags.items[i];
        if (count_readings(evidence, lag, lag->peers[0]) >= EVIDENCE_SLOW_READINGS &&
            count_readings(evidence, lag, lag->peers[1]) >= EVIDENCE_SLOW_READINGS)
            lags.items[kept++] = *lag;
    }
    lags.count = kept;
    return lags;
}

void evidence_drop_unconfirmed(struct evidence *evidence, const struct link_medians *medians)
{
    for (size_t i = 0; i < evidence->links.count; i++) {
        struct link_result *link = &evidence->links.items[i];
        if (is_slow(evidence->survey, medians, link) &&
            evidence->readings[i] < EVIDENCE_SLOW_READINGS)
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
