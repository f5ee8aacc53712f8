/* before_script.c - faults that the task's script may yet mend.
 *
 * The check runs before the script, so it lacks the variables and modules that the script sets up.
 * A fault of some nodes only is not the result of that, and neither is wrong data. */
#include "checks/gpu/before_script.h"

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

void before_script_excuse(struct gpu_run *run, size_t first)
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
