/* level_nccl.c - level 5: ncclAllReduce over the whole step, then timed pairs of nodes.
 *
 * All ranks must agree on sizes and counts, so rank 0 picks them: it starts small, and grows each
 * all-reduce to what the last one's time says will fit a budget. */
#include "checks/gpu/narrow.h"
#include "checks/gpu/nccl_trials.h"
#include "probe/protocol.h"
#include "wire/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define ALLREDUCE_SECONDS 0.1
#define EXCHANGE_SECONDS 0.05

enum {
    FULL_TIME_FACTOR = 4,
    MOST_ITERATIONS = 10,
    RANKS_PER_ID = 256, /* one bootstrap root serves this many without becoming the bottleneck */
};

/* NCCL's words for failures that the program, with its own NCCL or later, may well not have. */
static const char *const unfair_failures[] = {
    "driver version is insufficient",
    "API call is not supported in the installed CUDA driver",
    "no kernel image is available",
    "named symbol not found",
    "invalid device function",
    "unsupported toolchain",
    "out of memory",
};

static bool have_nccl(struct gpu_run *run)
{
    for (size_t i = 0; i < run->probe_count; i++) {
        const json_t *nccl = run->probes[i].nccl;
        if (!*json_text(nccl, "version")) {
            run_skip(run, "no usable NCCL on %s: %s",
                     run->levels->node_names[run->levels->slots[run->probes[i].first].node],
                     json_text(nccl, "error"));
            return false;
        }
        /* A recent NCCL refuses the mix, and an older one may hang on it. */
        const char *first = json_text(run->probes[0].nccl, "version");
        if (strcmp(json_text(nccl, "version"), first) != 0) {
            run_skip(run, "NCCL %s and %s cannot work together", first, json_text(nccl, "version"));
            return false;
        }
    }
    return true;
}

static size_t ids_wanted(const struct gpu_run *run)
{
    for (size_t i = 0; i < run->probe_count; i++)
        if (!json_flag(run->probes[i].nccl, "scalable"))
            return 1;
    size_t count = run->levels->slot_count / RANKS_PER_ID;
    count = count < PROBE_MAX_IDS ? count : PROBE_MAX_IDS;
    count = count < run->probe_count ? count : run->probe_count;
    return count > 1 ? count : 1;
}

static bool is_unfair(const char *failure)
{
    for (size_t i = 0; i < COUNT_OF(unfair_failures); i++)
        if (strstr(failure, unfair_failures[i]))
            return true;
    return false;
}

static bool lacks_network(const char *failure)
{
    return strstr(failure, "Failed to initialize any NET plugin") ||
           (strstr(failure, "Error: network ") && strstr(failure, " not found"));
}

/* Then the network's plugin is more likely in the program's container than broken everywhere. */
static bool all_nodes_lack_network(const struct gpu_run *run)
{
    for (const struct run_node *node = run->nodes; node < run->nodes + run->node_count; node++) {
        bool lacks = false;
        for (size_t i = 0; i < node->count; i++)
            lacks |= lacks_network(json_text(run_result(run, node->first + i), "error"));
        if (!lacks)
            return false;
    }
    return true;
}

static bool skip_if_unfair(struct gpu_run *run)
{
    bool unfair = false, no_network = all_nodes_lack_network(run);
    for (size_t slot = 0; slot < run->levels->slot_count; slot++) {
        const char *error = json_text(run_result(run, slot), "error");
        /* NCCL assumes that it can open a GPU that it does not see, which a cgroup may forbid. */
        if (run->gpus_hidden && !is_unfair(error) && strstr(error, "Cuda failure")) {
            troubles_add(&run->troubles, TROUBLE_NCCL_CONFINED, slot,
                         "NCCL cannot work, since " PROBE_SKIP_HIDDEN ": %s", error);
            run_skip(run, PROBE_SKIP_HIDDEN);
            unfair = true;
        }
        if (!is_unfair(error) && !(no_network && lacks_network(error)))
            continue;
        const json_t *nccl = run->probes[run->probe_of[slot]].nccl;
        troubles_add(&run->troubles, TROUBLE_NCCL_UNUSABLE, slot,
                     "NCCL is not checked, since %s cannot run here: %s", json_text(nccl, "path"),
                     error);
        run_skip(run, "no usable NCCL: %s", error);
        unfair = true;
    }
    return unfair;
}

static void explain_failure(struct gpu_run *run, size_t bytes, const char *failure)
{
    /* Those with an error or a wrong result saw something; the rest may only have waited. */
    size_t count = run->levels->slot_count, witnesses = 0;
    bool *witness = must_calloc(count, sizeof(*witness));
    for (size_t slot = 0; slot < count; slot++) {
        const json_t *result = run_result(run, slot);
        witness[slot] = json_object_get(result, "error") || json_object_get(result, "wrong");
        witnesses += witness[slot];
    }
    const char *shown = nccl_find_culprit(run, bytes, failure);
    for (size_t slot = 0; shown && slot < count; slot++)
        if (witness[slot] || !witnesses)
            troubles_add(&run->troubles, TROUBLE_NCCL_UNEXPLAINED, slot,
                         "NCCL failed across the step, and no culprit stands out (%s): %s", shown,
                         failure);
    free(witness);
}

