/* driver.c - run, time, skip or reuse the levels of levels.def. */
#include "checks/driver.h"
#include "checks/gpu/levels.h"
#include "common/clock.h"

#include <stdio.h>

static const struct level {
    const char *name;
    enum check_need need;
    void (*run)(struct check *check);
} table[LEVEL_COUNT] = {
    {.name = "roll_call"},
#define LEVEL(id, ...) {__VA_ARGS__},
#include "checks/levels.def"
#undef LEVEL
};

const char *checks_level_name(enum check_level level)
{
    return table[level].name;
}

static void run_level(struct check *check, const struct level *level)
{
    struct check_result *result = check->result;
    size_t first = check->findings->count;
    double start = clock_now();
    if (level->need == NEEDS_GPUS)
        gpu_levels_run_one(check, level->run);
    else
        level->run(check);
    result->seconds = clock_now() - start;

    if (check->helper_lost || findings_errors(check->findings, first)) {
        result->status = CHECK_FAIL;
        result->reason[0] = '\0';
    } else if (*result->reason) {
        result->busbw_gbps = 0;
    } else {
        result->status = check->findings->count > first ? CHECK_WARN : CHECK_PASS;
    }
}

void checks_run(struct check *check, struct check_result results[LEVEL_COUNT])
{
    bool failed = false;
    for (enum check_level level = LEVEL_ROLL_CALL + 1; level < LEVEL_COUNT; level++) {
        const char *obstacle =
            failed ? "an earlier check failed" : check->lacking[table[level].need];
        check->result = &results[level];
        *check->result = (struct check_result){.status = CHECK_SKIPPED};
        if (obstacle)
            snprintf(check->result->reason, sizeof(check->result->reason), "%s", obstacle);
        else
            run_level(check, &table[level]);
        failed |= check->result->status == CHECK_FAIL;
    }
    gpu_levels_finish(check);
}

unsigned checks_levels_run(const struct check_result results[LEVEL_COUNT])
{
    unsigned levels = 0;
    for (enum check_level level = LEVEL_ROLL_CALL + 1; level < LEVEL_COUNT; level++)
        if (results[level].status != CHECK_SKIPPED)
            levels |= 1U << level;
    return levels;
}

void checks_reuse(unsigned levels, const char *step, struct check_result results[LEVEL_COUNT])
{
    for (enum check_level level = LEVEL_ROLL_CALL + 1; level < LEVEL_COUNT; level++) {
        struct check_result *result = &results[level];
        bool ran = levels >> level & 1;
        result->status = ran ? CHECK_REUSED : CHECK_SKIPPED;
        snprintf(result->reason, sizeof(result->reason), "%s in step %s",
                 ran ? "checked" : "skipped", step);
    }
}
