/* nccl_links.c - survey the links between nodes with NCCL, one pair of GPUs to each link. */
#include "checks/diagnosis/links.h"
#include "checks/gpu/nccl_fresh.h"
#include "checks/gpu/nccl_links.h"
#include "checks/gpu/pairing.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* InfiniBand takes some 30 s to give up, and its error says more than a stall does. */
#define LINK_PATIENCE 40.0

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

static bool reached_large_messages(const struct gpu_result *result)
{
    return result->status == GPU_DONE || result->stage == STAGE_LARGE_MESSAGE;
}

/* Both directions need both ends, so a breakdown counts against both. */
static void add_link(struct link_survey *survey, const struct gpu_group *group, size_t to_rank,
                     struct link_result link, struct link_results *out)
{
    const struct gpu_run *run = survey->run;
    size_t to = group_member(group, to_rank);
    const struct gpu_result *receiver = run_result(run, to);
    const struct gpu_result *sender = run_result(run, group_member(group, !to_rank));
    char *failure = NULL;
    if (receiver->status != GPU_DONE || sender->status != GPU_DONE) {
        bool small_passed = reached_large_messages(receiver) && reached_large_messages(sender);
        link.status = small_passed ? LINK_STALLED : LINK_UNREACHABLE;
        failure = group_failure(run, group);
        survey->fresh = true;
    } else if (!run_passed(run, to)) {
        link.status = LINK_CORRUPT;
        failure = run_failure(run, to);
    } else {
        double seconds = receiver->seconds;
        link.status = LINK_OK;
        link.starved = link_starvation(sender->starved, receiver->starved);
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
    run_request_all(run, run_new_request(run, OP_NCCL_EXCHANGE, survey->bytes));
    for (struct run_probe *probe = run->probes; probe < run->probes + run->probe_count; probe++) {
        probe->request.partners = peers + probe->first;
        probe->request.partner_count = probe->count;
    }
    bool alive = run_ask(run, seconds, false, "NCCL between pairs of nodes");
    free(peers);
    return alive;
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
    bool alive =
        !count || (survey->fresh ? nccl_fresh_try(run, &groups, OP_NCCL_EXCHANGE, survey->bytes)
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
    bool can =
        exchange(survey, &pair, 1, nccl_fresh_seconds(survey->run), &links) && !survey->fresh;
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

void nccl_find_failing_links(struct gpu_run *run, size_t bytes)
{
    survey_links(&(struct link_survey){run, bytes, .fresh = true});
}
