/* nccl_trials.c - NCCL between pairs of nodes, and on small communicators that find a culprit.
 *
 * A communicator that has failed cannot be used again, and aborting it may hang. So every trial
 * after a failure starts new probes, and has each group form a communicator of its own. */
#include "checks/gpu/nccl_trials.h"
#include "checks/diagnosis/survey.h"
#include "checks/gpu/narrow.h"
#include "checks/gpu/pairing.h"
#include "probe/result.h"
#include "wire/json.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* InfiniBand takes some 30 s to give up, and its error says more than a stall does. */
#define LINK_PATIENCE 40.0
/* A healthy node has been seen to take nearly this long to start NCCL. */
#define FIRST_TRIAL_SECONDS 60.0
#define TRIAL_MARGIN_SECONDS 8.0

#define WHAT "NCCL trials, to find what failed"

enum { PAIR_ROUNDS = 3 };

struct link_survey {
    struct gpu_run *run;
    size_t bytes;
    bool timed;
    bool fresh;                /* the step's communicator is of no more use */
    bool cross;                /* GPUs with no partner on their rail take one on another */
    struct node_pair left_out; /* two nodes on which GPUs sat out for want of that; or 0 and 0 */
    const struct survey_node *nodes;
};

/* A GPU on each of two nodes. */
struct exchange {
    struct node_pair nodes; /* the lower first */
    int gpu_a, gpu_b;
};

static double trial_seconds(const struct gpu_run *run)
{
    double seconds = run->slowest_start > 0 ? TRIAL_MARGIN_SECONDS + 3 * run->slowest_start
                                            : FIRST_TRIAL_SECONDS;
    return fmin(seconds, run->levels->timeout);
}

/* Restarts the groups' probes. The one with a group's first GPU makes an ID for it. */
static bool reopen(struct gpu_run *run, const struct gpu_groups *groups)
{
    for (size_t i = 0; i < groups->count; i++) {
        for (size_t rank = 0; rank < groups->items[i].count; rank++) {
            struct run_probe *probe =
                &run->probes[run->probe_of[group_member(&groups->items[i], rank)]];
            if (!probe->request)
                probe->request = run_open_request(run, probe);
            int ids = json_int(probe->request, "id_count", 0) + (rank == 0);
            json_object_set_new(probe->request, "id_count", json_integer(ids));
        }
    }
    return run_restart(run, WHAT);
}

/* A new object that describes the group's communicator, with one of the IDs that reopen() had its
 * first probe make. If that failed, the members fail with NCCL's reason. */
static json_t *describe_comm(struct gpu_run *run, const struct gpu_group *group)
{
    json_t *made = json_object_get(run->probes[run->probe_of[group->first]].reply, "ids");
    const json_t *entry = json_array_get(made, 0);
    json_t *comm = json_pack("{s[s] ss si}", "ids", json_text(entry, "id"), "id_error",
                             json_text(entry, "error"), "size", (int)group->count);
    json_array_remove(made, 0);
    return comm;
}

static bool try_fresh(struct gpu_run *run, const struct gpu_groups *groups, const char *op,
                      size_t bytes)
{
    if (!reopen(run, groups))
        return false;
    json_t *request = run_new_request(run, op, bytes);
    json_object_set_new(request, "each", json_array());
    run_request_all(run, request);
    for (size_t i = 0; i < groups->count; i++) {
        const struct gpu_group *group = &groups->items[i];
        json_t *comm = describe_comm(run, group);
        for (size_t rank = 0; rank < group->count; rank++) {
            json_t *own = json_copy(comm);
            json_object_set_new(own, "rank", json_integer((json_int_t)rank));
            run_request_slot(run, group_member(group, rank), own);
        }
        json_decref(comm);
    }
    /* The others may be stuck in the communicator that failed. */
    for (size_t i = 0; i < run->probe_count; i++) {
        if (!run->probes[i].own_request) {
            json_decref(run->probes[i].request);
            run->probes[i].request = NULL;
        }
    }
    if (!run_ask(run, trial_seconds(run), false, WHAT))
        return false;
    /* A lone GPU sets up no transport, so its time is no measure for the rest. */
    for (size_t i = 0; i < groups->count; i++) {
        size_t slot = groups->items[i].first;
        if (groups->items[i].count > 1 && run_passed(run, slot))
            run->slowest_start =
                fmax(run->slowest_start, json_double(run_result(run, slot), "took"));
    }
    return true;
}

