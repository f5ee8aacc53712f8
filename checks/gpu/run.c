/* run.c - the state that the GPU levels share, and their one way of asking the probes.
 *
 * A probe answers by its own deadline even when its GPUs hang, and rank 0 waits a little longer
 * than that. So silence tells against the silent probe alone, never against those that waited. */
#include "checks/gpu/run.h"
#include "common/text.h"
#include "probe/client.h"
#include "probe/result.h"
#include "wire/json.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ANSWER_SECONDS 3.0   /* for a reply to get from a probe at its deadline to rank 0 */
#define RESTART_SECONDS 15.0 /* for the driver to be rid of an old probe */
#define GRACE_SECONDS 2.0

void run_init(struct gpu_run *run, const struct gpu_levels *levels, struct findings *out)
{
    *run = (struct gpu_run){.levels = levels, .out = out};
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
            run->probes[run->probe_count++] = (struct run_probe){.rank = slot->rank, .first = i};
        }
        run->nodes[run->node_count - 1].count++;
        run->probes[run->probe_count - 1].count++;
        run->probe_of[i] = run->probe_count - 1;
    }
}

void run_clear(struct gpu_run *run)
{
    for (size_t i = 0; i < run->probe_count; i++) {
        json_decref(run->probes[i].request);
        json_decref(run->probes[i].reply);
        json_decref(run->probes[i].nccl);
    }
    troubles_clear(&run->troubles);
    free(run->probes);
    free(run->nodes);
    free(run->probe_of);
}

json_t *run_new_request(struct gpu_run *run, const char *op, size_t bytes)
{
    uint64_t seed = (run->levels->seed + ++run->seeds_used * 0x9e3779b97f4a7c15U) & INT64_MAX;
    json_t *request = json_pack("{ss sI}", "op", op, "seed", (json_int_t)seed);
    if (bytes)
        json_object_set_new(request, "bytes", json_integer((json_int_t)bytes));
    return request;
}

static void share_request(struct gpu_run *run, size_t first, size_t last, json_t *request)
{
    for (size_t i = first; i <= last; i++) {
        json_decref(run->probes[i].request);
        run->probes[i].request = json_incref(request);
        run->probes[i].own_request = false;
    }
    json_decref(request);
}

void run_request_all(struct gpu_run *run, json_t *request)
{
    share_request(run, 0, run->probe_count - 1, request);
}

void run_request_node(struct gpu_run *run, const struct run_node *node, json_t *request)
{
    share_request(run, run->probe_of[node->first], run->probe_of[node->first + node->count - 1],
                  request);
}

void run_request_slot(struct gpu_run *run, size_t slot, json_t *own)
{
    struct run_probe *probe = &run->probes[run->probe_of[slot]];
    if (!probe->own_request) {
        json_t *copy = json_copy(probe->request), *each = json_array();
        for (size_t i = 0; i < probe->count; i++)
            json_array_append_new(each, json_null());
        json_object_set_new(copy, "each", each);
        json_decref(probe->request);
        probe->request = copy;
        probe->own_request = true;
    }
    json_array_set_new(json_object_get(probe->request, "each"), slot - probe->first, own);
}

json_t *run_open_request(struct gpu_run *run, const struct run_probe *probe)
{
    json_t *request = run_new_request(run, "open", 0), *ordinals = json_array();
    for (size_t i = 0; i < probe->count; i++) {
        const struct gpu_slot *slot = &run->levels->slots[probe->first + i];
        json_array_append_new(ordinals, json_integer(*slot->pci ? slot->ordinal : -1));
    }
    json_object_set_new(request, "ordinals", ordinals);
    json_object_set_new(request, "first_slot", json_integer((json_int_t)probe->first));
    json_object_set_new(request, "nccl_index", json_integer(json_int(probe->nccl, "index", 0)));
    if (run->levels->full)
        json_object_set_new(request, "full", json_true());
    return request;
}

