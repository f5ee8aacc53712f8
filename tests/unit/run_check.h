/* run_check.h - run only the host level, or only the GPU levels, through the real driver. */
#pragma once

#include "checks/driver.h"

static inline struct check_result run_host_level(const struct host_level *level,
                                                 struct findings *out)
{
    struct check_result results[LEVEL_COUNT];
    struct check check = {.lacking[NEEDS_GPUS] = "none", .network = level, .findings = out};
    checks_run(&check, results);
    return results[LEVEL_HOST];
}

/* The caller clears what it returns. */
static inline struct report_software run_gpu_levels(const struct gpu_levels *levels,
                                                    struct check_result results[LEVEL_COUNT],
                                                    struct findings *out)
{
    struct report_software software = {0};
    struct check check = {
        .lacking[NEEDS_NETWORK] = "none", .gpus = levels, .findings = out, .software = &software};
    checks_run(&check, results);
    coverage_clear(&check.coverage);
    return software;
}
