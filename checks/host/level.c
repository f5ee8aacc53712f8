/* level.c - rank 0's side of the host network check.
 *
 * Reach comes first, since it tries all links at once and so finds any number of dead ones in one
 * wait. The timed pairs then tell how much the all-reduce can move in the time that it is given.
 * When an all-reduce stalls, every node waits for some other, so their complaints only say which
 * links to test again. */
#include "checks/diagnosis/links.h"
#include "checks/host/allreduce.h"
#include "checks/host/level.h"
#include "checks/host/round.h"
#include "common/base/hostlist.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

#define MIB 1048576.0

/* The all-reduce is sized to take this long on the slowest link, within these sizes. */
#define USUAL_SECONDS 0.08
#define USUAL_BYTES_OVER_ALL_NODES (20 * MIB)
#define USUAL_BYTES_AT_LEAST (MIB / 4)
#define FULL_SECONDS 2.0
#define FULL_BYTES (64 * MIB)
#define CHUNK_BYTES_PER_NODE (MIB / 4)

enum { ALLREDUCE_ATTEMPTS = 2 };

struct run {
    const struct host_level *level;
    struct findings *out;
    struct survey survey;
    int *node_at, *place_of; /* the survey numbers the nodes that take part by their place */
    int tag;
    bool stopped; /* a node failed to answer, or cannot do its part */
    bool helper_lost;
    double slowest_gbps; /* of any reading; infinite before the first */
};

/* What all the answers to an all-reduce come to. */
struct outcome {
    double bytes, seconds;
    bool finished;
    bool ran_out; /* of time, while data was still moving */
    struct link_results failures;
    struct strlist wrong_nodes;
    int most_wrong;
};

static int next_tag(struct run *run)
{
    return run->tag = run->tag == INT_MAX ? 0 : run->tag + 1;
}

static void ask(struct run *run, struct round *round, const char *what)
{
    run->stopped = !round_ask(round, what, run->out);
    run->helper_lost = round->lost;
}

static const struct link_result *find_trouble(const struct answer *answer, int from, int to)
{
    for (size_t i = 0; i < answer->troubles.count; i++)
        if (answer->troubles.items[i].from == from && answer->troubles.items[i].to == to)
            return &answer->troubles.items[i];
    return NULL;
}

static void add_link(const struct run *run, struct link_result link, struct link_results *out)
{
    int count = (int)run->level->node_count;
    link.from = link.from < count ? run->place_of[link.from] : -1;
    link.to = link.to < count ? run->place_of[link.to] : -1;
    if (link.from >= 0 && link.to >= 0)
        link_results_add(out, &link);
}

static void add_result(struct run *run, const struct round *round, int from, int to,
                       struct link_results *out)
{
    const struct link_result *trouble = find_trouble(&round->answers[from], from, to);
    if (!trouble)
        trouble = find_trouble(&round->answers[to], from, to);
    if (trouble) {
        add_link(run, *trouble, out);
        return;
    }
    struct link_result link = {
        .from = from, .to = to, .from_gpu = -1, .to_gpu = -1, .status = LINK_OK};
    if (round->orders[from].task == TASK_TIME) {
        link.gbps = round->answers[to].gbps;
        link.starved = link_starvation(round->answers[from].sender_starved,
                                       round->answers[to].receiver_starved);
        if (link.gbps <= 0)
            return;
        run->slowest_gbps = fmin(run->slowest_gbps, link.gbps);
    }
    add_link(run, link, out);
}

static bool measure(void *context, enum survey_test test, const struct node_pair *pairs,
                    size_t count, double patience, struct link_results *out)
{
    struct run *run = context;
    bool reach = test == SURVEY_REACH;
    /* Reach leaves a slow link some time beyond the patience; timing waits once each way. */
    struct order common = {.task = reach ? TASK_REACH : TASK_TIME,
                           .tag = next_tag(run),
                           .patience = patience,
                           .seconds = (reach ? patience : 2 * patience) + 1};
    struct round round = round_create(run->level, &common);
    for (size_t i = 0; i < count; i++) {
        round_add_peer(&round, run->node_at[pairs[i].a], run->node_at[pairs[i].b]);
        round_add_peer(&round, run->node_at[pairs[i].b], run->node_at[pairs[i].a]);
    }
    ask(run, &round, reach ? "the nodes to reach each other" : "links to be timed");
    for (size_t node = 0; !run->stopped && node < run->level->node_count; node++)
        for (size_t i = 0; i < round.orders[node].peer_count; i++)
            add_result(run, &round, (int)node, round.orders[node].peers[i].node, out);
    round_destroy(&round);
    return !run->stopped;
}

