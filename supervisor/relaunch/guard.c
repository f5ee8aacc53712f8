/* guard.c - requeue a job whose batch host is lost. */
#include "supervisor/relaunch/guard.h"
#include "common/base/clock.h"
#include "common/base/hostlist.h"
#include "common/base/process.h"
#include "common/net/net.h"
#include "common/slurm/controller.h"
#include "common/slurm/requeue.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { GUARDS = 2, CALL_SECONDS = 5, ASK_SECONDS = 600 };

void guard_start(const struct srun *srun, const struct job *job)
{
    struct strlist others = {0}, nodes = {0};
    strlist_add_all(&others, &job->pool.working);
    strlist_add_all(&others, &job->pool.spares);
    for (size_t i = others.count; i-- > 0 && nodes.count < GUARDS;)
        if (strcmp(others.items[i], job->batch_host) != 0)
            strlist_add(&nodes, others.items[i]);
    struct srun step = srun_beside(srun, &nodes, "ddp-guard");
    char *self = process_installed(NULL, "ddp-relaunch");
    strlist_split(&step.words,
                  "--no-kill --kill-on-bad-exit=0 --wait=0 --input=none --output=none --error=none",
                  " ");
    strlist_add(&step.words, self);
    strlist_add(&step.words, GUARD_ARGUMENT);
    if (nodes.count)
        process_start(&(struct process_spec){step.words.items,
                                             step.env.items,
                                             {PROCESS_DEV_NULL, PROCESS_DEV_NULL, PROCESS_DEV_NULL},
                                             .fd_count = 3,
                                             .outlives = true});
    free(self);
    strlist_clear(&step.words);
    strlist_clear(&step.env);
    strlist_clear(&others);
    strlist_clear(&nodes);
}

/* Only Slurm's word counts: it may be this node that is cut off. */
static void ask_controller(const char *number)
{
    struct strlist nodes = {0};
    struct records found = controller_job(number);
    if (found.job_count && found.jobs->runs && hostlist_expand(found.jobs->nodes, &nodes) &&
        !strlist_has(&nodes, found.jobs->batch_host))
        requeue_without_batch_host(number, found.jobs);
    strlist_clear(&nodes);
    records_clear(&found);
}

/* So that the job's derived exit code stays the user's. */
static void end_well(int number)
{
    (void)number;
    _exit(EXIT_SUCCESS);
}

/* slurmctld is left in peace while the step's own srun, on the batch host, takes connections. */
void guard_run(void)
{
    const char *job = getenv("SLURM_JOB_ID"), *host = getenv("SLURM_SRUN_COMM_HOST");
    int port = (int)env_number(environ, "SLURM_SRUN_COMM_PORT", 65535, 0);
    if (!job || !host)
        exit(EXIT_FAILURE);
    process_ignore_signals();
    signal(SIGTERM, end_well);
    for (double due = clock_awake() + ASK_SECONDS;;) {
        clock_sleep(CALL_SECONDS * (1 + (double)env_number(environ, "SLURM_PROCID", GUARDS, 0)));
        if (net_reach(host, port, CALL_SECONDS) == 0 && clock_awake() < due)
            continue;
        ask_controller(job);
        due = clock_awake() + ASK_SECONDS;
    }
}
