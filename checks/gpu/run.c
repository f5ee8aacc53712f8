/* run.c - the state that the GPU levels share, and their one way of asking the probes.
 *
 * A probe answers by its own deadline even when its GPUs hang, and rank 0 waits a little longer
 * than that. So silence tells against the silent probe alone, never against those that waited. */
#include "checks/gpu/run.h"
#include "common/base/text.h"

#include <stdio.h>
#include <stdlib.h>

#define ANSWER_SECONDS 3.0   /* for a reply to get from a probe at its deadline to rank 0 */
#define RESTART_SECONDS 15.0 /* for the driver to be rid of an old probe */
#define GRACE_SECONDS 2.0

void run_init(struct gpu_run *run, const struct gpu_levels *levels, struct findings *out)
{
    *run = (struct gpu_run){.levels = levels, .out = out, .no_result = gpu_result_empty()};
    run->ordinals = must_calloc(levels->slot_count, sizeof(*run->ordinals));
    run->probe_of = must_calloc(levels->slot_count, sizeof(*run->probe_of));
    for (size_t i = 0; i < levels->slot_count; i++) {
        const struct gpu_slot *slot = &levels->slots[i];
        if (i == 0 || slot->node != slot[-1].node) {
            run->nodes = must_grow(run->nodes, run->node_count, sizeof(*run->nodes));
            run->nodes[run->node_count++] =
                (struct run_node){.name = levels->node_names[slot->node], .first = i};
        }
        if (i == 0 || slot->rank != slot[-1].rank) {
            run->probes = must_grow(run->probes, run->probe_count, sizeof(*run->probes));
            run->probes[run->probe_count++] = (struct run_probe){
                slot->rank, i, .reply = probe_reply_empty(), .nccl = probe_reply_empty().nccl};
        }
        run->nodes[run->node_count - 1].count++;
        run->probes[run->probe_count - 1].count++;
        run->probe_of[i] = run->probe_count - 1;
        run->ordinals[i] = *slot->pci ? slot->ordinal : -1;
    }
}

void run_clear(struct gpu_run *run)
{
    for (size_t i = 0; i < run->probe_count; i++) {
        probe_reply_clear(&run->probes[i].reply);
        wire_clear(&nccl_facts_type, &run->probes[i].nccl);
    }
    troubles_clear(&run->troubles);
    free(run->probes);
    free(run->nodes);
    free(run->probe_of);
    free(run->ordinals);
}

struct probe_request run_new_request(struct gpu_run *run, enum probe_op op, size_t bytes)
{
    uint64_t seed = (run->levels->seed + ++run->seeds_used * 0x9e3779b97f4a7c15U) & INT64_MAX;
    return (struct probe_request){op, .seed = seed, .bytes = bytes};
}

void run_request_all(struct gpu_run *run, struct probe_request request)
{
    for (size_t i = 0; i < run->probe_count; i++)
        run->probes[i].request = request;
}

void run_request_node(struct gpu_run *run, const struct run_node *node,
                      struct probe_request request)
{
    for (size_t slot = node->first; slot < node->first + node->count; slot++)
        run->probes[run->probe_of[slot]].request = request;
}

void run_request_part(struct gpu_run *run, size_t slot, struct probe_part part)
{
    struct run_probe *probe = &run->probes[run->probe_of[slot]];
    struct probe_request *request = &probe->request;
    if (!request->parts)
        request->parts = must_calloc(probe->count, sizeof(part));
    request->in_parts = true;
    request->part_count = probe->count;
    request->parts[slot - probe->first] = part;
}

void run_request_open(struct gpu_run *run, struct run_probe *probe)
{
    probe->request = run_new_request(run, OP_OPEN, 0);
    probe->request.ordinals = run->ordinals + probe->first;
    probe->request.ordinal_count = probe->count;
    probe->request.first_slot = (int)probe->first;
    probe->request.nccl_index = probe->nccl.index;
    probe->request.full = run->levels->full;
    const struct run_node *node = &run->nodes[run->levels->slots[probe->first].node];
    probe->request.watch_rdma = node->rdma_up > 0 && probe->first == node->first;
}

/* Takes over `reply`. */
static void take_reply(struct gpu_run *run, struct run_probe *probe, struct probe_reply *reply,
                       double seconds, const char *what)
{
    if (reply->outcome == PROBE_ANSWERED) {
        probe->reply = *reply;
        for (size_t i = 0; i < reply->gpu_count; i++)
            run->wrong_data |= reply->gpus[i].wrong > 0;
        return;
    }
    if (reply->outcome == PROBE_TIMED_OUT) {
        troubles_add(&run->troubles, FINDING_PROBE_SILENT, probe->first,
                     "the GPU probe gave no answer in %.0f s, during %s", seconds, what);
    } else if (reply->outcome == PROBE_NOT_STARTED) {
        troubles_add(&run->troubles, FINDING_PROBE_ABSENT, probe->first,
                     "GPUs are not checked, since the probe %s", reply->error);
        run_skip(run, "the GPU probe could not start");
    } else if (reply->out_of_memory) {
        troubles_add(&run->troubles, FINDING_PROBE_NO_MEMORY, probe->first,
                     "the check ended during %s, since the GPU probe %s", what, reply->error);
        run_skip(run, "the GPU probe ran out of memory");
    } else if (reply->outcome == PROBE_CRASHED) {
        troubles_add(&run->troubles, FINDING_PROBE_CRASHED, probe->first,
                     "during %s, the GPU probe %s", what, reply->error);
    }
    run->ended |= reply->outcome != PROBE_ABANDONED;
    probe_reply_clear(reply);
}

