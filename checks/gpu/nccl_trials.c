/* nccl_trials.c - NCCL between pairs of nodes, and on small communicators that find a culprit.
 *
 * A communicator that has failed cannot be used again, and aborting it may hang. So every trial
 * after a failure starts new probes, and has each group form a communicator of its own. */
#include "checks/gpu/nccl_trials.h"
#include "common/text.h"
#include "checks/diagnosis/survey.h"
#include "checks/gpu/narrow.h"
#include "probe/protocol.h"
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
    bool fresh; /* the step's communicator is of no more use */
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
    return json_flag(result, "ok") || strcmp(json_text(result, "stage"), PROBE_STAGE_LARGE) == 0;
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

static size_t gpus_in_common(const struct gpu_run *run, struct node_pair pair)
{
    size_t a = run->nodes[pair.a].count, b = run->nodes[pair.b].count;
    return a < b ? a : b;
}

static struct node_pair in_order(struct node_pair pair)
{
    return pair.a < pair.b ? pair : (struct node_pair){pair.b, pair.a};
}

static struct gpu_group group_across(const struct gpu_run *run, struct node_pair pair, size_t gpu)
{
    size_t first = run->nodes[pair.a].first;
    return (struct gpu_group){pair.a, 2, first + gpu, run->nodes[pair.b].first - first};
}

static bool exchange_on_step_comm(struct link_survey *survey, const struct node_pair *pairs,
                                  size_t count)
{
    struct gpu_run *run = survey->run;
    /* Idle probes are asked too: one that has died must not pass for a bad link. */
    json_t *base = run_new_request(run, "nccl_exchange", survey->bytes), *idle = json_copy(base);
    json_object_set_new(idle, "each", json_array());
    run_request_all(run, idle);
    for (size_t i = 0; i < count; i++) {
        const struct run_node *ends[] = {&run->nodes[pairs[i].a], &run->nodes[pairs[i].b]};
        for (size_t end = 0; end < COUNT_OF(ends); end++) {
            json_int_t first = (json_int_t)ends[end]->first;
            json_t *request = json_copy(base);
            json_object_set_new(request, "shift",
                                json_integer((json_int_t)ends[!end]->first - first));
            json_object_set_new(request, "end",
                                json_integer(first + (json_int_t)gpus_in_common(run, pairs[i])));
            run_request_node(run, ends[end], request);
        }
    }
    json_decref(base);
    return run_ask(run, fmin(LINK_PATIENCE, run->levels->timeout), false,
                   "NCCL between pairs of nodes");
}

/* Only for SURVEY_TIME, whose pairs share no node. A first contact has connections to make, so the
 * survey's patience, which may be very short, does not apply. */
static bool measure(void *context, enum survey_test test, const struct node_pair *pairs,
                    size_t count, double patience, struct link_results *out)
{
    (void)test, (void)patience;
    struct link_survey *survey = context;
    struct gpu_run *run = survey->run;
    struct gpu_groups groups = {0};
    for (size_t i = 0; survey->fresh && i < count; i++)
        for (size_t gpu = 0; gpu < gpus_in_common(run, pairs[i]); gpu++)
            groups_add(&groups, group_across(run, in_order(pairs[i]), gpu));
    bool alive = survey->fresh ? try_fresh(run, &groups, "nccl_exchange", survey->bytes)
                               : exchange_on_step_comm(survey, pairs, count);
    for (size_t i = 0; alive && i < count; i++) {
        struct node_pair pair = in_order(pairs[i]);
        for (int gpu = 0; gpu < (int)gpus_in_common(run, pair); gpu++) {
            struct gpu_group group = group_across(run, pair, gpu);
            add_link(survey, &group, 1, (struct link_result){pair.a, pair.b, gpu, .to_gpu = gpu},
                     out);
            add_link(survey, &group, 0, (struct link_result){pair.b, pair.a, gpu, .to_gpu = gpu},
                     out);
        }
    }
    groups_clear(&groups);
    return alive;
}

