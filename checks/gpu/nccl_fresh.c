/* nccl_fresh.c - NCCL on small communicators of new probes.
 *
 * A communicator that has failed cannot be used again, and aborting it may hang. So every trial
 * after a failure starts new probes, and has each group form a communicator of its own. */
#include "checks/gpu/nccl_fresh.h"

#include <math.h>
#include <stdlib.h>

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
            if (!probe->request.op)
                run_request_open(run, probe);
            probe->request.id_count += rank == 0;
        }
    }
    return run_restart(run, WHAT);
}

/* Only the groups' probes are asked: the others may be stuck in the communicator that failed. If no
 * ID could be made for a group, its members fail with NCCL's reason. */
static void request_groups(struct gpu_run *run, const struct gpu_groups *groups,
                           struct probe_request request)
{
    size_t *ids_used = must_calloc(run->probe_count, sizeof(*ids_used));
    for (const struct gpu_group *group = groups->items; group < groups->items + groups->count;
         group++) {
        const struct probe_reply *maker = &run->probes[run->probe_of[group->first]].reply;
        size_t index = ids_used[run->probe_of[group->first]]++;
        struct nccl_id id = index < maker->id_count ? maker->ids[index] : (struct nccl_id){0};
        for (size_t rank = 0; rank < group->count; rank++) {
            size_t slot = group_member(group, rank);
            struct run_probe *probe = &run->probes[run->probe_of[slot]];
            if (!probe->request.op)
                probe->request = request;
            run_request_part(run, slot,
                             (struct probe_part){(int)rank, (int)group->count, .id = id});
        }
    }
    free(ids_used);
}

bool nccl_fresh_try(struct gpu_run *run, const struct gpu_groups *groups, enum probe_op op,
                    size_t bytes)
{
    if (!reopen(run, groups))
        return false;
    request_groups(run, groups, run_new_request(run, op, bytes));
    if (!run_ask(run, nccl_fresh_seconds(run), false, WHAT))
        return false;
    /* A lone GPU sets up no transport, so its time is no measure for the rest. */
    for (size_t i = 0; i < groups->count; i++) {
        size_t slot = groups->items[i].first;
        if (groups->items[i].count > 1 && run_passed(run, slot))
            run->slowest_start = fmax(run->slowest_start, run_result(run, slot)->took);
    }
    return true;
}
