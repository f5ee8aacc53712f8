/* driver.c - run, time, skip or reuse the levels of levels.def.
 *
 * A bad node can hide another, since a level stops at what fails. So a level that has named some
 * nodes runs again without them, and so do the later levels. The GPU levels build on each other,
 * so with fewer nodes they start again from the first, in new probes. */
#include "checks/driver.h"
#include "checks/remainder.h"
#include "common/base/clock.h"
#include "common/base/debug.h"
#include "common/base/hostlist.h"

#include <stdio.h>
#include <stdlib.h>

#define EARLIER_FAILURE "an earlier check failed"

enum { MOST_FRESH_STARTS = 4 }; /* of the levels with one need */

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

struct driver {
    struct check *check;
    struct check offer; /* as the caller made it */
    struct check_result *results;
    struct check_result repeats[LEVEL_COUNT];
    bool ran[LEVEL_COUNT];
    struct dropouts dropouts;
    size_t dropped[NEEDS_COUNT]; /* how many nodes the check's network or GPUs now lack */
    int fresh_starts[NEEDS_COUNT];
    struct host_level network;
    struct gpu_levels gpus;
};

const char *checks_level_name(enum check_level level)
{
    return table[level].name;
}

enum check_need checks_level_need(enum check_level level)
{
    return table[level].need;
}

static void run_and_time(struct check *check, const struct level *level)
{
    struct check_result *result = check->result;
    size_t first = check->findings->count;
    double start = clock_now();
    *result = (struct check_result){.status = CHECK_SKIPPED};
    debug_log("level %s starts", level->name);
    if (level->need == NEEDS_GPUS)
        gpu_levels_run_one(check, (enum check_level)(level - table), level->run);
    else
        level->run(check);
    result->seconds = clock_now() - start;
    debug_log("level %s took %.3f s%s%s", level->name, result->seconds,
              *result->reason ? ", and was skipped: " : "", result->reason);

    if (check->helper_lost || findings_errors(check->findings, first)) {
        result->status = CHECK_FAIL;
        result->reason[0] = '\0';
    } else if (*result->reason) {
        result->busbw_gbps = 0;
    } else {
        result->status = check->findings->count > first ? CHECK_WARN : CHECK_PASS;
    }
}

/* The first run has given the warnings, and a new probe may take the old one for a stranger. */
static void drop_warnings(struct findings *findings, size_t first)
{
    struct findings warnings = findings_extract(findings, first, true);
    findings_clear(&warnings);
}

static void add_repeat(struct check_result *result, const struct check_result *repeat)
{
    result->seconds += repeat->seconds;
    if (repeat->status == CHECK_FAIL)
        *result = (struct check_result){CHECK_FAIL, .seconds = result->seconds};
}

static void mark_partial(struct driver *driver, enum check_level level)
{
    struct check_result *result = &driver->results[level];
    const struct strlist *absent = &driver->dropouts.from[table[level].need];
    if (!absent->count || result->status == CHECK_FAIL || result->status == CHECK_SKIPPED)
        return;
    char *names = hostlist_compress(absent);
    *result = (struct check_result){CHECK_SKIPPED, .seconds = result->seconds};
    snprintf(result->reason, sizeof(result->reason), "it ran without %s", names);
    driver->check->coverage.held_up |= 1U << level;
    free(names);
}

/* Returns whether the level failed, and may get further without the nodes that it named. */
static bool run_level(struct driver *driver, enum check_level level)
{
    struct check *check = driver->check;
    size_t first = check->findings->count;
    check->result = driver->ran[level] ? &driver->repeats[level] : &driver->results[level];
    run_and_time(check, &table[level]);
    if (driver->ran[level]) {
        drop_warnings(check->findings, first);
        add_repeat(&driver->results[level], check->result);
    } else {
        mark_partial(driver, level);
    }
    driver->ran[level] = true;
    if (check->result->status != CHECK_FAIL)
        return false;

    enum check_need need = table[level].need;
    struct dropouts *dropouts = &driver->dropouts;
    bool localised = dropouts_add_errors(dropouts, check->findings, first, check->head);
    dropouts->all |= check->helper_lost || need == NEEDS_NOTHING ||
                     dropouts->from[need].count == driver->dropped[need];
    return localised && !dropouts->all;
}

static bool has_new_dropouts(struct driver *driver, const struct level *level)
{
    if (driver->check->head)
        dropouts_add_gaps(&driver->dropouts, &driver->check->coverage, level->need);
    return driver->dropouts.from[level->need].count > driver->dropped[level->need];
}

/* Takes the dropouts out of what the levels with that need are given. False if too few remain. */
static bool start_afresh(struct driver *driver, enum check_need need)
{
    struct check *check = driver->check;
    const struct strlist *without = &driver->dropouts.from[need];
    if (++driver->fresh_starts[need] > MOST_FRESH_STARTS)
        return false;
    if (need == NEEDS_NETWORK) {
        if (!remainder_of_network(driver->offer.network, without, &driver->network))
            return false;
        check->network = &driver->network;
    } else if (need == NEEDS_GPUS) {
        bool used = check->gpu_run;
        gpu_levels_finish(check);
        if (!remainder_of_gpus(driver->offer.gpus, without, &driver->gpus))
            return false;
        wire_clear(&report_software_type, check->software);
        driver->gpus.restart = used;
        check->gpus = &driver->gpus;
    }
    check->lacking[need] = NULL;
    driver->dropped[need] = without->count;
    return true;
}

static bool is_stuck(struct driver *driver, const struct level *level)
{
    return driver->dropouts.all || driver->check->lacking[level->need] ||
           has_new_dropouts(driver, level);
}

/* Gets the nodes that remain ready for the level. Returns why it cannot run, or NULL. */
static const char *prepare(struct driver *driver, enum check_level next)
{
    const struct level *level = &table[next];
    struct check *check = driver->check;
    if (next == LEVEL_NCCL && check->before_script)
        return "the job's script has yet to set NCCL up";
    if (driver->offer.lacking[level->need] && !driver->dropouts.all)
        return driver->offer.lacking[level->need];
    while (!driver->dropouts.all && has_new_dropouts(driver, level)) {
        if (!start_afresh(driver, level->need))
            return findings_errors(check->findings, 0) ? EARLIER_FAILURE
                   : check->lacking[level->need]       ? check->lacking[level->need]
                                                       : "too few nodes remain";
        for (enum check_level earlier = 0; level->need == NEEDS_GPUS && earlier < next; earlier++)
            if (table[earlier].need == NEEDS_GPUS && !is_stuck(driver, level))
                run_level(driver, earlier);
    }
    return driver->dropouts.all ? EARLIER_FAILURE : check->lacking[level->need];
}

void checks_run(struct check *check, struct check_result results[LEVEL_COUNT])
{
    struct driver driver = {.check = check, .offer = *check, .results = results};
    if (check->head)
        dropouts_add_errors(&driver.dropouts, check->findings, 0, check->head);
    for (enum check_level level = LEVEL_ROLL_CALL + 1; level < LEVEL_COUNT; level++) {
        const char *obstacle;
        while (!(obstacle = prepare(&driver, level)) && run_level(&driver, level))
            continue;
        if (driver.ran[level])
            continue;
        results[level] = (struct check_result){.status = CHECK_SKIPPED};
        snprintf(results[level].reason, sizeof(results[level].reason), "%s", obstacle);
        check->coverage.held_up |= 1U << level;
    }
    gpu_levels_finish(check);
    check->network = driver.offer.network;
    check->gpus = driver.offer.gpus;
    remainder_clear(&driver.network, &driver.gpus);
    dropouts_clear(&driver.dropouts);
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