static void explain_shared_floor(struct findings *findings, size_t first, size_t ways)
{
    for (size_t i = first; ways > 1 && i < findings->count; i++) {
        struct finding *finding = findings->items[i];
        if (!strstr(finding->kind, "below_floor"))
            continue;
        char *message = must_format("%s (all for one pair of GPUs, which has 1/%zu of min_busbw)",
                                    finding->message, ways);
        free(finding->message);
        finding->message = message;
    }
}

static void survey_links(struct link_survey *links)
{
    struct gpu_run *run = links->run;
    const struct gpu_levels *levels = run->levels;
    const char **addresses = must_calloc(levels->slot_count, sizeof(*addresses));
    struct survey_node *nodes = must_calloc(run->node_count, sizeof(*nodes));
    size_t most_gpus = 1, first_finding = run->out->count;
    for (size_t slot = 0; slot < levels->slot_count; slot++)
        addresses[slot] = levels->slots[slot].pci;
    for (size_t n = 0; n < run->node_count; n++) {
        const struct run_node *node = &run->nodes[n];
        nodes[n] = (struct survey_node){node->name, addresses + node->first, node->count};
        size_t gpus = (size_t)fmax((double)node->count, node->installed_gpus);
        most_gpus = gpus > most_gpus ? gpus : most_gpus;
    }
    /* The floor is for two whole nodes, whose pairs of GPUs run at once and may share one NIC. */
    struct survey survey = {
        .nodes = nodes,
        .node_count = run->node_count,
        .nccl = true,
        .every_pair = levels->full && links->timed,
        .patience = fmin(LINK_PATIENCE, levels->timeout),
        .floor_gbps = links->timed ? levels->floor_gbps / (double)most_gpus : 0,
        .measure = measure,
        .context = links,
    };
    survey_run(&survey, SURVEY_TIME, run->out, NULL);
    explain_shared_floor(run->out, first_finding, most_gpus);
    free(nodes);
    free(addresses);
}

void nccl_time_links(struct gpu_run *run, size_t bytes)
{
    survey_links(&(struct link_survey){run, bytes, .timed = true});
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

/* Takes back the troubles from index `first` on if they only say that every node fails, or that
 * every GPU does: the cause is then more likely a setting, and other nodes would do no better.
 * With nothing to compare, that goes only for an NCCL that refuses to start. */
static bool retract_if_universal(struct gpu_run *run, size_t first, const char *failure)
{
    struct troubles *troubles = &run->troubles;
    size_t nodes = 0, gpus = 0;
    for (size_t i = first; i < troubles->count; i++) {
        nodes += troubles->items[i].kind == TROUBLE_NCCL_NODE;
        gpus += troubles->items[i].kind == TROUBLE_NCCL_GPU;
    }
    bool refused =
        text_after(failure, "ncclGetUniqueId") || text_after(failure, "ncclCommInitRank");
    bool universal = (nodes == run->node_count && (nodes > 1 || refused)) ||
                     (gpus == run->levels->slot_count && (gpus > 1 || refused));
    while (universal && troubles->count > first)
        free(troubles->items[--troubles->count].detail);
    return universal;
}

const char *nccl_find_culprit(struct gpu_run *run, size_t bytes, const char *failure)
{
    static const struct narrowing how = {
        try_allreduce, "NCCL", TROUBLE_NCCL_GPU, TROUBLE_NCCL_PAIR, TROUBLE_NCCL_NODE, PAIR_ROUNDS,
    };
    char **failures = must_calloc(run->node_count, sizeof(*failures));
    size_t first_trouble = run->troubles.count, first_finding = run->out->count;
    const char *shown = NULL;
    run->trial_bytes = bytes;
    if (run->node_count == 1)
        failures[0] = must_strdup(failure);

    if (run->node_count == 1 || try_nodes(run, failures) > 0) {
        narrow_nodes(run, &how, failures);
        if (!run->ended && retract_if_universal(run, first_trouble, failure))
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
