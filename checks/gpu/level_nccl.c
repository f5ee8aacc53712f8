/* level_nccl.c - level 5: ncclAllReduce over the whole step, then timed pairs of nodes.
 *
 * All ranks must agree on sizes and counts, so rank 0 picks them: it starts small, and grows each
 * all-reduce to what the last one's time says will fit a budget.
 *
 * A hang looks like a slow start. So the first attempt is hurried: if it takes longer than a quick
 * NCCL would, trials look for a link that is dead, or a node that cannot start NCCL by itself
 * within the timeout. If there is none, a second attempt gets the whole timeout. */
#include "checks/gpu/narrow.h"
#include "checks/gpu/nccl_choice.h"
#include "checks/gpu/nccl_fresh.h"
#include "checks/gpu/nccl_trials.h"

#include <math.h>
#include <stdlib.h>

#define ALLREDUCE_SECONDS 0.1
#define EXCHANGE_SECONDS 0.05

enum {
    FULL_TIME_FACTOR = 4,
    MOST_ITERATIONS = 10,
    SHM_MIB_PER_GPU = 40, /* a little more than NCCL takes */
    RANKS_PER_ID = 256,   /* one bootstrap root serves this many without becoming the bottleneck */
};

/* Of the step's communicator. The probes' last replies tell more. */
struct failure {
    char *text;   /* NULL if there is none */
    size_t bytes; /* of the all-reduce */
    bool overdue; /* a hurried wait ran out, and nothing else went wrong */
};

static size_t ids_wanted(const struct gpu_run *run)
{
    for (size_t i = 0; i < run->probe_count; i++)
        if (!run->probes[i].nccl.scalable)
            return 1;
    size_t count = run->levels->slot_count / RANKS_PER_ID;
    count = count < PROBE_MAX_IDS ? count : PROBE_MAX_IDS;
    count = count < run->probe_count ? count : run->probe_count;
    return count > 1 ? count : 1;
}

static size_t count_nodes_with(const struct gpu_run *run, enum probe_cause cause)
{
    size_t count = 0;
    for (const struct run_node *node = run->nodes; node < run->nodes + run->node_count; node++) {
        bool has = false;
        for (size_t i = 0; i < node->count; i++)
            has |= run_result(run, node->first + i)->cause == cause;
        count += has;
    }
    return count;
}

/* Skips the level after a failure that the program, in its own surroundings, may well not have. */
static bool skip_if_inconclusive(struct gpu_run *run)
{
    /* The network's plugin is more likely in the program's container than broken everywhere. */
    bool no_network = count_nodes_with(run, CAUSE_NO_NETWORK) == run->node_count;
    for (size_t slot = 0; slot < run->levels->slot_count; slot++) {
        enum probe_cause cause = run_result(run, slot)->cause;
        char *error = run_failure(run, slot);
        /* NCCL assumes that it can open a GPU that it does not see, which a cgroup may forbid. */
        if (cause == CAUSE_CUDA_CALL && run->gpus_hidden) {
            troubles_add(&run->troubles, FINDING_NCCL_CONFINED, slot,
                         "NCCL cannot work, since " PEERS_HIDDEN_TEXT ": %s", error);
            run_skip(run, PEERS_HIDDEN_TEXT);
        } else if (cause == CAUSE_NO_THREAD) {
            troubles_add(&run->troubles, FINDING_PROBE_LIMITED, slot,
                         "NCCL is not checked, since %s", error);
            run_skip(run, "%s", error);
        } else if (cause == CAUSE_NO_MEMORY || (cause == CAUSE_NO_NETWORK && no_network)) {
            troubles_add(&run->troubles,
                         cause == CAUSE_NO_MEMORY ? FINDING_NCCL_UNUSABLE : FINDING_NCCL_NO_NETWORK,
                         slot, "NCCL is not checked, since %s cannot run here: %s",
                         run->probes[run->probe_of[slot]].nccl.path, error);
            run_skip(run, "no usable NCCL: %s", error);
        }
        free(error);
    }
    return *run->result->reason;
}

/* The slots are in the switches. Another node helps only if it has switches of its own, and if not
 * every node of the step is in the same state. */
static bool blame_nvls_slots(struct gpu_run *run)
{
    size_t nodes = count_nodes_with(run, CAUSE_NVLS_SLOTS);
    for (size_t slot = 0; slot < run->levels->slot_count; slot++) {
        const struct gpu_result *result = run_result(run, slot);
        bool shared = *run->nodes[run->levels->slots[slot].node].fabric ||
                      (nodes > 1 && nodes == run->node_count);
        if (result->cause == CAUSE_NVLS_SLOTS)
            troubles_add(&run->troubles, shared ? FINDING_NVLS_SHARED : FINDING_NVLS_NODE, slot,
                         "the NVLink switches have no multicast (NVLS) slot left: %s",
                         result->text);
    }
    return nodes > 0;
}

/* If it is so on every node, it is the job's container or the site's limit. The other nodes are
 * left waiting, so what speaks for them is the room that they have. */
