/* presence.c - wait until a node has started this step, by asking its slurmd.
 *
 * A fetch from a node that is cut off, or still in its prolog, blocks the PMIx server in our
 * slurmstepd for half a minute or more. That slurmstepd outlives the job, and prints errors among
 * the user's output. This question takes the same path as a fetch, and fails harmlessly. */
#include "common/base/clock.h"
#include "common/base/strlist.h"
#include "pmix_glue/presence.h"

#include <pthread.h>
#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>
#include <unistd.h>

#define FIRST_PAUSE 0.05
#define LONGEST_PAUSE 5

static slurm_step_id_t step;

static void prepare(void)
{
    slurm_init(NULL);
    step.job_id = (uint32_t)env_number(environ, "SLURM_JOB_ID", NO_VAL, 0);
    step.step_id = (uint32_t)env_number(environ, "SLURM_STEP_ID", NO_VAL, 0);
    step.step_het_comp = NO_VAL;
}

static bool is_worth_asking(const char *node)
{
    job_step_pids_response_msg_t *pids = NULL;
    int result = slurm_job_step_get_pids(&step, (char *)node, &pids);
    if (pids)
        slurm_job_step_pids_response_msg_free(pids);
    /* slurmstepd may know the address of a cloud node that slurm.conf does not give. */
    return result == SLURM_SUCCESS || result == SLURM_UNKNOWN_FORWARD_ADDR;
}

void presence_await(const char *node)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare);
    double pause = FIRST_PAUSE;
    while (!is_worth_asking(node)) {
        clock_sleep(pause);
        if (pause < LONGEST_PAUSE)
            pause *= 2;
    }
}
