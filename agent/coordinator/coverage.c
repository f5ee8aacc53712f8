/* coverage.c - what a step wanted checked, against what ran.
 *
 * A level is wanted unless the user declined it or the step has nothing for it to test. So a level
 * that is skipped for a reason which nobody foresaw still costs the step its "ok". */
#include "agent/coordinator/coverage.h"
#include "checks/driver.h"
#include "common/base/hostlist.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_WARNINGS = 16 };

/* The warnings that say themselves that a level is not checked, or not in full. */
static const struct {
    enum finding_id id;
    enum check_level level;
} admissions[] = {
    {FINDING_ALLREDUCE_UNFINISHED, LEVEL_HOST}, {FINDING_NO_DRIVER, LEVEL_GPU},
    {FINDING_DRIVER_HANG, LEVEL_GPU},           {FINDING_PROBE_ABSENT, LEVEL_GPU},
    {FINDING_PROBE_LIMITED, LEVEL_GPU},         {FINDING_KERNELS_UNLOADABLE, LEVEL_GPU},
    {FINDING_PEER_ACCESS, LEVEL_PEER},          {FINDING_PROBE_ABSENT, LEVEL_NCCL},
    {FINDING_PROBE_LIMITED, LEVEL_NCCL},        {FINDING_NCCLS_DIFFER, LEVEL_NCCL},
    {FINDING_NCCL_UNUSABLE, LEVEL_NCCL},        {FINDING_NCCL_CONFINED, LEVEL_NCCL},
    {FINDING_NCCL_LONE_GPU, LEVEL_NCCL},        {FINDING_HOST_LIBRARIES, LEVEL_NCCL},
    {FINDING_HEALTH_UNCHECKED, LEVEL_GPU},      {FINDING_PROBE_LIMITED, LEVEL_PEER},
    {FINDING_FAILS_BEFORE_SCRIPT, LEVEL_GPU},   {FINDING_FAILS_BEFORE_SCRIPT, LEVEL_NCCL},
};

static bool is_declined(const struct coverage_step *step, enum check_need need)
{
    return step->mode == CHECKS_OFF || (step->mode == CHECKS_HOST && need == NEEDS_GPUS);
}

static void mark_needless(struct coverage *coverage, enum check_need need)
{
    for (enum check_level level = LEVEL_ROLL_CALL + 1; level < LEVEL_COUNT; level++)
        if (checks_level_need(level) == need)
            coverage->needless |= 1U << level;
}

static const char *open_network(const struct coverage_step *step, struct coverage *coverage)
{
    if (step->node_count == 1) {
        mark_needless(coverage, NEEDS_NETWORK);
        return "the step has one node";
    }
    size_t listening = 0;
    for (size_t n = 0; n < step->node_count; n++) {
        listening += step->nodes[n].listening;
        if (!step->nodes[n].listening)
            coverage_add_gap(coverage,
                             (struct gap){NEEDS_NETWORK, FINDING_LINKS_UNCHECKED,
                                          step->nodes[n].name, .reason = "no free port there"});
    }
    return listening > 1 ? NULL : "a node has no free port for it";
}

static const char *open_gpus(const struct coverage_step *step, struct coverage *coverage)
{
    const char *obstacle = NULL;
    size_t gpus = 0;
    bool foreign = false;
    for (const struct coverage_node *node = step->nodes; node < step->nodes + step->node_count;
         node++) {
        struct gap gap = {NEEDS_GPUS, FINDING_GPUS_SHARED, node->name, .reason = step->sharing};
        if (node->foreign) {
            gap.warning = FINDING_GPUS_FOREIGN;
            gap.reason = "the GPUs are not NVIDIA's";
        } else if (!node->gpus && !step->sharing) {
            gap.warning = FINDING_GPUS_UNCHECKED;
            gap.reason = "it is not known which GPUs the tasks may use";
        }
        if (gap.reason && (node->granted || (node->gpus && !node->foreign))) {
            coverage_add_gap(coverage, gap);
            obstacle = gap.reason;
        } else {
            gpus += node->foreign ? 0 : node->gpus;
        }
        foreign |= node->foreign;
    }
    if (gpus == 1) /* it has nobody to reduce with */
        coverage->needless |= 1U << LEVEL_NCCL;
    if (gpus || obstacle)
        return gpus ? NULL : obstacle;
    mark_needless(coverage, NEEDS_GPUS);
    return foreign ? "the GPUs are not NVIDIA's" : "the step has no GPUs";
}

void coverage_open(const struct coverage_step *step, const char *lacking[NEEDS_COUNT],
                   struct coverage *coverage)
{
    for (enum check_need need = 0; need < NEEDS_COUNT; need++) {
        if (is_declined(step, need)) {
            mark_needless(coverage, need);
            lacking[need] = step->mode == CHECKS_OFF ? "--ddp-check=off" : "--ddp-check=host";
        } else {
            lacking[need] = NULL;
            if (need == NEEDS_NETWORK)
                lacking[need] = open_network(step, coverage);
            else if (need == NEEDS_GPUS)
                lacking[need] = open_gpus(step, coverage);
        }
    }
}

/* A bit for each level of which the finding says that it is not checked. */
static unsigned admitted_levels(const struct finding *finding)
{
    unsigned levels = 0;
    for (size_t i = 0; i < COUNT_OF(admissions); i++)
        if (finding_is(finding, admissions[i].id))
            levels |= 1U << admissions[i].level;
    return levels;
}