static bool blame_shm(struct gpu_run *run)
{
    size_t nodes = count_nodes_with(run, CAUSE_NO_SHM);
    for (struct run_node *node = run->nodes; nodes && node < run->nodes + run->node_count; node++)
        node->passed = node->shm_mib < 0 || (size_t)node->shm_mib >= SHM_MIB_PER_GPU * node->count;
    for (size_t slot = 0; slot < run->levels->slot_count; slot++)
        if (run_result(run, slot)->cause == CAUSE_NO_SHM)
            troubles_add(&run->troubles,
                         nodes < run->node_count ? FINDING_SHM_NODE : FINDING_SHM_SHARED, slot,
                         "NCCL cannot create its files in /dev/shm, which is full or not writable");
    return nodes > 0;
}

/* What NCCL settled for without a word. */
static void note_fallbacks(struct gpu_run *run)
{
    for (const struct run_probe *probe = run->probes; probe < run->probes + run->probe_count;
         probe++) {
        const struct run_node *node = &run->nodes[run->levels->slots[probe->first].node];
        if (node->rdma_up > 0 && probe->reply.sockets)
            troubles_add(&run->troubles, FINDING_SOCKETS, node->first,
                         "NCCL uses TCP sockets, though RDMA ports are up");
        if (probe->reply.no_nvls)
            troubles_add(&run->troubles, FINDING_NVLS_OFF, node->first,
                         "NCCL runs without NVLS, since it cannot bind multicast memory");
    }
}

static void find_culprit(struct gpu_run *run, size_t bytes, const char *failure)
{
    /* Those with an error or a wrong result saw something; the rest may only have waited. */
    size_t count = run->levels->slot_count, witnesses = 0;
    bool *witness = must_calloc(count, sizeof(*witness));
    for (size_t slot = 0; slot < count; slot++) {
        const struct gpu_result *result = run_result(run, slot);
        witness[slot] = result->status == GPU_FAILED || result->wrong;
        witnesses += witness[slot];
    }
    bool universal = false;
    const char *shown = nccl_find_culprit(run, bytes, failure, &universal);
    enum finding_id id = run->wrong_data ? FINDING_NCCL_WRONG_DATA : FINDING_NCCL_UNEXPLAINED;
    for (size_t slot = 0; shown && slot < count; slot++)
        if (witness[slot] || !witnesses || universal)
            troubles_add(&run->troubles, id, slot,
                         "NCCL failed across the step, and no culprit stands out (%s): %s", shown,
                         failure);
    free(witness);
}

static void explain_failure(struct gpu_run *run, const struct failure *failure)
{
    if (blame_nvls_slots(run) || blame_shm(run) || skip_if_inconclusive(run))
        return;
    if (run->levels->slot_count == 1)
        troubles_add(&run->troubles, FINDING_NCCL_UNEXPLAINED, 0, "NCCL failed: %s", failure->text);
    else
        find_culprit(run, failure->bytes, failure->text);
}

/* Adds as many IDs as are wanted, from probes spread over the step. */
static bool gather_ids(struct gpu_run *run, struct strlist *ids, struct failure *failure)
{
    size_t wanted = ids_wanted(run);
    for (size_t i = 0; i < wanted; i++)
        run->probes[i * run->probe_count / wanted].request.op = OP_ID;
    run_ask(run, run->levels->timeout, false, "the start of NCCL");
    const char *error = "no ID";
    for (size_t i = 0; i < wanted; i++) {
        const struct probe_reply *reply = &run->probes[i * run->probe_count / wanted].reply;
        if (*reply->error)
            error = reply->error;
        else if (reply->id_count > 0)
            strlist_add(ids, reply->ids->hex);
    }
    if (ids->count < wanted && !run->ended)
        *failure = (struct failure){must_strdup(error), .bytes = PROBE_LEAST_BYTES};
    return ids->count == wanted;
}

/* Has every GPU serve `request`. False if one fails, or the run ends. */
static bool ask_all(struct gpu_run *run, struct probe_request request, const char *what,
                    struct failure *failure)
{
    failure->bytes = request.bytes ? request.bytes : PROBE_LEAST_BYTES;
    request.together = true;
    run_request_all(run, request);
    double seconds = nccl_step_seconds(run);
    if (!run_ask(run, seconds, false, what))
        return false;
    note_fallbacks(run);
    struct gpu_group step = {0, run->levels->slot_count, 0, 1};
    failure->text = group_failure(run, &step);
    failure->overdue = seconds < run->levels->timeout && group_is_stuck(run, &step);
    return !failure->text;
}

/* The longest times that any GPU has reported. */
static struct gpu_result slowest(const struct gpu_run *run)
{
    struct gpu_result most = {.seconds = 1e-6, .took = 1e-6};
    for (size_t slot = 0; slot < run->levels->slot_count; slot++) {
        most.seconds = fmax(most.seconds, run_result(run, slot)->seconds);
        most.took = fmax(most.took, run_result(run, slot)->took);
    }
    return most;
}

