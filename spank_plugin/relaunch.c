/* relaunch.c - where srun hands over to ddp-relaunch. Both times it is an exec, so that the process
 * ID stays, and with it the signals that are sent there. */
#include "common/base/clock.h"
#include "common/base/debug.h"
#include "common/base/text.h"
#include "common/launch/handover.h"
#include "common/launch/recovery.h"
#include "spank_plugin/nested.h"
#include "spank_plugin/relaunch.h"
#include "spank_plugin/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

/* Under this prefix a task's variable passes --export=NONE. */
#define FOR_TASK HANDOVER_PREFIX "TASK_"

static struct {
    const struct strlist *words;
    struct strlist env; /* as srun got it; later, with what the relauncher is told */
    struct rlimit open_files;
    pid_t pid;
    struct supervisor supervisor;
    double started;
    bool has_step, may_recover, even_after_success;
} srun;

static const char *given(const char *name)
{
    return env_get(srun.env.items, name);
}

static void tell_number(const char *name, long number)
{
    char text[24];
    snprintf(text, sizeof(text), "%ld", number);
    env_set(&srun.env, name, text);
}

/* Returns only if the relauncher cannot start. */
static void hand_over(void)
{
    char self[PATH_MAX] = "", *path = settings_program("ddp-relaunch");
    struct strlist argv = {0};
    strlist_add(&argv, path);
    strlist_add_all(&argv, srun.words);
    if (readlink("/proc/self/exe", self, sizeof(self) - 1) > 0)
        env_set(&srun.env, RELAUNCH_SRUN, self);
    setrlimit(RLIMIT_NOFILE, &srun.open_files);
    debug_log("handing over to %s", path);
    fflush(NULL);
    execve(path, argv.items, srun.env.items);
    fprintf(stderr,
            "ddp: warning: %s cannot start: %s\n"
            "ddp:   ask your administrator to run ddp-doctor on this host\n",
            path, strerror(errno));
    strlist_clear(&argv);
    free(path);
}

static void at_exit(int status, void *unused)
{
    (void)unused;
    if (getpid() != srun.pid)
        return;
    fflush(NULL);
    bool has_evidence = supervisor_finish(&srun.supervisor, status) && srun.may_recover;
    /* Slurm may give up one of the chosen nodes before the step exists, and then makes none. */
    bool was_refused = given(RELAUNCH_NODES) && !srun.has_step;
    if ((status == 0 && !srun.even_after_success) || (!has_evidence && !was_refused))
        return;
    tell_number(RELAUNCH_STATUS, status & 0xff);
    if (has_evidence) {
        tell_number(RELAUNCH_SECONDS, (long)(clock_now() - srun.started));
        tell_number(RELAUNCH_EVIDENCE, srun.supervisor.channel);
        fcntl(srun.supervisor.channel, F_SETFD, 0);
    }
    hand_over();
}

static void watch_exit(void)
{
    if (!srun.pid)
        on_exit(at_exit, NULL);
    srun.pid = getpid();
}

static bool job_has_spares(const struct srun_args *args)
{
    const char *job = args->job_id ? args->job_id : getenv("SLURM_JOB_ID");
    const char *nodes = getenv(JOB_NODES_VARIABLE);
    const char *rest = job && nodes ? text_after(nodes, job) : NULL;
    return rest && *rest == ' ';
}

void relaunch_prepare(const struct strlist *words, const struct srun_args *args)
{
    srun.words = words;
    getrlimit(RLIMIT_NOFILE, &srun.open_files);
    if (!job_has_spares(args))
        unsetenv(JOB_NODES_VARIABLE);
    for (char **entry = environ; *entry; entry++)
        strlist_add(&srun.env, *entry);
    nested_forget_prefix(RELAUNCH_PREFIX);
    if (given(JOB_NODES_VARIABLE) && !given(RELAUNCH_NODES) && args->command &&
        !args->interactive && !args->heterogeneous)
        hand_over();
    if (given(RELAUNCH_NODES) && !relaunch_only_checks())
        watch_exit();
}

