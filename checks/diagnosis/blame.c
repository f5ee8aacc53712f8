/* blame.c - decide which nodes, GPUs and links explain a set of link results.
 *
 * A link joins two ends, an end being a node or one of its GPUs. A bad link accuses its sender if
 * its receiver receives well from someone else, and the other way round. An end is a candidate,
 * as a sender or as a receiver, when it has two accusers or more, and more accusers than good
 * links. It is guilty when two of its accusers are no candidates themselves, so the halves of a
 * split network do not condemn each other. Bad links that no guilty end explains are reported as
 * links, or as the network if they are many. Good links over NVLink do not speak for an end that is
 * accused only on the network, nor the other way round.
 *
 * This is done three times, gravest first: for failed links, for links below the site's floor,
 * and for links far below the median of their like. What one pass explains, the next leaves out. */
#include "checks/diagnosis/blame.h"
#include "checks/diagnosis/links.h"
#include "checks/diagnosis/wording.h"

#include <stdlib.h>

enum { FEWEST_ACCUSERS = 2, MOST_NODE_FINDINGS = 8, MOST_LINK_FINDINGS = 3 };

enum pass { PASS_FAILED, PASS_FLOOR, PASS_SLOW, PASS_COUNT };
enum side { SENDER, RECEIVER, SIDE_COUNT };
enum grade { GRADE_NONE, GRADE_GOOD, GRADE_BAD, GRADE_EXPLAINED };

/* One end as a sender, or as a receiver, in the current pass. */
struct role {
    unsigned good, accusers, sound_accusers;
    unsigned good_on[MEDIUM_COUNT];
    bool accused_on[MEDIUM_COUNT];
};

struct end {
    struct role as[SIDE_COUNT];
};

struct trial {
    const struct survey *survey;
    const struct link_results *links;
    const struct link_medians *medians;
    struct findings *out;
    enum pass pass;
    bool delivery_only; /* it seeks nodes that deliver nothing, not even changed data */
    size_t *first_end;  /* by node, and one more: a node's own end, followed by its GPUs' */
    struct end *ends;
    enum grade *grades; /* by link */
    size_t good_links;
};

static struct end *end_of(const struct trial *trial, const struct link_result *link, enum side side)
{
    return side == SENDER ? &trial->ends[trial->first_end[link->from] + (link->from_gpu + 1)]
                          : &trial->ends[trial->first_end[link->to] + (link->to_gpu + 1)];
}

static struct role *role_of(const struct trial *trial, const struct link_result *link,
                            enum side side)
{
    return &end_of(trial, link, side)->as[side];
}

static bool is_candidate(const struct role *role)
{
    unsigned good = 0;
    for (enum link_medium medium = 0; medium < MEDIUM_COUNT; medium++)
        good += role->accused_on[medium] ? role->good_on[medium] : 0;
    return role->accusers >= FEWEST_ACCUSERS && role->accusers > good;
}

static bool is_guilty(const struct role *role)
{
    return is_candidate(role) && role->sound_accusers >= FEWEST_ACCUSERS;
}

static bool end_is_guilty(const struct end *end)
{
    return is_guilty(&end->as[SENDER]) || is_guilty(&end->as[RECEIVER]);
}

static enum grade grade_link(const struct trial *trial, const struct link_result *link)
{
    if (trial->delivery_only && link->status == LINK_CORRUPT)
        return GRADE_GOOD;
    if (trial->pass == PASS_FAILED)
        return link_failed(link) ? GRADE_BAD : link->status == LINK_OK ? GRADE_GOOD : GRADE_NONE;
    if (!link_timed(link))
        return GRADE_NONE;
    const struct survey *survey = trial->survey;
    double least = trial->pass == PASS_FLOOR
                       ? survey->floor_gbps * link_floor_share(survey, link)
                       : link_usual_gbps(survey, trial->medians, link) * LINK_SLOW_SHARE;
    return link_possible_gbps(link) < least ? GRADE_BAD : GRADE_GOOD;
}

static void grade_links(struct trial *trial)
{
    trial->good_links = 0;
    for (size_t i = 0; i < trial->links->count; i++) {
        if (trial->grades[i] == GRADE_EXPLAINED)
            continue;
        const struct link_result *link = &trial->links->items[i];
        enum grade grade = trial->grades[i] = grade_link(trial, link);
        trial->good_links += grade == GRADE_GOOD;
        enum link_medium medium = survey_medium(trial->survey, link->from, link->to);
        for (enum side side = SENDER; side < SIDE_COUNT; side++) {
            struct role *role = role_of(trial, link, side);
            role->good += grade == GRADE_GOOD;
            role->good_on[medium] += grade == GRADE_GOOD;
            role->accused_on[medium] |= grade == GRADE_BAD;
        }
    }
}

