/* step.c - the plugin's part in slurmstepd itself, where it has or can regain root.
 *
 * It copies bounded strings, makes six sockets, sends datagrams, and makes or removes files whose
 * names hold nothing of the user's. It allocates nothing, opens no file and starts no process. It
 * waits for nobody: its only pauses are the three fixed ones below. */
#include "common/base/clock.h"
#include "common/base/status.h"
#include "common/launch/inbox.h"
#include "common/launch/supervisor.h"
#include "spank_plugin/epilog.h"
#include "spank_plugin/slurm_insides.h"
#include "spank_plugin/step.h"

#include <slurm/slurm.h>
#include <stdio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

/* Under our --kill-on-bad-exit, ranks that are failing alike get a moment to print why. */
#define FAILURE_PAUSE_SECONDS 1
#define VERDICT_PAUSE_SECONDS 0.3 /* our own verdict reaches all tasks at once */
/* Slurm kills the agent right after the node's last task, or under --kill-on-bad-exit after the
 * first that fails. */
#define LAST_WORDS_PAUSE_SECONDS 0.25
/* proctrack/cgroup sleeps for a second if it still finds the agent then. */
#define LEAVE_PAUSE_SECONDS 0.01

const char *const step_gpu_variables[GPU_VARIABLES] = {
    "CUDA_VISIBLE_DEVICES", "SLURM_STEP_GPUS",    "SLURM_GPUS_ON_NODE",
    "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK",
};

static struct step step;

const struct step *step_current(void)
{
    return &step;
}

/* A value that is absent or too long reads as "". */
static void copy_variable(spank_t spank, const char *name, char *value, size_t size)
{
    if (spank_getenv(spank, name, value, (int)size) != ESPANK_SUCCESS)
        value[0] = '\0';
}

static void take_variable(spank_t spank, const char *name, char *value, size_t size)
{
    copy_variable(spank, name, value, size);
    spank_unsetenv(spank, name);
}

static unsigned read_facts(spank_t spank)
{
    char value[16];
    long facts = 0;
    copy_variable(spank, HANDOVER_FACTS, value, sizeof(value));
    text_to_long(value, 0, 1L << 30, &facts);
    return (unsigned)facts;
}

static bool take_handover(spank_t spank)
{
    char name[64], value[OPTION_MAX_VALUE + 1], error[OPTION_ERROR_SIZE];
    copy_variable(spank, HANDOVER_KEY, step.key, sizeof(step.key));
    if (!*step.key)
        return false;
    spank_unsetenv(spank, HANDOVER_KEY);
    take_variable(spank, HANDOVER_ADDED, step.added, sizeof(step.added));
    take_variable(spank, HANDOVER_KEPT, step.kept, sizeof(step.kept));
    take_variable(spank, HANDOVER_TOKEN, step.alarm_token, sizeof(step.alarm_token));
    take_variable(spank, HANDOVER_SUPERVISOR, value, sizeof(value));
    text_to_long(value, 1, 65535, &step.supervisor_port);
    /* slurmd sets this one, from the connection by which the step was launched. */
    copy_variable(spank, "SLURM_SRUN_COMM_HOST", step.srun_host, sizeof(step.srun_host));
    step.facts = read_facts(spank);
    spank_unsetenv(spank, HANDOVER_FACTS);

    settings_of_site(&step.settings);
    for (enum option_id id = 0; id < USER_OPTION_COUNT; id++) {
        snprintf(name, sizeof(name), HANDOVER_OPTION, id);
        take_variable(spank, name, value, sizeof(value));
        if (*value)
            options_set(&step.settings.options, id, value, name, error);
    }
    step.settings.asked = !(step.facts & FACT_BY_DEFAULT);
    return true;
}

void step_begin(spank_t spank)
{
    uint32_t id;
    char **env;
    if (spank_get_item(spank, S_JOB_STEPID, &id) != ESPANK_SUCCESS || id == SLURM_EXTERN_CONT ||
        spank_get_item(spank, S_JOB_ENV, &env) != ESPANK_SUCCESS || !env)
        return;
    struct sockaddr_un spool;
    if ((read_facts(spank) & FACT_PMIX_IS_OURS) && insides_find_spool(&spool))
        spank_setenv(spank, PMIX_FOLDER_VARIABLE, spool.sun_path, 1);
    step.batch = id == SLURM_BATCH_SCRIPT;
    if (step.batch)
        settings_resolve(&step.settings, env, NULL);
    else if (!take_handover(spank) || id == SLURM_INTERACTIVE_STEP)
        return;
    step.active =
        !step.batch || (settings_active(&step.settings) &&
                        options_cover(&step.settings.options, env_get(env, "SLURM_JOB_PARTITION")));
    if (step.active)
        step.sockets = link_open_sockets();
}

