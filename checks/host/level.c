/* level.c - rank 0's side of the host network check.
 *
 * Reach comes first, since it tries all links at once and so finds any number of dead ones in one
 * wait. The timed pairs then tell how much the all-reduce can move in the time that it is given.
 * When an all-reduce stalls, every node waits for some other, so their complaints only say which
 * links to test again. */
#include "checks/host/level.h"
#include "common/hostlist.h"
#include "checks/host/allreduce.h"
#include "checks/host/round.h"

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
    int tag;
    bool lost;           /* a node failed to answer */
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

static const struct link_result *find_trouble(const struct answer *answer, int from, int to)
{
    for (size_t i = 0; i < answer->troubles.count; i++)
        if (answer->troubles.items[i].from == from && answer->troubles.items[i].to == to)
            return &answer->troubles.items[i];
    return NULL;
}

static void add_result(struct run *run, const struct round *round, int from, int to,
                       struct link_results *out)
{
    const struct link_result *trouble = find_trouble(&round->answers[from], from, to);
    if (!trouble)
        trouble = find_trouble(&round->answers[to], from, to);
    if (trouble) {
        link_results_add(out, trouble);
        return;
    }
    struct link_result link = {
        .from = from, .to = to, .from_gpu = -1, .to_gpu = -1, .status = LINK_OK};
    if (round->orders[from].task == TASK_TIME) {
        link.gbps = round->answers[to].gbps;
        if (link.gbps <= 0)
            return;
        run->slowest_gbps = fmin(run->slowest_gbps, link.gbps);
    }
    link_results_add(out, &link);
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
        round_add_peer(&round, pairs[i].a, pairs[i].b);
        round_add_peer(&round, pairs[i].b, pairs[i].a);
    }
    run->lost =
        !round_ask(&round, reach ? "the nodes to reach each other" : "links to be timed", run->out);
    for (size_t node = 0; !run->lost && node < run->level->node_count; node++)
        for (size_t i = 0; i < round.orders[node].peer_count; i++)
            add_result(run, &round, (int)node, round.orders[node].peers[i].node, out);
    round_destroy(&round);
    return !run->lost;
}

static struct order plan_allreduce(struct run *run)
{
    const struct host_level *level = run->level;
    double nodes = (double)level->node_count;
    double seconds = level->full ? FULL_SECONDS : USUAL_SECONDS;
    double rate = run->slowest_gbps * 1e9 * nodes / (2 * (nodes - 1));
    double most =
        level->full ? FULL_BYTES : fmax(USUAL_BYTES_OVER_ALL_NODES / nodes, USUAL_BYTES_AT_LEAST);
    double bytes = fmin(most, rate * seconds);

    /* A node may wait a whole chunk for a slow link elsewhere, and must not take it for a stall. */
    double chunk =
        fmin(fmin(nodes * CHUNK_BYTES_PER_NODE, ORDER_MAX_CHUNK_BYTES), rate * level->patience / 8);
    double chunks = fmin(ceil(bytes / chunk), ORDER_MAX_CHUNKS);
    double grain = (double)allreduce_grain_bytes((int)level->node_count);
    double grains = fmax(floor(fmin(bytes / chunks, chunk) / grain), 1);
    return (struct order){.task = TASK_ALLREDUCE,
                          .tag = next_tag(run),
                          .patience = level->patience,
                          .seconds = 2 * level->patience + 10 * seconds,
                          .node_count = (int)level->node_count,
                          .chunk_bytes = (int)(grains * grain),
                          .chunks = (int)chunks};
}

static struct outcome try_allreduce(struct run *run)
{
    const struct host_level *level = run->level;
    struct order common = plan_allreduce(run);
    struct round round = round_create(level, &common);
    for (int node = 0; node < common.node_count; node++) {
        int peers[ALLREDUCE_MAX_STEPS];
        size_t count = allreduce_peers(node, common.node_count, peers);
        for (size_t i = 0; i < count; i++)
            round_add_peer(&round, node, peers[i]);
    }
    run->lost = !round_ask(&round, "the all-reduce over TCP", run->out);

    struct outcome outcome = {.bytes = (double)common.chunk_bytes * common.chunks,
                              .finished = true};
    for (size_t node = 0; !run->lost && node < level->node_count; node++) {
        const struct answer *answer = &round.answers[node];
        outcome.finished &= answer->seconds > 0;
        outcome.seconds = fmax(outcome.seconds, answer->seconds);
        for (size_t i = 0; i < answer->troubles.count; i++) {
            link_results_add(&outcome.failures, &answer->troubles.items[i]);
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
    int node_count = (int)run->level->node_count;
    for (int node = 0; node < node_count; node++) {
        int peers[ALLREDUCE_MAX_STEPS];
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
        names, outcome->wrong_nodes.count, run->level->node_count, outcome->most_wrong,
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
    double nodes = (double)run->level->node_count, busbw_gbps = 0;
    bool again = true;
    for (int attempt = 1; again; attempt++) {
        struct outcome outcome = try_allreduce(run);
        bool verified = !run->lost && outcome.finished && !outcome.most_wrong;
        if (verified)
            busbw_gbps = outcome.bytes / outcome.seconds * 2 * (nodes - 1) / nodes / 1e9;
        again = !verified && !run->lost && explain(run, &outcome, attempt == ALLREDUCE_ATTEMPTS);
        free(outcome.failures.items);
        strlist_clear(&outcome.wrong_nodes);
    }
    return busbw_gbps;
}

void level_host(struct check *check)
{
    const struct host_level *level = check->network;
    struct findings *out = check->findings;
    size_t first = out->count;
    struct survey_node *nodes = must_calloc(level->node_count, sizeof(*nodes));
    for (size_t node = 0; node < level->node_count; node++)
        nodes[node].name = level->nodes[node].name;
    struct run run = {.level = level,
                      .out = out,
                      .survey = {.nodes = nodes,
                                 .node_count = level->node_count,
                                 .every_pair = level->full,
                                 .patience = level->patience,
                                 .floor_gbps = level->floor_gbps,
                                 .measure = measure,
                                 .context = &run},
                      .tag = (int)((level->seed ^ level->seed >> 32) & INT_MAX),
                      .slowest_gbps = INFINITY};

    struct survey_rates rates = {.node_gbps = level->node_gbps};
    if (survey_run(&run.survey, SURVEY_REACH, out, NULL) && !findings_errors(out, first) &&
        survey_run(&run.survey, SURVEY_TIME, out, &rates) && !findings_errors(out, first))
        check->result->busbw_gbps = run_allreduce(&run);
    check->result->pair_gbps = rates.pair_gbps;
    check->helper_lost = run.lost;
    free(nodes);
}