/* A new array: as many IDs as are wanted, from probes spread over the step. NULL
 * after a failure, which it explains. */
static json_t *gather_ids(struct gpu_run *run)
{
    json_t *ids = json_array();
    size_t wanted = ids_wanted(run);
    for (size_t i = 0; i < wanted; i++)
        run->probes[i * run->probe_count / wanted].request = json_pack("{ss}", "op", "id");
    run_ask(run, run->levels->timeout, false, "the start of NCCL");
    const char *error = "no ID";
    for (size_t i = 0; i < wanted; i++) {
        const json_t *reply = run->probes[i * run->probe_count / wanted].reply;
        if (*json_text(reply, "id"))
            json_array_append_new(ids, json_string(json_text(reply, "id")));
        else if (reply)
            error = json_text(reply, "error");
    }
    if (json_array_size(ids) == wanted)
        return ids;
    json_decref(ids);
    char *failure = must_strdup(error); /* the trials replace the replies */
    if (!run->ended)
        explain_failure(run, PROBE_LEAST_BYTES, failure);
    free(failure);
    return NULL;
}

/* Has every GPU serve `request`. If any fails, explains that and returns false. */
static bool ask_all(struct gpu_run *run, json_t *request, const char *what)
{
    size_t bytes = (size_t)json_int(request, "bytes", PROBE_LEAST_BYTES);
    json_object_set_new(request, "together", json_true());
    run_request_all(run, request);
    if (!run_ask(run, run->levels->timeout, false, what))
        return false;
    for (size_t n = 0; run->node_count > 1 && n < run->node_count; n++) {
        const json_t *reply = run->probes[run->probe_of[run->nodes[n].first]].reply;
        struct node_facts facts = {run->nodes[n].first, .rdma_up = run->nodes[n].rdma_up};
        health_judge_network(&facts, json_text(reply, "network"), &run->troubles);
    }
    char *failure = group_failure(run, &(struct gpu_group){0, run->levels->slot_count, 0, 1});
    if (!failure)
        return true;
    if (!skip_if_unfair(run))
        explain_failure(run, bytes, failure);
    free(failure);
    return false;
}

static double slowest(const struct gpu_run *run, const char *key)
{
    double seconds = 1e-6;
    for (size_t slot = 0; slot < run->levels->slot_count; slot++)
        seconds = fmax(seconds, json_double(run_result(run, slot), key));
    return seconds;
}

/* The largest buffer that should take `budget`, if `bytes` took `seconds`. */
static size_t bytes_within(const struct gpu_run *run, double budget, size_t bytes, double seconds)
{
    size_t fitting = PROBE_LEAST_BYTES;
    while (2 * fitting <= run->bytes && 2.0 * (double)fitting <= (double)bytes * budget / seconds)
        fitting *= 2;
    return fitting;
}

static bool allreduce(struct gpu_run *run, size_t bytes, int iterations, double *seconds)
{
    json_t *request = run_new_request(run, "nccl_allreduce", bytes);
    json_object_set_new(request, "iterations", json_integer(iterations));
    if (!ask_all(run, request, "NCCL's all-reduce"))
        return false;
    *seconds = slowest(run, "seconds");
    return true;
}

static void measure(struct gpu_run *run)
{
    double scale = run->levels->full ? FULL_TIME_FACTOR : 1, budget = scale * ALLREDUCE_SECONDS;
    size_t bytes = PROBE_LEAST_BYTES;
    double seconds = 0;
    if (!allreduce(run, bytes, 1, &seconds))
        return;
    /* Transports connect in the first collective, so that is part of the start. */
    run->slowest_start += slowest(run, "took");

    for (bool repeated = false;;) {
        size_t next = bytes_within(run, budget, bytes, seconds);
        next = next > bytes ? next : bytes;
        int iterations =
            (int)fmin(MOST_ITERATIONS, budget / seconds * (double)bytes / (double)next);
        if (next == bytes && (repeated || iterations < 2))
            break;
        bytes = next;
        repeated = iterations > 1;
        if (!allreduce(run, bytes, repeated ? iterations : 1, &seconds))
            return;
    }
    run->result->busbw_gbps = run_busbw(bytes, seconds, run->levels->slot_count);
    if (run->node_count > 1)
        nccl_time_links(run, bytes_within(run, scale * EXCHANGE_SECONDS, bytes, seconds));
}

void level_nccl(struct gpu_run *run)
{
    json_t *ids = have_nccl(run) ? gather_ids(run) : NULL;
    if (!ids)
        return;
    json_t *request = json_pack("{ss so si}", "op", "nccl_init", "ids", ids, "size",
                                (int)run->levels->slot_count);
    if (!ask_all(run, request, "the start of NCCL"))
        return;
    run->slowest_start = slowest(run, "took");
    measure(run);
}
