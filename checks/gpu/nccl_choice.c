/* nccl_choice.c - which NCCL the probes check: the first in their search that can run.
 *
 * A probe passes over a library that does not load by itself. One that fails later cannot be
 * unloaded, so new probes take the next. All that had that library change together, since two
 * versions of NCCL do not make a communicator. */
#include "checks/gpu/nccl_choice.h"

#include <string.h>

static const struct nccl_facts *nccl_of(const struct gpu_run *run, size_t slot)
{
    return &run->probes[run->probe_of[slot]].nccl;
}

void nccl_choice_keep(struct gpu_run *run)
{
    for (struct run_probe *probe = run->probes; probe < run->probes + run->probe_count; probe++) {
        wire_clear(&nccl_facts_type, &probe->nccl);
        probe->nccl = probe->reply.nccl;
        probe->reply.nccl = probe_reply_empty().nccl;
    }
}

bool nccl_choice_is_usable(struct gpu_run *run, struct troubles *passed)
{
    const char *first = run->probes[0].nccl.version;
    bool first_try = passed->count == 0;
    for (struct run_probe *probe = run->probes; probe < run->probes + run->probe_count; probe++) {
        const char *version = probe->nccl.version;
        if (first_try && *probe->nccl.passed_over)
            troubles_add(passed, FINDING_NCCL_UNUSABLE, probe->first, "%s",
                         probe->nccl.passed_over);
        if (!*version)
            run_skip(run, "no usable NCCL on %s: %s",
                     run->levels->node_names[run->levels->slots[probe->first].node],
                     probe->nccl.error);
        else if (strcmp(version, first) != 0) /* a recent NCCL refuses, an older one may hang */
            run_skip(run, "NCCL %s and %s cannot work together", first, version);
    }
    return !*run->result->reason;
}

/* "CALL: WHY" without the call. Which call meets an error depends on timing, and GPUs with the
 * same reason must share one finding. */
static const char *without_call(const char *error)
{
    const char *end = strstr(error, ": ");
    return end ? end + 2 : error;
}

/* Lists the unfit libraries. False if one of them is the last in its probe's search. */
static bool list_unfit(struct gpu_run *run, struct strlist *paths, struct troubles *passed)
{
    for (size_t slot = 0; slot < run->levels->slot_count; slot++) {
        if (run_result(run, slot)->cause != CAUSE_NCCL_UNFIT)
            continue;
        const char *path = nccl_of(run, slot)->path;
        const char *error = without_call(run_result(run, slot)->text);
        troubles_add(passed, FINDING_NCCL_UNUSABLE, slot, "%s cannot run here: %s", path, error);
        if (!strlist_has(paths, path))
            strlist_add(paths, path);
        if (!nccl_of(run, slot)->more)
            run_skip(run, "no usable NCCL: %s", error);
    }
    return !*run->result->reason;
}

bool nccl_choice_advance(struct gpu_run *run, struct troubles *passed)
{
    struct strlist unfit = {0};
    bool more = list_unfit(run, &unfit, passed);
    for (size_t i = 0; more && i < run->probe_count; i++) {
        struct run_probe *probe = &run->probes[i];
        run_request_open(run, probe);
        probe->request.nccl_index += strlist_has(&unfit, probe->nccl.path);
    }
    strlist_clear(&unfit);
    if (!more || !run_restart(run, "the start of another NCCL"))
        return false;
    for (size_t i = 0; i < run->probe_count; i++) {
        if (!*run->probes[i].reply.nccl.version) {
            run_skip(run, "no usable NCCL: %s", passed->items[passed->count - 1].detail);
            return false;
        }
    }
    nccl_choice_keep(run);
    return true;
}

void nccl_choice_report(struct gpu_run *run, struct troubles *passed)
{
    for (size_t i = 0; i < passed->count; i++) {
        const struct trouble *why = &passed->items[i];
        if (*run->result->reason || run->ended)
            troubles_add(&run->troubles, FINDING_NCCL_UNUSABLE, why->slot,
                         "NCCL is not checked, since %s", why->detail);
        else
            troubles_add(&run->troubles, FINDING_NCCL_PASSED_OVER, why->slot,
                         "NCCL is checked with %s, since %s", nccl_of(run, why->slot)->path,
                         why->detail);
    }
    troubles_clear(passed);
}