/* Who is sound is known only once all the accusers are counted, so this runs twice. */
static void count_accusers(struct trial *trial, bool sound)
{
    for (size_t i = 0; i < trial->links->count; i++) {
        if (trial->grades[i] != GRADE_BAD)
            continue;
        const struct link_result *link = &trial->links->items[i];
        for (enum side side = SENDER; side < SIDE_COUNT; side++) {
            struct role *accused = role_of(trial, link, side);
            const struct role *witness = role_of(trial, link, side == SENDER ? RECEIVER : SENDER);
            if (!witness->good)
                continue;
            if (sound)
                accused->sound_accusers += !is_candidate(witness);
            else
                accused->accusers++;
        }
    }
}

/* Of failures the commonest, and the most telling on a tie. */
static enum symptom symptom_of(const struct trial *trial, const struct link_results *bad)
{
    if (trial->pass != PASS_FAILED)
        return trial->pass == PASS_FLOOR ? SYMPTOM_BELOW_FLOOR : SYMPTOM_SLOW;
    size_t unreachable = 0, stalled = 0, corrupt = 0;
    for (size_t i = 0; i < bad->count; i++) {
        unreachable += bad->items[i].status == LINK_UNREACHABLE;
        stalled += bad->items[i].status == LINK_STALLED;
        corrupt += bad->items[i].status == LINK_CORRUPT;
    }
    if (corrupt >= stalled && corrupt >= unreachable)
        return SYMPTOM_CORRUPT;
    return stalled >= unreachable ? SYMPTOM_STALLED : SYMPTOM_UNREACHABLE;
}

static struct bad_links bad_links_of(const struct trial *trial, const struct link_results *bad)
{
    return (struct bad_links){.survey = trial->survey,
                              .symptom = symptom_of(trial, bad),
                              .links = bad,
                              .good_links = trial->good_links,
                              .medians = trial->medians};
}

/* Is one of the node's tested GPUs innocent? Then the fault lies with the others. */
static bool has_sound_gpu(const struct trial *trial, size_t node)
{
    for (size_t i = trial->first_end[node] + 1; i < trial->first_end[node + 1]; i++) {
        const struct end *end = &trial->ends[i];
        if (!end_is_guilty(end) && end->as[SENDER].good && end->as[RECEIVER].good)
            return true;
    }
    return false;
}

/* One finding for all the nodes that have the same symptom. */
static void report_node_groups(const struct trial *trial, const struct link_results *by_node)
{
    for (enum symptom symptom = 0; symptom < SYMPTOM_COUNT; symptom++) {
        struct link_results bad = {0};
        struct strlist names = {0};
        for (size_t node = 0; node < trial->survey->node_count; node++) {
            if (!by_node[node].count || symptom_of(trial, &by_node[node]) != symptom)
                continue;
            strlist_add(&names, trial->survey->nodes[node].name);
            for (size_t i = 0; i < by_node[node].count; i++)
                link_results_add(&bad, &by_node[node].items[i]);
        }
        if (names.count) {
            struct bad_links seen = bad_links_of(trial, &bad);
            wording_nodes(&seen, &names, trial->out);
        }
        strlist_clear(&names);
        free(bad.items);
    }
}

static void report_nodes(const struct trial *trial, const struct link_results *by_node)
{
    size_t culprits = 0;
    for (size_t node = 0; node < trial->survey->node_count; node++)
        culprits += by_node[node].count > 0;
    if (culprits > MOST_NODE_FINDINGS) {
        report_node_groups(trial, by_node);
        return;
    }
    for (size_t node = 0; node < trial->survey->node_count; node++) {
        if (!by_node[node].count)
            continue;
        struct bad_links seen = bad_links_of(trial, &by_node[node]);
        wording_node(&seen, (int)node, has_sound_gpu(trial, node), trial->out);
    }
}

static int compare_links(const void *one, const void *other)
{
    return link_compare(one, other);
}

