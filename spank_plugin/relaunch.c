/* relaunch.c - where srun hands over to ddp-relaunch. Both times it is an exec, so that the process
 * ID stays, and with it the signals that are sent there. */
#include "common/base/debug.h"
#include "common/base/hostlist.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/launch/handover.h"
#include "common/launch/recovery.h"
#include "spank_plugin/cancel.h"
#include "spank_plugin/input.h"
#include "spank_plugin/nested.h"
#include "spank_plugin/relaunch.h"
#include "spank_plugin/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

/* Under this prefix a task's variable passes --export=NONE. */
#define FOR_TASK HANDOVER_PREFIX "TASK_"

enum { EXEC_SECONDS = 60, CHECK_SECONDS = 7200, MOST_LIST_BYTES = 1 << 20 };

static struct {
    const struct strlist *words;
    struct strlist env; /* as srun got it; later, with what the relauncher is told */
    struct rlimit open_files;
    pid_t pid;
    struct supervisor supervisor;
    struct strlist inherited; /* descriptors, which the next attempt gets too */
    bool has_step, may_recover, even_after_success, keeps_input, ignores_signals;
    pthread_mutex_t leaving; /* it is never unlocked */
} srun = {.leaving = PTHREAD_MUTEX_INITIALIZER};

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

bool relaunch_start_thread(void *(*run)(void *))
{
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&thread, NULL, run, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

/* The paths of the open descriptors, as /proc has them. */
static void list_descriptors(struct strlist *paths)
{
    glob_t found = {0};
    if (glob("/proc/self/fd/*", GLOB_NOSORT, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            if (access(found.gl_pathv[i], F_OK) == 0) /* and not glob()'s own */
                strlist_add(paths, found.gl_pathv[i]);
    globfree(&found);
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
    execve(path, argv.items, srun.env.items);
    fprintf(stderr,
            "ddp: warning: %s cannot start: %s\n"
            "ddp:   ask your administrator to run ddp-doctor on this host\n",
            path, strerror(errno));
    strlist_clear(&argv);
    free(path);
}

static void leave(int status)
{
    bool has_evidence = supervisor_finish(&srun.supervisor, status) && srun.may_recover;
    /* Slurm may give up one of the chosen nodes before the step exists, and then makes none. */
    bool was_refused = given(RELAUNCH_NODES) && !srun.has_step;
    if ((status == 0 && !srun.even_after_success) || (!has_evidence && !was_refused))
        return;
    tell_number(RELAUNCH_STATUS, status & 0xff);
    if (has_evidence) {
        tell_number(RELAUNCH_EVIDENCE, srun.supervisor.channel);
        fcntl(srun.supervisor.channel, F_SETFD, 0);
    }
    input_rewind(&srun.env);
    cancel_pass_on();
    hand_over();
}

static void at_exit(int status, void *unused)
{
    (void)unused;
    if (getpid() != srun.pid)
        return;
    pthread_mutex_lock(&srun.leaving);
    fflush(NULL);
    leave(status);
}

/* srun waits for a dead node until Slurm gives that up, and half a minute more after a cancel. So a
 * supervisor that has ended the step leaves its evidence unasked, and srun is then left where it
 * is. The exec closes a pipe to a child of srun's, which therefore cancels what is left of the
 * step. */
static void *await_evidence(void *unused)
{
    int channel = srun.supervisor.channel;
    poll(&(struct pollfd){.fd = channel, .events = POLLRDHUP}, 1, -1);
    if (recv(channel, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT) != 1 ||
        pthread_mutex_trylock(&srun.leaving) != 0)
        return unused;
    struct strlist open = {0};
    list_descriptors(&open);
    for (size_t i = 0; i < open.count; i++)
        if (!strlist_has(&srun.inherited, open.items[i]))
            fcntl((int)strtol(basename(open.items[i]), NULL, 10), F_SETFD, FD_CLOEXEC);
    leave(128 + SIGKILL);
    _exit(STATUS_FAULT);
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

/* A step on just one named node is usually a chore, such as finding that node's address. */
static bool names_several_nodes(const struct srun_args *args)
{
    return args->nodefile || getenv("SLURM_HOSTFILE") ||
           (args->nodelist && strpbrk(args->nodelist, ",[/"));
}

void relaunch_confirm(const struct settings *settings, const struct srun_args *args,
                      bool inside_job)
{
    static bool warned;
    const struct options *options = &settings->options;
    bool has_spares = given(JOB_NODES_VARIABLE);
    const char *input = args->input ? args->input : getenv("SLURM_STDINMODE");
    srun.keeps_input =
        !input || strcasecmp(input, "all") == 0 || !input[strspn(input, "0123456789")];
    srun.ignores_signals = args->ignore_signals != NULL;
    if ((options->restarts || has_spares) && !srun.inherited.count)
        list_descriptors(&srun.inherited);
    if (args->own[OPTION_SPARES] && options->spares && !has_spares)
        settings_refuse("--ddp-spares is an option of the job, not of a step\n"
                        "ddp:   give it to sbatch or salloc, and run srun in that job");
    if (warned || relaunch_only_checks())
        return;
    warned = true;
    if (options->restarts && (args->heterogeneous || args->async))
        fprintf(stderr, "ddp: warning: --ddp-restarts cannot start this step again\n"
                        "ddp:   leave out --async, or make it a step of one component\n");
    else if (options->restarts && has_spares && names_several_nodes(args))
        fprintf(stderr, "ddp: warning: no spare can serve a step that names its nodes\n"
                        "ddp:   choose them with --nodes and --relative\n");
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

/* slurmctld tells of a step's lost node on one of these ports, also minutes after srun has gone.
 * The next attempt would choose the same ports, since it has the same process ID, and take that
 * news for its own. */
static void keep_ports(void)
{
    struct strlist open = {0};
    list_descriptors(&open);
    for (size_t i = 0; i < open.count; i++) {
        int fd = (int)strtol(basename(open.items[i]), NULL, 10), listens = 0;
        getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof(listens)});
        if (listens && !strlist_has(&srun.inherited, open.items[i]))
            strlist_addf(&srun.inherited, "/proc/self/fd/%d",
                         fcntl(fd, F_DUPFD, STDERR_FILENO + 1));
    }
    strlist_clear(&open);
}

static void hand_over_at_exit(const struct request *step)
{
    const struct options *options = &step->options;
    env_set(&srun.env, RELAUNCH_JOB, step->slurm.job);
    env_set(&srun.env, RELAUNCH_STEP, step->slurm.step);
    for (char **entry = environ; *entry; entry++)
        if (text_after(*entry, HANDOVER_PREFIX))
            strlist_add(&srun.env, *entry);
    /* srun also exits with 0 when Slurm gives up the last node that still had tasks. */
    srun.even_after_success = step->slurm.recovers || options->hang;
    srun.may_recover = true;
    if (step->slurm.recovers && srun.keeps_input)
        input_keep(&srun.env);
    if (step->slurm.recovers && !srun.ignores_signals)
        cancel_listen();
    if (step->slurm.recovers) {
        keep_ports();
        relaunch_start_thread(await_evidence);
    }

    /* A spare comes first, and the relauncher applies --ddp-on-fail when none can help. */
    char name[64];
    snprintf(name, sizeof(name), HANDOVER_OPTION, OPTION_ON_FAIL);
    if (step->slurm.recovers && !given(RELAUNCH_LAST) &&
        (given(JOB_NODES_VARIABLE) || options->on_fail == ON_FAIL_REQUEUE))
        setenv(name, "abort", 1);
}

void relaunch_supervise(struct supervisor supervisor, struct request *step, bool may_recover)
{
    may_recover &= !relaunch_only_checks();
    step->slurm.recovers = may_recover && (step->options.restarts || given(RELAUNCH_NODES));
    step->slurm.restarts = may_recover && step->options.restarts && !given(RELAUNCH_FINAL);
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
    if (may_recover)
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

/* It lies in bin, and salloc and slurmstepd in bin or sbin. The job's PATH may lack it. */
static char *find_srun(char *const *env)
{
    char self[PATH_MAX] = "";
    if (readlink("/proc/self/exe", self, sizeof(self) - 1) > 0)
        *strrchr(self, '/') = '\0';
    char *search =
        must_format("%s/../bin:%s", self, env_get(env, "PATH") ? env_get(env, "PATH") : "");
    char *path = process_find("srun", search);
    free(search);
    return path;
}

int relaunch_check_job(char *const *env, const char *job_nodes, const struct options *options,
                       struct strlist *nodes)
{
    struct strlist variables = {0};
    char *program = settings_program("ddp-relaunch"), *path = find_srun(env);
    for (; *env; env++)
        strlist_add(&variables, *env);
    /* Until its exec, a process that was root keeps its descriptors in /proc to itself. */
    const char *store = strstr(job_nodes, "/proc/");
    strlist_addf(&variables, "%.*s/proc/self/fd/3", (int)(store - job_nodes), job_nodes);
    env_set(&variables, RELAUNCH_SRUN, path);
    for (enum option_id id = 0; id < USER_OPTION_COUNT; id++)
        strlist_addf(&variables, HANDOVER_OPTION "=%s", id, options->text[id]);

    /* This runs in a handler of fork(), which exec_seconds does without. */
    int output = memfd_create("ddp-nodes", MFD_CLOEXEC), status = 0;
    pid_t child =
        !path
            ? -1
            : process_start(&(struct process_spec){
                  (char *const[]){program, RELAUNCH_BEFORE_SCRIPT, NULL},
                  variables.items,
                  {PROCESS_DEV_NULL, output, STDERR_FILENO, (int)strtol(basename(store), NULL, 10)},
                  .fd_count = 4,
                  .exec_seconds = EXEC_SECONDS});
    if (child > 0 && !process_wait(child, CHECK_SECONDS, &status))
        process_kill(child, 1);
    struct text list = {0};
    if (lseek(output, 0, SEEK_SET) == 0 && text_read_fd(output, MOST_LIST_BYTES, &list) &&
        list.data)
        hostlist_expand(list.data, nodes);
    close(output);
    free(list.data);
    free(program);
    free(path);
    strlist_clear(&variables);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 0;
}
