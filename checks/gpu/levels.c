/* levels.c - run the GPU levels in order, and turn what each leaves behind into its status. */
#include "checks/gpu/levels.h"
#include "common/clock.h"
#include "checks/gpu/run.h"
#include "wire/json.h"

#include <stdio.h>

static void skip_from(struct check_result results[LEVEL_COUNT], enum check_level first,
                      const char *reason)
{
    for (int level = first; level < LEVEL_COUNT; level++) {
        results[level] = (struct check_result){.status = CHECK_SKIPPED};
        snprintf(results[level].reason, sizeof(results[level].reason), "%s", reason);
    }
}

static void run_level(struct gpu_run *run, enum check_level level, struct check_result *result,
                      json_t *report)
{
    size_t first = run->out->count;
    double start = clock_now();
    *result = (struct check_result){0};
    run->result = result;
    if (level == LEVEL_GPU)
        level_gpu(run, report);
    else if (level == LEVEL_PEER)
        level_peer(run);
    else
        level_nccl(run);
    troubles_report(&run->troubles, run->levels, run->out);

    result->seconds = clock_now() - start;
    if (run->helper_lost || findings_errors(run->out, first)) {
        result->status = CHECK_FAIL;
        result->reason[0] = '\0';
    } else if (*result->reason) {
        result->status = CHECK_SKIPPED;
        result->busbw_gbps = 0;
    } else {
        result->status = run->out->count > first ? CHECK_WARN : CHECK_PASS;
    }
}

/* Only the last level settles which NCCL runs. */
static void report_nccl(const json_t *nccl, json_t *report)
{
    if (!*json_text(nccl, "version"))
        return;
    json_object_set_new(report, "nccl_version", json_of_text(json_text(nccl, "version")));
    json_object_set_new(report, "nccl_path", json_of_text(json_text(nccl, "path")));
}

json_t *gpu_levels_run(const struct gpu_levels *levels, struct check_result results[LEVEL_COUNT],
                       struct findings *out)
{
    json_t *report = json_object();
    if (levels->shared_reason || levels->slot_count == 0) {
        skip_from(results, LEVEL_GPU, levels->shared_reason ? levels->shared_reason : "no GPUs");
        return report;
    }
    struct gpu_run run;
    run_init(&run, levels, out);
    for (enum check_level level = LEVEL_GPU; level < LEVEL_COUNT; level++) {
        struct check_result *result = &results[level];
        run_level(&run, level, result, report);
        if (result->status == CHECK_FAIL) {
            skip_from(results, level + 1, "an earlier check failed");
            break;
        }
        /* The later levels need every GPU open. */
        if (run.ended || (level == LEVEL_GPU && result->status == CHECK_SKIPPED)) {
            struct check_result skipped = *result;
            skip_from(results, level + 1, skipped.reason);
            break;
        }
    }
    report_nccl(run.probes[0].nccl, report);
    run_clear(&run);
    return report;
}
