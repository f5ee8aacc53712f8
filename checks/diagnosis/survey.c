/* survey.c - test the links between a step's nodes, and name what is at fault.
 *
 * First the schedule is measured. Links that failed get one second look, with little patience, so
 * that a dead link costs one long wait and one short one. Links that seem slow are timed several
 * times more, alone where their number allows, and keep their best reading. Only what survives
 * that reaches blame_links(). */
#include "checks/diagnosis/blame.h"
#include "checks/diagnosis/evidence.h"
#include "checks/diagnosis/links.h"
#include "checks/diagnosis/survey.h"
#include "checks/diagnosis/wording.h"

#include <math.h>
#include <stdint.h>
#include <stdlib.h>

#define SECOND_LOOK_SECONDS 2.0

enum {
    /* Up to this many slow pairs are timed one at a time; more share that many rounds. */
    ROUNDS_PER_LOOK = 12,
    /* Leaves room for links that come under suspicion only after the first looks. */
    MOST_LOOKS = 2 * EVIDENCE_SLOW_READINGS + 2,
    /* How often the timed schedule runs into a failure before the rest of it is given up. */
    MOST_FAILED_RUNS = 3,
};

static double short_patience(const struct survey *survey)
{
    return fmin(survey->patience, SECOND_LOOK_SECONDS);
}

static void add_schedule(const struct survey *survey, struct node_pairs *pairs)
{
    size_t rounds = schedule_rounds(survey->node_count, survey->every_pair);
    for (size_t round = 0; round < rounds; round++)
        schedule_round(survey->node_count, survey->every_pair, round, pairs);
}

/* Measures and empties `pairs`: all at once for reach, and at most `width` at once for time. */
static bool look(struct evidence *evidence, enum survey_test test, struct node_pairs *pairs,
                 size_t width, double patience)
{
    const struct survey *survey = evidence->survey;
    struct link_results results = {0};
    bool alive = true;
    node_pairs_tidy(pairs);
    if (test == SURVEY_REACH && pairs->count)
        alive =
            survey->measure(survey->context, test, pairs->items, pairs->count, patience, &results);
    while (test == SURVEY_TIME && alive && pairs->count) {
        struct node_pairs round = {0};
        schedule_take_round(pairs, survey->node_count, width, &round);
        alive =
            survey->measure(survey->context, test, round.items, round.count, patience, &results);
        free(round.items);
    }
    evidence_add(evidence, &results);
    free(results.items);
    free(pairs->items);
    *pairs = (struct node_pairs){0};
    return alive;
}

static size_t count_failed(const struct link_results *links)
{
    size_t failed = 0;
    for (size_t i = 0; i < links->count; i++)
        failed += link_failed(&links->items[i]);
    return failed;
}

/* Did a link from index `first` on use up the patience? */
static bool any_hung(const struct link_results *links, size_t first)
{
    for (size_t i = first; i < links->count; i++)
        if (links->items[i].status == LINK_UNREACHABLE || links->items[i].status == LINK_STALLED)
            return true;
    return false;
}

/* Times the schedule from `*round` on, without the nodes that are known to fail. It pauses after a
 * round in which a link hung, because a dead node would make every further round wait as well. */
static bool time_schedule(struct evidence *evidence, size_t *round)
{
    const struct survey *survey = evidence->survey;
    size_t rounds = schedule_rounds(survey->node_count, survey->every_pair);
    bool *failing = must_calloc(survey->node_count, sizeof(*failing));
    evidence_mark_failing(evidence, failing);

    struct link_results results = {0};
    bool alive = true, hung = false;
    while (alive && !hung && *round < rounds) {
        struct node_pairs pairs = {0};
        size_t first = results.count, kept = 0;
        schedule_round(survey->node_count, survey->every_pair, (*round)++, &pairs);
        for (size_t i = 0; i < pairs.count; i++)
            if (!failing[pairs.items[i].a] && !failing[pairs.items[i].b])
                pairs.items[kept++] = pairs.items[i];
        alive = !kept || survey->measure(survey->context, SURVEY_TIME, pairs.items, kept,
                                         survey->patience, &results);
        hung = any_hung(&results, first);
        free(pairs.items);
    }
    evidence_add(evidence, &results);
    free(results.items);
    free(failing);
    return alive;
}

