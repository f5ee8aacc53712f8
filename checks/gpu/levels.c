/* levels.c - what comes before and after each GPU level. */
#include "checks/gpu/before_script.h"
#include "checks/gpu/levels.h"
#include "checks/gpu/run.h"

#include <stdlib.h>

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