void step_note_gpus(spank_t spank)
{
    for (enum step_gpu_variable i = 0; step.active && i < GPU_VARIABLES; i++) {
        const char *name = step.batch && i == GPU_IDS ? "SLURM_JOB_GPUS" : step_gpu_variables[i];
        copy_variable(spank, name, step.gpus[i], sizeof(step.gpus[i]));
    }
}

bool step_check_cache_path(spank_t spank, char path[STEP_CHECK_CACHE_PATH_SIZE])
{
    uid_t user;
    uint32_t job;
    if (spank_get_item(spank, S_JOB_UID, &user) != ESPANK_SUCCESS ||
        spank_get_item(spank, S_JOB_ID, &job) != ESPANK_SUCCESS)
        return false;
    snprintf(path, STEP_CHECK_CACHE_PATH_SIZE, CHECK_CACHE_PATH_FORMAT, (unsigned)user,
             (unsigned)job);
    return true;
}

void step_forget_checks(spank_t spank)
{
    /* unlink() follows no link in the last component, and the others are root's. */
    char path[STEP_CHECK_CACHE_PATH_SIZE];
    if (step_check_cache_path(spank, path))
        unlink(path);
}

static void note_first_failure(spank_t spank, int status)
{
    uid_t user;
    if ((step.facts & FACT_SUPERVISOR_ENDS) && !inbox_has_passed(step.sockets.inbox) &&
        spank_get_item(spank, S_JOB_UID, &user) == ESPANK_SUCCESS)
        supervisor_raise_alarm(step.srun_host, (int)step.supervisor_port, step.alarm_token, user);
    if ((step.facts & FACT_KILL_IS_OURS) && WIFEXITED(status))
        clock_sleep(WEXITSTATUS(status) == STATUS_FAULT ? VERDICT_PAUSE_SECONDS
                                                        : FAILURE_PAUSE_SECONDS);
    else if ((step.facts & FACT_KILL_ON_BAD_EXIT) && step.settings.options.restarts)
        clock_sleep(LAST_WORDS_PAUSE_SECONDS);
}

/* Whether the agent has more to do than to leave: tell of a failure, look at the GPUs once more,
 * write the outcome, or warn of a script without srun. */
static bool agent_has_last_words(bool failed)
{
    const struct options *options = &step.settings.options;
    return failed || options->restarts || options->hang || *step.gpus[GPU_IDS] ||
           *options->text[OPTION_REPORT] || step.batch;
}

void step_task_ended(spank_t spank)
{
    static uint32_t ended;
    static bool failed;
    uint32_t count = 0;
    int local_id = 0, status = 0;
    if (!step.active)
        return;
    spank_get_item(spank, S_JOB_LOCAL_TASK_COUNT, &count);
    spank_get_item(spank, S_TASK_ID, &local_id);
    spank_get_item(spank, S_TASK_EXIT_STATUS, &status);
    inbox_tell_end(step.sockets.inbox, local_id, status);
    bool last = ++ended == count;

    /* The job's next step can start before this slurmstepd has gone, and may want the same port. */
    for (int i = 0; last && i < AGENT_CLAIMS; i++)
        close(step.sockets.claims[i]);
    if (status != 0)
        step_forget_checks(spank);
    if (status != 0 && !failed)
        note_first_failure(spank, status);
    failed |= status != 0;
    bool watched = options_watch(&step.settings.options, step.settings.asked);
    if (last && watched && inbox_has_passed(step.sockets.inbox))
        clock_sleep(agent_has_last_words(failed) ? LAST_WORDS_PAUSE_SECONDS : LEAVE_PAUSE_SECONDS);
    if (step.settings.options.drain && inbox_is_blamed(step.sockets.inbox))
        epilog_note_blame(spank);
}