static struct order plan_allreduce(struct run *run)
{
    const struct host_level *level = run->level;
    double nodes = (double)run->survey.node_count;
    double seconds = level->full ? FULL_SECONDS : USUAL_SECONDS;
    double rate = run->slowest_gbps * 1e9 * nodes / (2 * (nodes - 1));
    double most =
        level->full ? FULL_BYTES : fmax(USUAL_BYTES_OVER_ALL_NODES / nodes, USUAL_BYTES_AT_LEAST);
    double bytes = fmin(most, rate * seconds);

    /* A node may wait a whole chunk for a slow link elsewhere, and must not take it for a stall. */
    double chunk =
        fmin(fmin(nodes * CHUNK_BYTES_PER_NODE, ORDER_MAX_CHUNK_BYTES), rate * level->patience / 8);
    double chunks = fmin(ceil(bytes / chunk), ORDER_MAX_CHUNKS);
    double grain = (double)allreduce_grain_bytes((int)nodes);
    double grains = fmax(floor(fmin(bytes / chunks, chunk) / grain), 1);
    return (struct order){.task = TASK_ALLREDUCE,
                          .tag = next_tag(run),
                          .patience = level->patience,
                          .seconds = 2 * level->patience + 10 * seconds,
                          .node_count = (int)nodes,
                          .chunk_bytes = (int)(grains * grain),
                          .chunks = (int)chunks};
}

static struct outcome try_allreduce(struct run *run)
{
    const struct host_level *level = run->level;
    struct order common = plan_allreduce(run);
    struct round round = round_create(level, &common);
    for (int place = 0; place < common.node_count; place++) {
        int peers[2 * ALLREDUCE_MAX_STEPS], node = run->node_at[place];
        size_t steps = allreduce_peers(place, common.node_count, peers);
        round.orders[node].place = place;
        for (size_t i = 0; i < 2 * steps; i++)
            round_add_peer(&round, node, run->node_at[peers[i]]);
    }
    ask(run, &round, "the all-reduce over TCP");

    struct outcome outcome = {.bytes = (double)common.chunk_bytes * common.chunks,
                              .finished = true};
    for (int place = 0; !run->stopped && place < common.node_count; place++) {
        int node = run->node_at[place];
        const struct answer *answer = &round.answers[node];
        outcome.finished &= answer->seconds > 0;
        outcome.seconds = fmax(outcome.seconds, answer->seconds);
        for (size_t i = 0; i < answer->troubles.count; i++) {
            add_link(run, answer->troubles.items[i], &outcome.failures);
            outcome.ran_out |= answer->troubles.items[i].status == LINK_UNMEASURED;
        }
        if (answer->wrong > 0)
            strlist_add(&outcome.wrong_nodes, level->nodes[node].name);
        if (answer->wrong > outcome.most_wrong)
            outcome.most_wrong = answer->wrong;
    }
    round_destroy(&round);
    return outcome;
}

/* Wrong sums could have come over any of the all-reduce's links. */
static void suspect_all_links(const struct run *run, struct link_results *out)
{
    int node_count = (int)run->survey.node_count;
    for (int node = 0; node < node_count; node++) {
        int peers[2 * ALLREDUCE_MAX_STEPS];
        size_t count = allreduce_peers(node, node_count, peers);
        for (size_t i = 0; i < count; i++) {
            struct link_result link = {.from = node,
                                       .to = peers[i],
                                       .from_gpu = -1,
                                       .to_gpu = -1,
                                       .status = LINK_UNMEASURED};
            link_results_add(out, &link);
        }
    }
}

static void report_wrong_sums(const struct run *run, const struct outcome *outcome)
{
    char *names = hostlist_compress(&outcome->wrong_nodes);
    struct finding *finding = findings_raise(
        run->out, FINDING_ALLREDUCE_CORRUPT,
        "the all-reduce over TCP gave wrong sums on %s (%zu of %zu nodes; at most %d of %.0f "
        "elements); each link carried data intact when tested again, so the fault is not localised",
        names, outcome->wrong_nodes.count, run->survey.node_count, outcome->most_wrong,
        outcome->bytes / sizeof(uint32_t));
    for (size_t i = 0; i < outcome->wrong_nodes.count; i++)
        strlist_add(&finding->nodes, outcome->wrong_nodes.items[i]);
    free(names);
}

