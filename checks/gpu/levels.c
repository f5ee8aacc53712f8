/* levels.c - what comes before and after each GPU level. */
#include "checks/gpu/levels.h"
#include "checks/gpu/run.h"

#include <stdlib.h>

void gpu_levels_run_one(struct check *check, void (*level)(struct check *))
{
    if (!check->gpu_run) {
        check->gpu_run = must_calloc(1, sizeof(*check->gpu_run));
        run_init(check->gpu_run, check->gpus, check->findings);
    }
    struct gpu_run *run = check->gpu_run;
    run->result = check->result;
    level(check);
    troubles_report(&run->troubles, run->levels, run->out);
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
