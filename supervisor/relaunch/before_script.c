/* before_script.c - check all nodes of a job with spares, before its script or shell starts. */
#include "common/base/hostlist.h"
#include "common/base/status.h"
#include "common/findings/print.h"
#include "common/launch/recovery.h"
#include "common/slurm/requeue.h"
#include "supervisor/relaunch/before_script.h"
#include "supervisor/relaunch/command_line.h"
#include "supervisor/relaunch/guard.h"
#include "supervisor/relaunch/postmortem.h"
#include "supervisor/relaunch/spares.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The check is the job's own srun without flags, but on the host: the script chooses its
 * containers. */
static void describe_check(struct srun *srun)
{
    struct strlist env = {0};
    for (char **entry = srun->env.items; *entry; entry++)
        if (!strstr(*entry, "SPANK_OPTION_pyxis") && !text_after(*entry, "PYXIS_"))
            strlist_add(&env, *entry);
    strlist_add(&env, BEFORE_SCRIPT_VARIABLE "=1");
    strlist_clear(&srun->env);
    srun->env = env;
    /* So it holds nothing, even if a fault leaves it in Slurm's books. */
    strlist_split(&srun->words, "--overlap sh -c true", " ");
}

/* False if there are too few spares. What fails on all nodes alike is left to the script's steps.
 */
static bool replace_blamed(struct srun *srun, struct job *job, const struct examination *found)
{
    const struct step_verdict *verdict = &found->verdict;
    struct strlist all = {0}, blamed = {0};
    print_blamed_nodes(&verdict->findings, &all);
    hostlist_expand(verdict->blamed ? verdict->blamed : "", &all);
    nodes_within(&job->pool.all, &all, &blamed);
    char *why_not = NULL;
    if (verdict->status == STATUS_FAULT && blamed.count) {
        const char *cause = print_cause(&verdict->findings);
        print_findings(&verdict->findings);
        why_not = spares_take(srun, job, &blamed, found->dead ? POOL_DEAD : "", cause);
        if (why_not)
            spares_tell_lack(job, &blamed, why_not);
        if (why_not && srun->options.on_fail == ON_FAIL_REQUEUE)
            spares_requeue_without(srun, job, &blamed, cause);
    }
    free(why_not);
    strlist_clear(&all);
    strlist_clear(&blamed);
    return !why_not;
}

static bool check_nodes(struct srun *srun, struct job *job)
{
    const struct step_evidence none = {0};
    struct examination found = postmortem_examine(srun, job, &job->pool.all, &none);
    bool enough = replace_blamed(srun, job, &found);
    /* With a dead node, the others have yet to be checked. */
    if (enough && found.dead) {
        struct strlist rest = {0};
        nodes_without(&job->pool.all, &job->pool.out, &rest);
        env_set(&srun->env, "SLURM_NTASKS", NULL);
        env_set(&srun->env, "SLURM_NPROCS", NULL);
        env_set(&srun->env, "SLURM_GPUS", NULL);
        command_line_add(&srun->words, "--nodes=%zu", rest.count);
        examination_clear(&found);
        found = postmortem_examine(srun, job, &rest, &none);
        enough = replace_blamed(srun, job, &found);
        strlist_clear(&rest);
    }
    examination_clear(&found);
    return enough;
}

int before_script_run(struct srun *srun)
{
    static struct job job;
    print_expects_spare = true;
    describe_check(srun);
    if (env_get(srun->env.items, "SLURM_RESTART_COUNT"))
        requeue_tell_reason(srun->job, true);
    job_load(&job, srun);
    if (!job.runs)
        return 0;
    if (job.batch)
        guard_start(srun, &job);
    bool enough = srun->options.check == CHECKS_OFF || check_nodes(srun, &job);
    if (!enough && srun->options.on_fail != ON_FAIL_WARN)
        return STATUS_FAULT;
    if (job.batch && job.pool.dead.count) /* the first may have had that node */
        guard_start(srun, &job);
    char *list = hostlist_compress(&job.pool.working);
    dprintf(STDOUT_FILENO, "%s", list);
    free(list);
    return 0;
}