static bool explains(const struct finding *finding, const struct gap *gap)
{
    bool fits = gap->warning == FINDING_GPUS_FULL && finding_is(finding, FINDING_MEMORY_HELD);
    if (gap->need == NEEDS_GPUS && !finding_is(finding, FINDING_HEALTH_UNCHECKED))
        fits |= finding->severity != SEVERITY_WARNING || admitted_levels(finding) >> LEVEL_GPU & 1;
    return fits && strlist_has(&finding->nodes, gap->node);
}

/* One warning for the open gap at `first` and all those like it, which it closes. */
static void warn_of_gaps(const struct coverage *coverage, size_t first, bool *closed,
                         struct findings *out)
{
    const struct gap *model = &coverage->gaps[first];
    struct strlist nodes = {0}, gpus = {0};
    for (size_t i = first; i < coverage->gap_count; i++) {
        const struct gap *gap = &coverage->gaps[i];
        if (closed[i] || gap->warning != model->warning || strcmp(gap->reason, model->reason) != 0)
            continue;
        closed[i] = true;
        if (!nodes.count || strcmp(nodes.items[nodes.count - 1], gap->node) != 0)
            strlist_add(&nodes, gap->node);
        if (gap->gpu && *gap->gpu)
            strlist_addf(&gpus, "%s:%s", gap->node, gap->gpu);
    }
    char *names = hostlist_compress(&nodes);
    char *what;
    if (model->need != NEEDS_GPUS)
        what = must_strdup("the links of");
    else if (gpus.count > 1)
        what = must_format("%zu GPUs on", gpus.count);
    else if (gpus.count)
        what = must_format("GPU %s on", strchr(*gpus.items, ':') + 1);
    else
        what = must_strdup("the GPUs on");
    struct finding *warning =
        findings_raise(out, model->warning, "%s %.300s %s not checked: %s", what, names,
                       gpus.count == 1 ? "is" : "are", model->reason);
    warning->nodes = nodes;
    warning->gpus = gpus;
    free(what);
    free(names);
}

static void warn_of_open_gaps(const struct coverage *coverage, struct findings *findings)
{
    bool *closed = must_calloc(coverage->gap_count, sizeof(bool));
    for (size_t i = 0; i < coverage->gap_count; i++)
        for (size_t k = 0; k < findings->count && !closed[i]; k++)
            closed[i] = explains(findings->items[k], &coverage->gaps[i]);
    for (size_t i = 0, warned = 0; i < coverage->gap_count && warned < MOST_WARNINGS; i++) {
        if (!closed[i]) {
            warn_of_gaps(coverage, i, closed, findings);
            warned++;
        }
    }
    free(closed);
}

static bool has_gap(const struct coverage *coverage, enum check_need need)
{
    for (size_t i = 0; i < coverage->gap_count; i++)
        if (coverage->gaps[i].need == need)
            return true;
    return false;
}

static void warn_of_level(enum check_level level, const char *reason, struct findings *out)
{
    enum finding_id id = FINDING_LEVEL_UNCHECKED;
    if (level == LEVEL_PEER)
        id = FINDING_PEERS_UNCHECKED;
    else if (level == LEVEL_NCCL)
        id = FINDING_NCCL_UNCHECKED;
    findings_raise(out, id, "the %s level is not checked: %s", checks_level_name(level), reason);
}

void coverage_note_runtime(const char *runtime, struct check_result results[LEVEL_COUNT],
                           struct findings *findings)
{
    if (!runtime || results[LEVEL_GPU].status == CHECK_SKIPPED)
        return;
    findings_raise(findings, FINDING_HOST_LIBRARIES,
                   "the host's libraries were checked, not those in the container that %s starts",
                   runtime);
    if (results[LEVEL_NCCL].status == CHECK_PASS || results[LEVEL_NCCL].status == CHECK_REUSED)
        results[LEVEL_NCCL].status = CHECK_WARN;
}

struct checked_scope coverage_settle(const struct coverage_step *step,
                                     const struct coverage *coverage,
                                     const struct check_result results[LEVEL_COUNT],
                                     struct findings *findings)
{
    bool failed = findings_errors(findings, 0) > 0;
    unsigned admitted = 0, ran = 0;
    for (size_t i = 0; i < findings->count; i++)
        admitted |= admitted_levels(findings->items[i]);
    if (!step->unspoken)
        warn_of_open_gaps(coverage, findings);

    struct checked_scope checked = {0};
    bool told[NEEDS_COUNT] = {false}; /* of a shortfall in a level with that need */
    for (enum check_level level = LEVEL_ROLL_CALL + 1; level < LEVEL_COUNT; level++) {
        enum check_need need = checks_level_need(level);
        unsigned bit = 1U << level;
        bool skipped = results[level].status == CHECK_SKIPPED;
        bool missed = skipped && !(coverage->needless & bit);
        bool owned_up = (admitted & bit) && (skipped || results[level].status == CHECK_WARN) &&
                        !is_declined(step, need);
        ran |= skipped ? 0 : bit;
        if (!missed && !owned_up)
            continue;
        /* The gaps are the reason of the first level with their need; it holds up the others. */
        bool explained = told[need] ? coverage->held_up & bit : has_gap(coverage, need);
        if (!failed && !owned_up && !explained && !step->unspoken)
            warn_of_level(level, results[level].reason, findings);
        told[need] = true;
        if (!checked.shortfall)
            checked.shortfall = level;
    }
    checked.complete = !failed && !checked.shortfall && !coverage->gap_count;
    for (size_t i = 0; i < findings->count; i++)
        checked.doubts_hardware |= finding_doubts_hardware(findings->items[i]);
    if (checked.complete && !checked.doubts_hardware)
        checked.reusable = ran;
    return checked;
}
