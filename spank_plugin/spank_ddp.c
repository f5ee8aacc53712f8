/* spank_ddp.c - the SPANK entry points; each only routes by context.
 *
 * No hook ever returns an error: that can drain a node or stop slurmd. A step that must not run
 * is ended by exiting from srun, or from the task's own process. */
#include "spank_plugin/epilog.h"
#include "spank_plugin/nested.h"
#include "spank_plugin/relaunch.h"
#include "spank_plugin/settings.h"
#include "spank_plugin/spares.h"
#include "spank_plugin/srun.h"
#include "spank_plugin/stamp.h"
#include "spank_plugin/step.h"
#include "spank_plugin/task.h"

SPANK_PLUGIN(ddp, 1)

const char ddp_stamp[] = STAMP(SLURM_VERSION_NUMBER);

/* Everywhere, before options are parsed; as root in slurmd and slurmstepd. */
int slurm_spank_init(spank_t spank, int argc, char **argv)
{
    settings_init(spank, argc, argv);
    if (spank_context() == S_CTX_LOCAL)
        srun_prepare();
    else if (spank_context() == S_CTX_ALLOCATOR)
        nested_forget_outer_job();
    return ESPANK_SUCCESS;
}

/* After options are parsed; in srun, once for each component of a heterogeneous step. In
 * slurmstepd, as root, before PMIx starts; under contain_spank, the last hook whose descriptors
 * reach the tasks. */
int slurm_spank_init_post_opt(spank_t spank, int argc, char **argv)
{
    (void)spank, (void)argc, (void)argv;
    if (spank_context() == S_CTX_LOCAL)
        srun_confirm();
    else if (spank_context() == S_CTX_ALLOCATOR)
        spares_confirm_request(settings_confirm_job());
    else if (spank_context() == S_CTX_REMOTE)
        step_begin(spank);
    return ESPANK_SUCCESS;
}

/* In srun, as the user, once the step exists and before its tasks are launched. */
int slurm_spank_local_user_init(spank_t spank, int argc, char **argv)
{
    (void)argc, (void)argv;
    srun_hand_over(spank);
    return ESPANK_SUCCESS;
}

/* In slurmstepd, with the user's effective ids but root's real ones, before any task is forked. */
int slurm_spank_user_init(spank_t spank, int argc, char **argv)
{
    (void)argc, (void)argv;
    step_note_gpus(spank);
    return ESPANK_SUCCESS;
}

/* In each task's own process, as root, before any plugin's task_init. */
int slurm_spank_task_init_privileged(spank_t spank, int argc, char **argv)
{
    (void)argc, (void)argv;
    task_note_host(spank);
    return ESPANK_SUCCESS;
}

/* In each task's own process, wholly as the user, just before exec. */
int slurm_spank_task_init(spank_t spank, int argc, char **argv)
{
    (void)argc, (void)argv;
    const struct step *step = step_current();
    if (step->active && step->batch && !spares_prepare_script(spank, &step->settings))
        return ESPANK_SUCCESS; /* its own check would refuse the script */
    if (step->active && !step->batch && !step->settings.options.checks_only)
        relaunch_prepare_task(spank);
    task_prepare(spank);
    return ESPANK_SUCCESS;
}

/* In slurmstepd, as root, when a task has ended and before srun is told. */
int slurm_spank_task_exit(spank_t spank, int argc, char **argv)
{
    (void)argc, (void)argv;
    step_task_ended(spank);
    return ESPANK_SUCCESS;
}

/* On each of the job's nodes, as root, when the job has ended. */
int slurm_spank_job_epilog(spank_t spank, int argc, char **argv)
{
    (void)argc, (void)argv;
    step_forget_checks(spank);
    epilog_check_if_blamed(spank);
    return ESPANK_SUCCESS;
}