static void report_links(const struct trial *trial, struct link_results *bad)
{
    if (!bad->count)
        return;
    qsort(bad->items, bad->count, sizeof(*bad->items), compare_links);
    unsigned *bad_peers = must_calloc(trial->survey->node_count, sizeof(*bad_peers));
    size_t pairs = 0;
    for (size_t i = 0; i < bad->count; i++) {
        if (i > 0 && link_same_pair(&bad->items[i], &bad->items[i - 1]))
            continue;
        pairs++;
        bad_peers[bad->items[i].from]++;
        bad_peers[bad->items[i].to]++;
    }

    if (pairs > MOST_LINK_FINDINGS || (pairs > 1 && !trial->good_links)) {
        struct bad_links seen = bad_links_of(trial, bad);
        wording_network(&seen, trial->out);
        free(bad_peers);
        return;
    }
    for (size_t first = 0, next = 0; first < bad->count; first = next) {
        while (next < bad->count && link_same_pair(&bad->items[first], &bad->items[next]))
            next++;
        struct link_results of_pair = {&bad->items[first], next - first};
        struct bad_links seen = bad_links_of(trial, &of_pair);
        /* Leaving out either end avoids the link; the end that has more bad links cures more. */
        struct node_pair pair = link_pair(of_pair.items);
        wording_link(&seen, bad_peers[pair.a] > bad_peers[pair.b] ? pair.a : pair.b, trial->out);
    }
    free(bad_peers);
}

static bool stands_alone(const struct trial *trial, const struct link_result *link)
{
    return trial->pass != PASS_SLOW ||
           link_possible_gbps(link) <
               link_usual_gbps(trial->survey, trial->medians, link) * LINK_LONE_SLOW_SHARE;
}

static void report(struct trial *trial)
{
    size_t node_count = trial->survey->node_count;
    struct link_results *by_node = must_calloc(node_count, sizeof(*by_node));
    struct link_results unexplained = {0};

    for (size_t i = 0; i < trial->links->count; i++) {
        const struct link_result *link = &trial->links->items[i];
        bool bad = trial->grades[i] == GRADE_BAD;
        bool touches_culprit = end_is_guilty(end_of(trial, link, SENDER)) ||
                               end_is_guilty(end_of(trial, link, RECEIVER));
        if (trial->delivery_only && !touches_culprit)
            continue;
        if (bad || touches_culprit)
            trial->grades[i] = GRADE_EXPLAINED;
        if (!bad)
            continue;
        bool sender = is_guilty(role_of(trial, link, SENDER));
        bool receiver = is_guilty(role_of(trial, link, RECEIVER));
        if (sender != receiver)
            link_results_add(&by_node[sender ? link->from : link->to], link);
        else if (!touches_culprit && stands_alone(trial, link))
            link_results_add(&unexplained, link);
    }
    report_nodes(trial, by_node);
    report_links(trial, &unexplained);

    for (size_t node = 0; node < node_count; node++)
        free(by_node[node].items);
    free(by_node);
    free(unexplained.items);
}

/* With no good link to compare, one that corrupts data still shows that its ends deliver some. */
static bool only_corrupt_links_deliver(const struct link_results *links)
{
    bool corrupt = false;
    for (size_t i = 0; i < links->count; i++) {
        if (links->items[i].status == LINK_OK)
            return false;
        corrupt |= links->items[i].status == LINK_CORRUPT;
    }
    return corrupt;
}

static void run_pass(struct trial *trial)
{
    trial->ends = must_calloc(trial->first_end[trial->survey->node_count], sizeof(*trial->ends));
    grade_links(trial);
    count_accusers(trial, false);
    count_accusers(trial, true);
    report(trial);
    free(trial->ends);
    trial->delivery_only = false;
}

void blame_links(const struct survey *survey, const struct link_results *links,
                 const struct link_medians *medians, struct findings *out)
{
    struct trial trial = {.survey = survey, .links = links, .medians = medians, .out = out};
    trial.first_end = must_calloc(survey->node_count + 1, sizeof(*trial.first_end));
    for (size_t node = 0; node < survey->node_count; node++)
        trial.first_end[node + 1] = trial.first_end[node] + 1 + survey->nodes[node].gpu_count;
    trial.grades = must_calloc(links->count, sizeof(*trial.grades));

    trial.delivery_only = only_corrupt_links_deliver(links);
    if (trial.delivery_only)
        run_pass(&trial);
    for (trial.pass = PASS_FAILED; trial.pass < PASS_COUNT; trial.pass++)
        run_pass(&trial);
    free(trial.grades);
    free(trial.first_end);
}
