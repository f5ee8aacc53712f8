/* nccl_fresh.c - NCCL on small communicators of new probes.
 *
 * A communicator that has failed cannot be used again, and aborting it may hang. So every trial
 * after a failure starts new probes, and has each group form a communicator of its own.
 *
 * NCCL may need a second to start, or a minute. So a trial is brief at first, and one in which a
 * group got stuck is repeated only if the groups that passed show that it was too brief. */
#include "checks/gpu/nccl_fresh.h"

#include <math.h>
#include <stdlib.h>

#define SLOW_START_SECONDS 60.0 /* a healthy node has been seen to take nearly this long */
#define STEP_MARGIN_SECONDS 15.0
#define TRIAL_MARGIN_SECONDS 5.0
#define USUAL_TIMEOUT_SECONDS 180.0
#define SHORTFALL 1.5 /* a trial is repeated if it deserved this many times as long */

enum {
    START_FACTOR = 3,
    OPEN_FACTOR = 10,     /* much of NCCL's start is work for the driver, as opening a GPU is */
    GPUS_PER_SECOND = 16, /* that a communicator is allowed to need for its size */
};

#define WHAT "NCCL trials, to find what failed"

/* Whoever raises the timeout raises these waits with it. */
static double allow(const struct gpu_run *run, double seconds)
{
    double timeout = run->levels->timeout;
    return fmin(timeout, seconds * fmax(1, timeout / USUAL_TIMEOUT_SECONDS));
}

/* With no other node to compare with, an early end would settle nothing. */
double nccl_step_seconds(const struct gpu_run *run)
{
    if (!run->hurried || run->node_count == 1)
        return run->levels->timeout;
    return allow(run, STEP_MARGIN_SECONDS + OPEN_FACTOR * run->slowest_open +
                          START_FACTOR * run->slowest_start +
                          (double)run->levels->slot_count / GPUS_PER_SECOND);
}

double nccl_fresh_seconds(const struct gpu_run *run)
{
    if (run->patient)
        return run->levels->timeout;
    return allow(run,
                 TRIAL_MARGIN_SECONDS + START_FACTOR * fmax(run->slowest_start, run->slowest_open));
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

/* Returns how long a group that only got stuck deserves, or 0 if there is none. */
static double judge_times(struct gpu_run *run, const struct gpu_groups *groups)
{
    size_t largest_passed = 0, largest_stuck = 0;
    for (const struct gpu_group *group = groups->items; group < groups->items + groups->count;
         group++) {
        if (group_is_stuck(run, group) && group->count > largest_stuck)
            largest_stuck = group->count;
        if (!run_passed(run, group->first))
            continue;
        run->slowest_start = fmax(run->slowest_start, run_result(run, group->first)->took);
        if (group->count > largest_passed)
            largest_passed = group->count;
    }
    if (!largest_stuck)
        return 0;
    /* A smaller group is no measure. A hurried run will get its long wait in any case. */
    bool measured = largest_passed ? largest_passed >= largest_stuck : run->slowest_start > 0;
    return fmax(nccl_fresh_seconds(run),
                measured || run->hurried ? 0 : allow(run, SLOW_START_SECONDS));
}

bool nccl_fresh_try(struct gpu_run *run, const struct gpu_groups *groups, enum probe_op op,
                    size_t bytes)
{
    for (double seconds = nccl_fresh_seconds(run);;) {
        if (!reopen(run, groups))
            return false;
        request_groups(run, groups, run_new_request(run, op, bytes));
        if (!run_ask(run, seconds, false, WHAT))
            return false;
        double deserved = judge_times(run, groups);
        if (deserved <= SHORTFALL * seconds)
            return true;
        seconds = deserved;
    }
}