static bool try_allreduce(struct gpu_run *run, const struct gpu_groups *groups)
{
    return try_fresh(run, groups, "nccl_allreduce", run->trial_bytes);
}

static bool reached_large_messages(const json_t *result)
{
    return json_flag(result, "ok") || probe_result_stage(result) == STAGE_LARGE_MESSAGE;
}

/* Both directions need both ends, so a breakdown counts against both. */
static void add_link(struct link_survey *survey, const struct gpu_group *group, size_t to_rank,
                     struct link_result link, struct link_results *out)
{
    const struct gpu_run *run = survey->run;
    size_t to = group_member(group, to_rank);
    const json_t *receiver = run_result(run, to);
    const json_t *sender = run_result(run, group_member(group, !to_rank));
    char *failure = NULL;
    if (!json_flag(receiver, "ok") || !json_flag(sender, "ok")) {
        bool small_passed = reached_large_messages(receiver) && reached_large_messages(sender);
        link.status = small_passed ? LINK_STALLED : LINK_UNREACHABLE;
        failure = group_failure(run, group);
        survey->fresh = true;
    } else if (!run_passed(run, to)) {
        link.status = LINK_CORRUPT;
        failure = run_failure(run, to);
    } else {
        double seconds = json_double(receiver, "seconds");
        link.status = LINK_OK;
        link.gbps = survey->timed && seconds > 0 ? (double)survey->bytes / seconds / 1e9 : 0;
    }
    /* There is little room, and NCCL's own words come last. */
    const char *detail = failure ? failure : "";
    for (const char *rest; strlen(detail) >= sizeof(link.detail) && (rest = strstr(detail, ": "));)
        detail = rest + 2;
    snprintf(link.detail, sizeof(link.detail), "%s", detail);
    free(failure);
    link_results_add(out, &link);
}

static struct gpu_group group_of(const struct gpu_run *run, const struct exchange *ends)
{
    size_t a = run->nodes[ends->nodes.a].first + (size_t)ends->gpu_a;
    size_t b = run->nodes[ends->nodes.b].first + (size_t)ends->gpu_b;
    return (struct gpu_group){ends->nodes.a, 2, a, b - a};
}

/* A new array. */
static struct exchange *plan_exchanges(struct link_survey *survey, const struct node_pair *pairs,
                                       size_t pair_count, size_t *count)
{
    struct exchange *exchanges = must_calloc(survey->run->levels->slot_count, sizeof(*exchanges));
    *count = 0;
    for (size_t i = 0; i < pair_count; i++) {
        struct node_pair pair =
            pairs[i].a < pairs[i].b ? pairs[i] : (struct node_pair){pairs[i].b, pairs[i].a};
        const struct survey_node *one = &survey->nodes[pair.a], *other = &survey->nodes[pair.b];
        int *partners = pairing_match(one, other, survey->cross);
        size_t first = *count;
        for (int gpu = 0; gpu < (int)one->gpu_count; gpu++)
            if (partners[gpu] >= 0)
                exchanges[(*count)++] = (struct exchange){pair, gpu, partners[gpu]};
        if (*count - first < one->gpu_count && *count - first < other->gpu_count)
            survey->left_out = pair;
        free(partners);
    }
    return exchanges;
}

static bool exchange_on_step_comm(struct link_survey *survey, const struct gpu_groups *groups,
                                  double seconds)
{
    struct gpu_run *run = survey->run;
    int *peers = must_calloc(run->levels->slot_count, sizeof(*peers));
    for (size_t slot = 0; slot < run->levels->slot_count; slot++)
        peers[slot] = -1;
    for (size_t i = 0; i < groups->count; i++)
        for (size_t rank = 0; rank < 2; rank++)
            peers[group_member(&groups->items[i], rank)] =
                (int)group_member(&groups->items[i], !rank);

    /* Idle probes are asked too: one that has died must not pass for a bad link. */
    json_t *base = run_new_request(run, "nccl_exchange", survey->bytes);
    for (const struct run_node *node = run->nodes; node < run->nodes + run->node_count; node++) {
        json_t *request = json_copy(base), *of_node = json_array();
        for (size_t slot = node->first; slot < node->first + node->count; slot++)
            json_array_append_new(of_node, json_integer(peers[slot]));
        json_object_set_new(request, "first", json_integer((json_int_t)node->first));
        json_object_set_new(request, "peers", of_node);
        run_request_node(run, node, request);
    }
    json_decref(base);
    free(peers);
    return run_ask(run, seconds, false, "NCCL between pairs of nodes");
}