static void take_outcome(struct gpu_run *run, struct run_probe *probe, struct probe_call *call,
                         double seconds, const char *what)
{
    const char *error = json_text(call->reply, "error");
    if (call->outcome == PROBE_ANSWERED) {
        probe->reply = json_incref(call->reply);
    } else if (call->outcome == PROBE_TIMED_OUT) {
        troubles_add(&run->troubles, FINDING_PROBE_SILENT, probe->first,
                     "the GPU probe gave no answer in %.0f s, during %s", seconds, what);
    } else if (call->outcome == PROBE_CRASHED && text_after(error, PROBE_COULD_NOT_START)) {
        troubles_add(&run->troubles, FINDING_PROBE_ABSENT, probe->first,
                     "GPUs are not checked, since the probe %s", error);
        run_skip(run, "the GPU probe " PROBE_COULD_NOT_START);
    } else if (call->outcome == PROBE_CRASHED) {
        troubles_add(&run->troubles, FINDING_PROBE_CRASHED, probe->first,
                     "during %s, the GPU probe %s", what, error);
    }
    run->ended |= call->outcome == PROBE_TIMED_OUT || call->outcome == PROBE_CRASHED;
}

bool run_ask(struct gpu_run *run, double seconds, bool restart, const char *what)
{
    struct probe_call *calls = must_calloc(run->probe_count, sizeof(*calls));
    size_t count = 0;
    for (size_t i = 0; i < run->probe_count; i++) {
        struct run_probe *probe = &run->probes[i];
        json_decref(probe->reply);
        probe->reply = NULL;
        if (probe->request) {
            json_object_set_new(probe->request, "seconds", json_real(seconds));
            calls[count++] = (struct probe_call){probe->rank, probe->request, .restart = restart};
        }
    }
    double limit = seconds + ANSWER_SECONDS + (restart ? RESTART_SECONDS : 0);
    bool answered = !run->ended && count > 0;
    if (answered &&
        !run->levels->ask(run->levels->context, calls, count, limit, GRACE_SECONDS, what)) {
        run->ended = run->helper_lost = true;
        answered = false;
    }

    struct probe_call *call = calls;
    for (size_t i = 0; i < run->probe_count; i++) {
        struct run_probe *probe = &run->probes[i];
        if (!probe->request)
            continue;
        if (answered)
            take_outcome(run, probe, call, limit, what);
        json_decref(call++->reply);
        json_decref(probe->request);
        probe->request = NULL;
    }
    free(calls);
    return !run->ended;
}

bool run_restart(struct gpu_run *run, const char *what)
{
    if (!run_ask(run, run->levels->timeout, true, what))
        return false;
    for (size_t slot = 0; slot < run->levels->slot_count; slot++) {
        if (!run->probes[run->probe_of[slot]].reply || run_passed(run, slot))
            continue;
        char *failure = run_failure(run, slot);
        troubles_add(&run->troubles, FINDING_GPU_FAILED, slot,
                     "unusable after an all-reduce failed: %s", failure);
        free(failure);
        run->ended = true;
    }
    return !run->ended;
}

const json_t *run_result(const struct gpu_run *run, size_t slot)
{
    const struct run_probe *probe = &run->probes[run->probe_of[slot]];
    return json_array_get(json_object_get(probe->reply, "gpus"), slot - probe->first);
}

bool run_passed(const struct gpu_run *run, size_t slot)
{
    const json_t *result = run_result(run, slot);
    return json_flag(result, "ok") && !json_object_get(result, "wrong");
}

char *run_failure(const struct gpu_run *run, size_t slot)
{
    const json_t *result = run_result(run, slot), *reply = run->probes[run->probe_of[slot]].reply;
    double wrong = json_double(result, "wrong");
    if (wrong > 0)
        return must_format("a wrong result (%.0f word%s)", wrong, wrong > 1 ? "s" : "");
    if (json_flag(result, "stuck")) {
        const char *warning = json_text(reply, "warning");
        return must_format("stuck %s%s%s", probe_stage_words(probe_result_stage(result)),
                           *warning ? " after NCCL's warning: " : "", warning);
    }
    const char *const texts[] = {json_text(result, "error"), json_text(result, "skip"),
                                 json_text(reply, "error"), json_text(reply, "driver_error")};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (*texts[i])
            return must_strdup(texts[i]);
    return must_strdup("no answer");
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