static void report_unfinished(const struct run *run, const struct outcome *outcome)
{
    if (outcome->ran_out)
        findings_raise(run->out, FINDING_ALLREDUCE_UNFINISHED,
                       "the all-reduce over TCP was still making progress when its time ran "
                       "out, so it is not verified; each link works when tested alone");
    else
        findings_raise(run->out, FINDING_ALLREDUCE_STALLED,
                       "the all-reduce over TCP stalled %d times; each link works when tested "
                       "alone, so the fault is not localised",
                       ALLREDUCE_ATTEMPTS);
}

/* Finds out why an all-reduce failed. Returns true if it should be tried again. */
static bool explain(struct run *run, struct outcome *outcome, bool last_attempt)
{
    size_t first = run->out->count;
    if (outcome->most_wrong)
        suspect_all_links(run, &outcome->failures);
    if (!survey_follow_up(&run->survey, &outcome->failures, run->out) ||
        findings_errors(run->out, first))
        return false;
    if (outcome->most_wrong)
        report_wrong_sums(run, outcome);
    else if (outcome->ran_out || last_attempt)
        report_unfinished(run, outcome);
    return run->out->count == first;
}

/* Returns the bus bandwidth in GB/s, or 0 after a finding. */
static double run_allreduce(struct run *run)
{
    double nodes = (double)run->survey.node_count, busbw_gbps = 0;
    bool again = true;
    for (int attempt = 1; again; attempt++) {
        struct outcome outcome = try_allreduce(run);
        bool verified = !run->stopped && outcome.finished && !outcome.most_wrong;
        if (verified)
            busbw_gbps = outcome.bytes / outcome.seconds * 2 * (nodes - 1) / nodes / 1e9;
        again = !verified && !run->stopped && explain(run, &outcome, attempt == ALLREDUCE_ATTEMPTS);
        free(outcome.failures.items);
        strlist_clear(&outcome.wrong_nodes);
    }
    return busbw_gbps;
}

/* The caller frees the three arrays. */
static void choose_nodes(struct run *run)
{
    const struct host_level *level = run->level;
    struct survey_node *nodes = must_calloc(level->node_count, sizeof(*nodes));
    run->node_at = must_calloc(level->node_count, sizeof(int));
    run->place_of = must_calloc(level->node_count, sizeof(int));
    int count = 0;
    for (size_t node = 0; node < level->node_count; node++) {
        run->place_of[node] = level->nodes[node].port > 0 ? count : -1;
        if (run->place_of[node] < 0)
            continue;
        nodes[count].name = level->nodes[node].name;
        run->node_at[count++] = (int)node;
    }
    run->survey.nodes = nodes;
    run->survey.node_count = (size_t)count;
}

void level_host(struct check *check)
{
    const struct host_level *level = check->network;
    struct findings *out = check->findings;
    size_t first = out->count;
    struct run run = {.level = level,
                      .out = out,
                      .survey = {.every_pair = level->full,
                                 .patience = level->patience,
                                 .floor_gbps = level->floor_gbps,
                                 .measure = measure,
                                 .context = &run},
                      .tag = (int)((level->seed ^ level->seed >> 32) & INT_MAX),
                      .slowest_gbps = INFINITY};
    choose_nodes(&run);

    struct survey_rates rates = {.node_gbps = must_calloc(level->node_count, sizeof(double))};
    if (survey_run(&run.survey, SURVEY_REACH, out, NULL) && !findings_errors(out, first) &&
        survey_run(&run.survey, SURVEY_TIME, out, &rates) && !findings_errors(out, first))
        check->result->busbw_gbps = run_allreduce(&run);
    for (size_t place = 0; level->node_gbps && place < run.survey.node_count; place++)
        level->node_gbps[run.node_at[place]] = rates.node_gbps[place];
    check->result->pair_gbps = rates.pair_gbps;
    check->helper_lost = run.helper_lost;
    free(rates.node_gbps);
    free((void *)run.survey.nodes);
    free(run.node_at);
    free(run.place_of);
}