/* The pairs share no node. `seconds` is the limit on the step's communicator. */
static bool exchange(struct link_survey *survey, const struct node_pair *pairs, size_t pair_count,
                     double seconds, struct link_results *out)
{
    struct gpu_run *run = survey->run;
    struct gpu_groups groups = {0};
    size_t count;
    struct exchange *exchanges = plan_exchanges(survey, pairs, pair_count, &count);
    for (size_t i = 0; i < count; i++)
        groups_add(&groups, group_of(run, &exchanges[i]));
    bool alive = !count || (survey->fresh ? try_fresh(run, &groups, "nccl_exchange", survey->bytes)
                                          : exchange_on_step_comm(survey, &groups, seconds));
    for (size_t i = 0; alive && i < count; i++) {
        const struct exchange *each = &exchanges[i];
        add_link(
            survey, &groups.items[i], 1,
            (struct link_result){each->nodes.a, each->nodes.b, each->gpu_a, .to_gpu = each->gpu_b},
            out);
        add_link(
            survey, &groups.items[i], 0,
            (struct link_result){each->nodes.b, each->nodes.a, each->gpu_b, .to_gpu = each->gpu_a},
            out);
    }
    groups_clear(&groups);
    free(exchanges);
    return alive;
}

/* Only for SURVEY_TIME. A first contact has connections to make, so the survey's patience, which
 * may be very short, does not apply. */
static bool measure(void *context, enum survey_test test, const struct node_pair *pairs,
                    size_t count, double patience, struct link_results *out)
{
    (void)test, (void)patience;
    struct link_survey *survey = context;
    return exchange(survey, pairs, count, fmin(LINK_PATIENCE, survey->run->levels->timeout), out);
}

/* One brief try, whose failure is no finding: the step has worked without that path. */
static bool can_cross(struct link_survey *survey)
{
    struct link_results links = {0};
    struct node_pair pair = survey->left_out;
    bool can = exchange(survey, &pair, 1, trial_seconds(survey->run), &links) && !survey->fresh;
    free(links.items);
    return can;
}

/* Keeps to the rails at first, since there may be no way across. Only if that finds nothing do the
 * GPUs that were left out get their turn. Returns the highest floor that the links pass. */
static double survey_rails(struct link_survey *links, const struct survey *survey)
{
    struct gpu_run *run = links->run;
    struct survey_rates rates = {0};
    size_t first = run->out->count;
    links->cross = pairing_must_cross(survey->nodes, survey->node_count);
    if (survey_run(survey, SURVEY_TIME, run->out, &rates) && run->out->count == first &&
        links->left_out.b) {
        links->cross = true;
        if (!links->timed || can_cross(links))
            survey_run(survey, SURVEY_TIME, run->out, &rates);
    }
    return rates.pair_gbps;
}

/* The floor is for two whole nodes, whose pairs of GPUs run at once and may share one NIC. */
static size_t ways_of_floor(const struct gpu_run *run)
{
    size_t most = 1;
    for (const struct run_node *node = run->nodes; node < run->nodes + run->node_count; node++)
        most = (size_t)fmax((double)most, fmax((double)node->count, node->installed_gpus));
    return most;
}

/* Returns the highest floor that the links pass, or 0 if they were not timed. */
static double survey_links(struct link_survey *links)
{
    struct gpu_run *run = links->run;
    const struct gpu_levels *levels = run->levels;
    const char **addresses = must_calloc(levels->slot_count, sizeof(*addresses));
    struct survey_node *nodes = must_calloc(run->node_count, sizeof(*nodes));
    bool *whole = must_calloc(run->node_count, sizeof(*whole));
    for (size_t slot = 0; slot < levels->slot_count; slot++)
        addresses[slot] = levels->slots[slot].pci;
    for (size_t n = 0; n < run->node_count; n++) {
        const struct run_node *node = &run->nodes[n];
        nodes[n] = (struct survey_node){node->name, addresses + node->first, node->count,
                                        .fabric = node->fabric};
        whole[n] = node->count == (size_t)node->installed_gpus;
    }
    int *rails = pairing_find_rails(nodes, whole, run->node_count);
    links->nodes = nodes;

    struct survey survey = {
        .nodes = nodes,
        .node_count = run->node_count,
        .nccl = true,
        .every_pair = levels->full && links->timed,
        .patience = fmin(LINK_PATIENCE, levels->timeout),
        .floor_gbps = links->timed ? levels->floor_gbps : 0,
        .ways = ways_of_floor(run),
        .measure = measure,
        .context = links,
    };
    double pair_gbps = survey_rails(links, &survey);
    free(rails);
    free(whole);
    free(nodes);
    free(addresses);
    return pair_gbps;
}