/* The largest buffer that should take `budget`, if `bytes` took `seconds`. */
static size_t bytes_within(const struct gpu_run *run, double budget, size_t bytes, double seconds)
{
    size_t fitting = PROBE_LEAST_BYTES;
    while (2 * fitting <= run->bytes && 2.0 * (double)fitting <= (double)bytes * budget / seconds)
        fitting *= 2;
    return fitting;
}

static bool allreduce(struct gpu_run *run, size_t bytes, int iterations, double *seconds,
                      struct failure *failure)
{
    struct probe_request request = run_new_request(run, OP_NCCL_ALLREDUCE, bytes);
    request.iterations = iterations;
    if (!ask_all(run, request, "NCCL's all-reduce", failure))
        return false;
    *seconds = slowest(run).seconds;
    return true;
}

static void measure(struct gpu_run *run, struct failure *failure)
{
    double scale = run->levels->full ? FULL_TIME_FACTOR : 1, budget = scale * ALLREDUCE_SECONDS;
    size_t bytes = PROBE_LEAST_BYTES;
    double seconds = 0;
    if (!allreduce(run, bytes, 1, &seconds, failure))
        return;
    /* Transports connect in the first collective, so that is part of the start. */
    run->slowest_start += slowest(run).took;

    for (bool repeated = false;;) {
        size_t next = bytes_within(run, budget, bytes, seconds);
        next = next > bytes ? next : bytes;
        int iterations =
            (int)fmin(MOST_ITERATIONS, budget / seconds * (double)bytes / (double)next);
        if (next == bytes && (repeated || iterations < 2))
            break;
        bytes = next;
        repeated = iterations > 1;
        if (!allreduce(run, bytes, repeated ? iterations : 1, &seconds, failure))
            return;
    }
    run->result->busbw_gbps = run_busbw(bytes, seconds, run->levels->slot_count);
    run->hurried = false;
    if (run->node_count > 1)
        nccl_time_links(run, bytes_within(run, scale * EXCHANGE_SECONDS, bytes, seconds));
}

static void check_nccl(struct gpu_run *run, struct failure *failure)
{
    struct probe_request request = {OP_NCCL_INIT, .size = (int)run->levels->slot_count};
    bool started = gather_ids(run, &request.ids, failure) &&
                   ask_all(run, request, "the start of NCCL", failure);
    strlist_clear(&request.ids);
    if (!started)
        return;
    run->slowest_start = slowest(run).took;
    measure(run, failure);
}

/* Another job's traffic may have raised them, and the cable's far end may be at fault, so they
 * exclude nobody. */
static void check_rdma_counters(struct gpu_run *run)
{
    if (run->ended)
        return;
    for (const struct run_node *node = run->nodes; node < run->nodes + run->node_count; node++)
        if (node->rdma_up > 0)
            run->probes[run->probe_of[node->first]].request.op = OP_RDMA_ERRORS;
    run_ask(run, run->levels->timeout, false, "the reading of RDMA counters");
    for (size_t i = 0; i < run->probe_count; i++) {
        const struct strlist *risen = &run->probes[i].reply.risen;
        char *names = strlist_join(risen, ", ");
        if (risen->count > 0)
            troubles_add(&run->troubles, FINDING_RDMA_ERRORS, run->probes[i].first,
                         "RDMA error counters rose during the check: %s", names);
        free(names);
    }
}

/* A program on one GPU has nobody to reduce with, so whatever NCCL does is no reason to stop it. */
static void excuse_lone_gpu(struct gpu_run *run)
{
    for (size_t i = 0; i < run->troubles.count; i++) {
        struct trouble *trouble = &run->troubles.items[i];
        if (!trouble_is_fault(trouble->kind))
            continue;
        run_skip(run, "NCCL failed on the step's only GPU");
        trouble->kind = FINDING_NCCL_LONE_GPU;
    }
}

/* Returns whether there is to be another attempt. */
static bool follow_up(struct gpu_run *run, const struct failure *failure, struct troubles *passed)
{
    if (count_nodes_with(run, CAUSE_NCCL_UNFIT) > 0)
        return nccl_choice_advance(run, passed);
    bool settled = failure->overdue && nccl_find_laggard(run, failure->bytes);
    run->hurried = false;
    if (failure->overdue)
        return !settled && run_restart_all(run, "a second start of NCCL");
    explain_failure(run, failure);
    return false;
}

void level_nccl(struct check *check)
{
    struct gpu_run *run = check->gpu_run;
    bool lone = run->levels->slot_count == 1;
    struct troubles passed = {0};
    run->hurried = true;
    if (lone) {
        run->probes[0].request.op = OP_NCCL_LOAD;
        run_ask(run, run->levels->timeout, false, "the loading of NCCL");
        nccl_choice_keep(run);
    }
    for (bool again = !run->ended; again && nccl_choice_is_usable(run, &passed);) {
        struct failure failure = {0};
        check_nccl(run, &failure);
        again = failure.text && follow_up(run, &failure, &passed);
        if (!failure.text)
            check_rdma_counters(run);
        free(failure.text);
    }
    if (lone)
        excuse_lone_gpu(run);
    nccl_choice_report(run, &passed);
}
