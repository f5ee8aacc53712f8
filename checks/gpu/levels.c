/* levels.c - what comes before and after each GPU level. */
#include "checks/gpu/levels.h"
#include "checks/gpu/run.h"

#include <stdlib.h>

static const enum finding_id from_settings[] = {
    FINDING_NCCL_UNEXPLAINED, FINDING_NCCL_NODE,           FINDING_NCCL_PAIR,
    FINDING_SHM_SHARED,       FINDING_NVLS_SHARED,         FINDING_LINK_UNREACHABLE,
    FINDING_LINK_MTU,         FINDING_LINK_BELOW_FLOOR,    FINDING_NETWORK_UNREACHABLE,
    FINDING_NETWORK_MTU,      FINDING_NETWORK_BELOW_FLOOR,
};

static bool all_lack_library(const struct gpu_run *run)
{
    for (size_t slot = 0; slot < run->levels->slot_count; slot++)
        if (run_result(run, slot)->cause != CAUSE_NO_LIBRARY)
            return false;
    return true;
}

static bool may_be_setting(const struct gpu_run *run, const struct finding *error)
{
    for (size_t i = 0; i < COUNT_OF(from_settings); i++)
        if (finding_is(error, from_settings[i]))
            return true;
    return finding_is(error, FINDING_NO_DRIVER_LIBRARY) && all_lack_library(run);
}

static bool settings_explain_all(const struct gpu_run *run, size_t first)
{
    struct strlist nodes = {0};
    bool explained = !run->wrong_data;
    for (size_t i = first; explained && i < run->out->count; i++) {
        const struct finding *finding = run->out->items[i];
        if (finding->severity == SEVERITY_WARNING)
            continue;
        explained = may_be_setting(run, finding);
        strlist_add_all(&nodes, &finding->nodes);
    }
    for (size_t n = 0; explained && n < run->node_count; n++)
        explained = strlist_has(&nodes, run->nodes[n].name);
    strlist_clear(&nodes);
    return explained;
}

/* The level's findings start at `first`. If a setting can explain all its errors, and they are on
 * every node alike, they become warnings and the level counts as not checked. */
static void before_script_excuse(struct gpu_run *run, size_t first)
{
    if (!settings_explain_all(run, first))
        return;
    struct findings errors = findings_extract(run->out, first, false);
    for (size_t i = 0; i < errors.count; i++) {
        const struct finding *error = errors.items[i];
        struct finding *warning = findings_raise(run->out, FINDING_FAILS_BEFORE_SCRIPT,
                                                 "before the script has run: %s", error->message);
        finding_complete_cure(warning, "%s", error->cure);
        strlist_add_all(&warning->nodes, &error->nodes);
    }
    findings_clear(&errors);
    run_skip(run, "it fails before the script has run");
    run->ended = true;
}

/* NCCL's test is one between nodes, so a node that is left alone does not take the same one. */
static size_t count_passed(struct gpu_run *run, enum check_level id)
{
    for (size_t i = 0; i < run->troubles.count; i++)
        if (trouble_is_fault(run->troubles.items[i].kind))
            run->nodes[run->levels->slots[run->troubles.items[i].slot].node].passed = false;
    size_t count = 0;
    for (size_t n = 0; n < run->node_count; n++)
        count += run->nodes[n].passed;
    return id == LEVEL_NCCL && run->node_count == 1 ? 0 : count;
}

/* The nodes that passed are also the contrast for an earlier run of the level, which a failure
 * may have ended before they had their turn. */
static void report(struct gpu_run *run, enum check_level id)
{
    size_t first = run->out->count, passed = count_passed(run, id);
    troubles_report(&run->troubles, run->levels, run->out);
    for (size_t i = 0; i < run->out->count; i++) {
        struct finding_evidence *evidence = &run->out->items[i]->evidence;
        if (i >= first)
            evidence->level = (int)id;
        if (evidence->level == (int)id && passed > evidence->passed)
            evidence->passed = passed;
    }
}

void gpu_levels_run_one(struct check *check, enum check_level id, void (*level)(struct check *))
{
    if (!check->gpu_run) {
        check->gpu_run = must_calloc(1, sizeof(*check->gpu_run));
        run_init(check->gpu_run, check->gpus, check->findings);
    }
    struct gpu_run *run = check->gpu_run;
    run->result = check->result;
    for (size_t n = 0; n < run->node_count; n++)
        run->nodes[n].passed = false;
    size_t first = check->findings->count;
    level(check);
    report(run, id);
    if (check->gpus->before_script)
        before_script_excuse(run, first);
    check->helper_lost = run->helper_lost;
    if (run->ended)
        check->lacking[NEEDS_GPUS] = check->result->reason;
}

void gpu_levels_finish(struct check *check)
{
    if (!check->gpu_run)
        return;
    /* Only the last level settles which NCCL runs. */
    const struct nccl_facts *nccl = &check->gpu_run->probes[0].nccl;
    if (*nccl->version) {
        check->software->nccl_version = must_strdup(nccl->version);
        check->software->nccl_path = must_strdup(nccl->path);
    }
    run_clear(check->gpu_run);
    free(check->gpu_run);
    check->gpu_run = NULL;
}