void nccl_time_links(struct gpu_run *run, size_t bytes)
{
    run->result->pair_gbps = survey_links(&(struct link_survey){run, bytes, .timed = true});
}

/* Has each node all-reduce by itself. Returns how many failed, and how in `failures`. */
static size_t try_nodes(struct gpu_run *run, char **failures)
{
    struct gpu_groups groups = {0};
    size_t failed = 0;
    for (size_t n = 0; n < run->node_count; n++)
        groups_add(&groups, (struct gpu_group){n, run->nodes[n].count, run->nodes[n].first, 1});
    if (try_allreduce(run, &groups))
        for (size_t n = 0; n < run->node_count; n++)
            failed += (failures[n] = group_failure(run, &groups.items[n])) != NULL;
    groups_clear(&groups);
    return failed;
}

/* Did the last request end in an error before there was a communicator? A probe that could make no
 * ID has no result for any GPU. */
static bool refused_to_start(const struct gpu_run *run)
{
    for (size_t slot = 0; slot < run->levels->slot_count; slot++) {
        const json_t *result = run_result(run, slot);
        if (result
                ? json_object_get(result, "error") && probe_result_stage(result) == STAGE_NCCL_INIT
                : !run->slowest_start &&
                      json_object_get(run->probes[run->probe_of[slot]].reply, "error"))
            return true;
    }
    return false;
}

/* Takes back the troubles from index `first` on if they only say that every node fails, or that
 * every GPU does: the cause is then more likely a setting, and other nodes would do no better.
 * With nothing to compare, that goes only for an NCCL that refuses to start. */
static bool retract_if_universal(struct gpu_run *run, size_t first, bool refused)
{
    struct troubles *troubles = &run->troubles;
    size_t nodes = 0, gpus = 0;
    for (size_t i = first; i < troubles->count; i++) {
        nodes += troubles->items[i].kind == TROUBLE_NCCL_NODE;
        gpus += troubles->items[i].kind == TROUBLE_NCCL_GPU;
    }
    bool universal = (nodes == run->node_count && (nodes > 1 || refused)) ||
                     (gpus == run->levels->slot_count && (gpus > 1 || refused));
    while (universal && troubles->count > first)
        free(troubles->items[--troubles->count].detail);
    return universal;
}

const char *nccl_find_culprit(struct gpu_run *run, size_t bytes, const char *failure)
{
    static const struct narrowing how = {
        try_allreduce, "NCCL", TROUBLE_NCCL_GPU, TROUBLE_NCCL_PAIR, TROUBLE_NCCL_NODE,
        PAIR_ROUNDS,   NULL,
    };
    char **failures = must_calloc(run->node_count, sizeof(*failures));
    size_t first_trouble = run->troubles.count, first_finding = run->out->count;
    const char *shown = NULL;
    bool refused = refused_to_start(run);
    run->trial_bytes = bytes;
    if (run->node_count == 1)
        failures[0] = must_strdup(failure);

    if (run->node_count == 1 || try_nodes(run, failures) > 0) {
        narrow_nodes(run, &how, failures);
        if (!run->ended && retract_if_universal(run, first_trouble, refused))
            shown = run->node_count > 1 ? "every node fails by itself too"
                                        : "there is no other node to compare with";
    } else if (!run->ended) {
        survey_links(&(struct link_survey){run, bytes, .fresh = true});
        if (!run->ended && !findings_errors(run->out, first_finding))
            shown = "each node and the pairs tried then worked";
    }
    for (size_t n = 0; n < run->node_count; n++)
        free(failures[n]);
    free(failures);
    return shown;
}