/* A GPU that sat out tells nothing, but one that was left waiting has not passed. */
static void note_passes(struct gpu_run *run)
{
    for (struct run_node *node = run->nodes; node < run->nodes + run->node_count; node++) {
        bool passed = false, failed = false;
        for (size_t slot = node->first; slot < node->first + node->count; slot++) {
            const struct run_probe *probe = &run->probes[run->probe_of[slot]];
            passed |= run_passed(run, slot);
            failed |= probe->request.op && (!probe->reply.outcome || *probe->reply.error);
            failed |= run_result(run, slot)->status != GPU_NO_RESULT && !run_passed(run, slot);
        }
        if (passed || failed || run->ended)
            node->passed = passed && !failed;
    }
}

bool run_ask(struct gpu_run *run, double seconds, bool restart, const char *what)
{
    struct probe_call *calls = must_calloc(run->probe_count, sizeof(*calls)), *call = calls;
    struct run_probe *const end = run->probes + run->probe_count;
    const struct probe_reply none = probe_reply_empty();
    size_t count = 0;
    for (struct run_probe *probe = run->probes; probe < end; probe++) {
        probe->request.seconds = seconds;
        if (probe->request.op)
            calls[count++] = (struct probe_call){probe->rank, &probe->request, restart, none};
    }
    double limit = seconds + ANSWER_SECONDS + (restart ? RESTART_SECONDS : 0);
    bool answered = !run->ended && count > 0;
    if (answered &&
        !run->levels->ask(run->levels->context, calls, count, limit, GRACE_SECONDS, what)) {
        run->ended = run->helper_lost = true;
        answered = false;
    }

    for (struct run_probe *probe = run->probes; probe < end; probe++) {
        wire_clear(&probe_reply_type, &probe->reply);
        probe->reply = none;
        if (probe->request.op && answered)
            take_reply(run, probe, &call++->reply, limit, what);
        else if (probe->request.op)
            probe_reply_clear(&call++->reply);
    }
    note_passes(run);
    for (struct run_probe *probe = run->probes; probe < end; probe++) {
        free(probe->request.parts);
        probe->request = (struct probe_request){0};
    }
    free(calls);
    return !run->ended;
}

bool run_restart(struct gpu_run *run, const char *what)
{
    if (!run_ask(run, run->levels->timeout, true, what))
        return false;
    for (size_t slot = 0; slot < run->levels->slot_count; slot++) {
        if (!run->probes[run->probe_of[slot]].reply.outcome || run_passed(run, slot))
            continue;
        char *failure = run_failure(run, slot);
        troubles_add(&run->troubles, FINDING_GPU_FAILED, slot,
                     "unusable after an all-reduce failed: %s", failure);
        free(failure);
        run->ended = true;
    }
    return !run->ended;
}

bool run_restart_all(struct gpu_run *run, const char *what)
{
    for (size_t i = 0; i < run->probe_count; i++)
        run_request_open(run, &run->probes[i]);
    return run_restart(run, what);
}

const struct gpu_result *run_result(const struct gpu_run *run, size_t slot)
{
    const struct run_probe *probe = &run->probes[run->probe_of[slot]];
    size_t index = slot - probe->first;
    return index < probe->reply.gpu_count ? &probe->reply.gpus[index] : &run->no_result;
}

bool run_passed(const struct gpu_run *run, size_t slot)
{
    const struct gpu_result *result = run_result(run, slot);
    return result->status == GPU_DONE && !result->wrong;
}

char *run_failure(const struct gpu_run *run, size_t slot)
{
    const struct gpu_result *result = run_result(run, slot);
    const struct probe_reply *reply = &run->probes[run->probe_of[slot]].reply;
    if (result->wrong)
        return must_format("a wrong result (%zu word%s)", result->wrong,
                           result->wrong > 1 ? "s" : "");
    if (result->status == GPU_STUCK)
        return must_format("stuck %s%s%s", probe_stage_words(result->stage),
                           *reply->warning ? " after NCCL's warning: " : "", reply->warning);
    return must_strdup(*result->text ? result->text : *reply->error ? reply->error : "no answer");
}

void run_skip(struct gpu_run *run, const char *format, ...)
{
    char *reason = run->result->reason;
    if (*reason)
        return;
    va_list args;
    va_start(args, format);
    vsnprintf(reason, sizeof(run->result->reason), format, args);
    va_end(args);
    text_make_printable(reason);
}

double run_busbw(size_t bytes, double seconds, size_t ranks)
{
    return seconds > 0 ? (double)bytes / seconds / 1e9 * 2 * (double)(ranks - 1) / (double)ranks
                       : 0;
}