bool relaunch_only_checks(void)
{
    return given(RELAUNCH_CHECK);
}

void relaunch_confirm(const struct settings *settings, const struct srun_args *args,
                      bool inside_job)
{
    static bool warned;
    const struct options *options = &settings->options;
    bool has_spares = given(JOB_NODES_VARIABLE);
    if (args->own[OPTION_SPARES] && options->spares && !has_spares)
        settings_refuse("--ddp-spares is an option of the job, not of a step\n"
                        "ddp:   give it to sbatch or salloc, and run srun in that job");
    if (warned || relaunch_only_checks())
        return;
    warned = true;
    if (settings->given[OPTION_RESTARTS] && options->restarts && !has_spares)
        fprintf(stderr, "ddp: warning: --ddp-restarts can start nothing again without a spare\n"
                        "ddp:   give sbatch or salloc one node more, and --ddp-spares=1\n");
    else if (args->own[OPTION_POSTMORTEM] && options->postmortem == POSTMORTEM_ON && !inside_job)
        fprintf(stderr, "ddp: warning: there can be no postmortem, as this job ends with its step\n"
                        "ddp:   run srun in a job of sbatch or salloc\n");
}

void relaunch_note_step(void)
{
    long fd;
    srun.has_step = true;
    if (text_to_long(given(RELAUNCH_TURN), STDERR_FILENO + 1, INT_MAX, &fd)) {
        fcntl((int)fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
        close((int)fd);
    }
}

static void tell_tasks(const char *name, const char *value)
{
    if (value)
        setenv(name, value, 1);
}

static void hand_over_at_exit(const struct request *step)
{
    const struct options *options = &step->options;
    env_set(&srun.env, RELAUNCH_STEP, step->slurm.step);
    for (char **entry = environ; *entry; entry++)
        if (text_after(*entry, HANDOVER_PREFIX))
            strlist_add(&srun.env, *entry);
    /* When Slurm gives up the last node that still had tasks, srun exits with 0. */
    srun.even_after_success = options->restarts && given(RELAUNCH_NODES);
    srun.started = clock_now();
    srun.may_recover = true;

    /* A spare comes first, and the relauncher applies --ddp-on-fail when none can help. */
    char name[64];
    snprintf(name, sizeof(name), HANDOVER_OPTION, OPTION_ON_FAIL);
    if (given(RELAUNCH_NODES) && !given(RELAUNCH_LAST))
        setenv(name, "abort", 1);
}

void relaunch_supervise(struct supervisor supervisor, const struct request *step, bool may_recover)
{
    tell_tasks(FOR_TASK RESTART_COUNT_VARIABLE, given(RELAUNCH_STARTS));
    tell_tasks(FOR_TASK EARLIER_STEP_VARIABLE, given(RELAUNCH_EARLIER));
    if (!supervisor.port)
        return;
    char *program = settings_program("ddp-supervisor");
    srun.supervisor = supervisor;
    supervisor_start(&srun.supervisor, program, step,
                     (int)env_number(srun.env.items, RELAUNCH_CHECK, INT_MAX, -1));
    free(program);
    watch_exit();
    if (may_recover && !relaunch_only_checks())
        hand_over_at_exit(step);
}

void relaunch_prepare_task(spank_t spank)
{
    static const char *const names[] = {FOR_TASK RESTART_COUNT_VARIABLE,
                                        FOR_TASK EARLIER_STEP_VARIABLE};
    spank_setenv(spank, RESTART_COUNT_VARIABLE, "0", 1);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char value[32];
        if (spank_getenv(spank, names[i], value, sizeof(value)) == ESPANK_SUCCESS)
            spank_setenv(spank, names[i] + strlen(FOR_TASK), value, 1);
        spank_unsetenv(spank, names[i]);
    }
}