static bool look_at_failures(struct evidence *evidence, enum survey_test test)
{
    if (!count_failed(&evidence->links))
        return true;
    struct node_pairs pairs = {0};
    evidence_plan_for_failures(evidence, &pairs);
    return look(evidence, test, &pairs, SIZE_MAX, short_patience(evidence->survey));
}

static bool look_at_slowness(struct evidence *evidence)
{
    for (int looks = 0; looks < MOST_LOOKS && !count_failed(&evidence->links); looks++) {
        struct node_pairs pairs = {0};
        evidence_plan_for_slowness(evidence, &pairs);
        if (!pairs.count)
            break;
        size_t width = (pairs.count + ROUNDS_PER_LOOK - 1) / ROUNDS_PER_LOOK;
        if (!look(evidence, SURVEY_TIME, &pairs, width, evidence->survey->patience) ||
            !look_at_failures(evidence, SURVEY_TIME))
            return false;
    }
    return true;
}

static bool gather_reach(struct evidence *evidence)
{
    struct node_pairs pairs = {0};
    add_schedule(evidence->survey, &pairs);
    return look(evidence, SURVEY_REACH, &pairs, SIZE_MAX, evidence->survey->patience) &&
           look_at_failures(evidence, SURVEY_REACH);
}

static bool gather_times(struct evidence *evidence)
{
    size_t rounds = schedule_rounds(evidence->survey->node_count, evidence->survey->every_pair);
    for (size_t round = 0, failed_runs = 0; round < rounds && failed_runs < MOST_FAILED_RUNS;) {
        size_t failures = count_failed(&evidence->links);
        if (!time_schedule(evidence, &round))
            return false;
        if (count_failed(&evidence->links) > failures && !look_at_failures(evidence, SURVEY_TIME))
            return false;
        failed_runs += count_failed(&evidence->links) > 0;
    }
    return look_at_slowness(evidence);
}

static bool is_named(const struct findings *findings, size_t first, const char *node)
{
    for (size_t i = first; i < findings->count; i++)
        if (strlist_has(&findings->items[i]->nodes, node))
            return true;
    return false;
}

static void judge(struct evidence *evidence, struct findings *out)
{
    const struct survey *survey = evidence->survey;
    struct link_medians medians = links_medians(survey, &evidence->links);
    struct rail_lags lags = evidence_confirmed_lags(evidence);
    size_t first = out->count, kept = 0;
    evidence_drop_unconfirmed(evidence, &medians);
    blame_links(survey, &evidence->links, &medians, out);

    for (size_t i = 0; i < lags.count; i++)
        if (!is_named(out, first, survey->nodes[lags.items[i].node].name))
            lags.items[kept++] = lags.items[i];
    lags.count = kept;
    if (lags.count)
        wording_rails(survey, &lags, out);
    free(lags.items);

    if (evidence->recovered.count && !count_failed(&evidence->links))
        wording_recovered(survey, &evidence->recovered, out);
}

bool survey_run(const struct survey *survey, enum survey_test test, struct findings *out,
                struct survey_rates *rates)
{
    struct evidence evidence = {.survey = survey};
    bool alive = test == SURVEY_REACH ? gather_reach(&evidence) : gather_times(&evidence);
    if (rates && rates->node_gbps)
        links_node_rates(&evidence.links, survey->node_count, rates->node_gbps);
    if (alive)
        judge(&evidence, out);
    if (rates)
        rates->pair_gbps = alive ? links_highest_floor(survey, &evidence.links) : 0;
    evidence_clear(&evidence);
    return alive;
}

bool survey_follow_up(const struct survey *survey, const struct link_results *seen,
                      struct findings *out)
{
    struct evidence evidence = {.survey = survey};
    evidence_add(&evidence, seen);

    struct node_pairs pairs = {0};
    for (size_t i = 0; i < seen->count; i++)
        if (link_valid(survey, &seen->items[i]))
            node_pairs_add(&pairs, seen->items[i].from, seen->items[i].to);
    /* The schedule supplies the good links, without which no node can be told from its peers. */
    add_schedule(survey, &pairs);
    bool alive = look(&evidence, SURVEY_REACH, &pairs, SIZE_MAX, short_patience(survey));
    if (alive)
        blame_links(survey, &evidence.links, &(struct link_medians){0}, out);
    evidence_clear(&evidence);
    return alive;
}
