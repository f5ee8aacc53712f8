/* nccl_fresh.c - NCCL on small communicators of new probes.
 *
 * A communicator that has failed cannot be used again, and aborting it may hang. So every trial
 * after a failure starts new probes, and has each group form a communicator of its own. */
#include "checks/gpu/nccl_fresh.h"
#include "wire/json.h"

#include <math.h>

/* A healthy node has been seen to take nearly this long to start NCCL. */
#define FIRST_TRIAL_SECONDS 60.0
#define TRIAL_MARGIN_SECONDS 8.0

#define WHAT "NCCL trials, to find what failed"

double nccl_fresh_seconds(const struct gpu_run *run)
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

bool nccl_fresh_try(struct gpu_run *run, const struct gpu_groups *groups, const char *op,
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
    if (!run_ask(run, nccl_fresh_seconds(run), false, WHAT))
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
