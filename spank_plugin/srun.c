/* srun.c - the plugin's part in srun. */
#include "common/base/debug.h"
#include "common/base/descriptors.h"
#include "common/base/proc.h"
#include "common/base/strlist.h"
#include "common/base/text.h"
#include "common/launch/handover.h"
#include "common/launch/launch_mode.h"
#include "common/launch/mailbox.h"
#include "common/launch/srun_args.h"
#include "spank_plugin/cluster.h"
#include "spank_plugin/nested.h"
#include "spank_plugin/relaunch.h"
#include "spank_plugin/settings.h"
#include "spank_plugin/slurm_insides.h"
#include "spank_plugin/srun.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

static struct {
    struct strlist words; /* the command line */
    struct srun_args args;
    struct settings settings;
    struct cluster cluster;
    struct supervisor supervisor;
    unsigned facts;
    struct strlist added; /* the variables that we set */
    bool active, warned;
} srun;

static void read_command_line(void)
{
    proc_read_words(getpid(), "cmdline", &srun.words);
    if (srun.words.count)
        srun.args = srun_args_scan(srun.words.items);
}

static const char *flag_or_variable(const char *flag, const char *variable)
{
    return flag ? flag : getenv(variable);
}

static bool mentions(const char *text, const char *part)
{
    return text && strstr(text, part);
}

static bool more_than_one(const char *variable)
{
    long count;
    return text_to_long(getenv(variable), 2, 1L << 30, &count);
}

static void add_variable(const char *name, const char *value)
{
    if (!getenv(name) && setenv(name, value, 0) == 0)
        strlist_add(&srun.added, name);
}

static bool is_heterogeneous(void)
{
    return srun.args.heterogeneous || srun.args.het_group || getenv("SLURM_HET_GROUP");
}

/* Whether an MPI program would suffer from our having used its PMIx. */
static bool pmix_would_disturb(void)
{
    const char *async = getenv("OMPI_MCA_pmix_base_async_modex"), *store = getenv("PMIX_MCA_gds");
    return (async && strcmp(async, "0") != 0) || (store && strcmp(store, "hash") != 0);
}

/* enroot mounts the folders of a step's PMIx, and fails where they are not the usual ones. */
static bool starts_container(void)
{
    return flag_or_variable(srun.args.container, "PYXIS_CONTAINER_IMAGE") ||
           getenv("PYXIS_CONTAINER_NAME");
}

static void choose_route(const struct cluster *cluster)
{
    const char *chosen = flag_or_variable(srun.args.mpi, "SLURM_MPI_TYPE");
    enum bootstrap_mode mode = srun.settings.options.bootstrap;
    if (!chosen && *cluster->mpi_default && !mentions(cluster->mpi_default, "none"))
        chosen = cluster->mpi_default;
    /* PMIx cannot serve a heterogeneous step, and with it such an srun can hang as it ends. */
    if (mode == BOOTSTRAP_DIRECT || is_heterogeneous())
        return;
    if (chosen) {
        if (mentions(chosen, "pmix") && (mode == BOOTSTRAP_PMIX || !pmix_would_disturb()))
            srun.facts |= FACT_PMIX;
    } else if (cluster->has_pmix && (mode == BOOTSTRAP_PMIX || !starts_container())) {
        add_variable("SLURM_MPI_TYPE", "pmix");
        /* Through slurmd, which is the one port that every firewall leaves open. */
        add_variable("SLURM_PMIX_DIRECT_CONN", "false");
        /* A fetch that is never answered would be logged among the user's output at this time. */
        add_variable("SLURM_PMIX_TIMEOUT", "2000000000");
        srun.facts |= FACT_PMIX | FACT_PMIX_IS_OURS;
    }
}

/* --gpus-per-task hides each task's GPU from its siblings, which breaks NCCL. */
static void open_gpus(void)
{
    const struct srun_args *args = &srun.args;
    const char *tres_bind = flag_or_variable(args->tres_bind, "SLURM_TRES_BIND");
    bool per_task = flag_or_variable(args->gpus_per_task, "SLURM_GPUS_PER_TASK") ||
                    mentions(flag_or_variable(args->tres_per_task, "SLURM_TRES_PER_TASK"), "gpu");
    /* sbatch turns --gpus-per-task into a SLURM_TRES_BIND that the user never wrote. */
    bool own_binding =
        flag_or_variable(args->gpu_bind, "SLURM_GPU_BIND") ||
        flag_or_variable(args->ntasks_per_gpu, "SLURM_NTASKS_PER_GPU") ||
        (mentions(tres_bind, "gpu") && (args->tres_bind || !mentions(tres_bind, "per_task")));
    if (!per_task || own_binding)
        return;
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(23, 11, 0)
    if (flag_or_variable(args->gres_flags, "SLURM_GRES_FLAGS"))
        return;
    add_variable("SLURM_GRES_FLAGS", "allow-task-sharing");
#else
    add_variable("SLURM_GPU_BIND", "none");
#endif
    srun.facts |= FACT_GPUS_OPENED;
}

/* Whether the user or the site has said how long the other tasks may go on; --wait=0 says for
 * ever. Only a --ddp-grace of the user's outranks that. */
static bool has_own_wait(const struct cluster *cluster)
{
    if (srun.settings.given[OPTION_GRACE])
        return false;
    return cluster->wait_time || flag_or_variable(srun.args.wait, "SLURM_WAIT");
}

static bool is_watched(void)
{
    return options_watch(&srun.settings.options, srun.settings.asked);
}

/* With --async, srun does not stay. */
static bool can_be_supervised(void)
{
    char *supervisor = settings_program("ddp-supervisor"), *slurm = settings_program("ddp-slurm");
    bool can = !srun.args.async && access(supervisor, X_OK) == 0 && access(slurm, X_OK) == 0;
    free(supervisor);
    free(slurm);
    return can;
}

static void end_with_first_failure(const struct cluster *cluster, bool wanted)
{
    const char *own = flag_or_variable(srun.args.kill_on_bad_exit, "SLURM_KILL_BAD_EXIT");
    /* With restarts, the job's --no-kill is there for its spares. */
    bool no_kill =
        srun.args.no_kill || (getenv("SLURM_NO_KILL") && !srun.settings.options.restarts);
    if (own ? strcmp(own, "0") != 0 : cluster->kill_on_bad_exit) {
        srun.facts |= FACT_KILL_ON_BAD_EXIT;
    } else if (own || !wanted || no_kill || has_own_wait(cluster)) {
        return;
    } else if (is_watched() && can_be_supervised()) {
        srun.facts |= FACT_SUPERVISOR_ENDS;
    } else {
        add_variable("SLURM_KILL_BAD_EXIT", "1");
        srun.facts |= FACT_KILL_ON_BAD_EXIT | FACT_KILL_IS_OURS;
    }
}

/* Whoever attaches from outside may have set SLURM_JOB_ID, but has no reason to set the rest. */
static bool runs_within(const char *job)
{
    const char *own = getenv("SLURM_JOB_ID");
    return own && strcmp(own, job) == 0 && getenv("SLURM_JOB_NODELIST");
}

static void note_job(void)
{
    const char *job = flag_or_variable(srun.args.job_id, "SLURM_JOB_ID");
    if (job)
        srun.facts |=
            FACT_INSIDE_JOB | (runs_within(job) && !relaunch_only_checks() ? 0 : FACT_ATTACHED);
    if (!srun.args.own[OPTION_DDP] && (srun.facts & FACT_INSIDE_JOB) &&
        (more_than_one("SLURM_JOB_NUM_NODES") || more_than_one("SLURM_NTASKS") ||
         more_than_one("SLURM_HET_SIZE")))
        srun.facts |= FACT_INHERITED;
    if (srun_args_bind_cpus(flag_or_variable(srun.args.cpu_bind, "SLURM_CPU_BIND")))
        srun.facts |= FACT_FIXED_CPUS;
}

static struct launch_mode_input launch_so_far(void)
{
    return (struct launch_mode_input){
        .command = command_classify(srun.args.command),
        .mode = srun.settings.options.env,
        .interactive = srun.args.pty != NULL,
        .submitit = getenv("SUBMITIT_EXECUTOR") != NULL,
    };
}

static bool has_one_task(void)
{
    return srun.args.ntasks && strcmp(srun.args.ntasks, "1") == 0 && !is_heterogeneous();
}

void srun_prepare(void)
{
    read_command_line();
    relaunch_prepare(&srun.words, &srun.args);
    nested_forget_outer_step();
    note_job();
    settings_resolve(&srun.settings, environ, srun.args.own);
    if (!settings_active(&srun.settings) || *srun.settings.error || !srun.args.command)
        return;
    struct launch_mode_input input = launch_so_far();
    struct launch_mode launch_mode = launch_mode_decide(&input);
    if (launch_mode_is_exempt(launch_mode))
        return;

    /* With its stderr closed, srun hangs over the first line that it gets for it: ours. */
    descriptors_open_standard();
    srun.cluster = cluster_describe();
    if (srun.cluster.lacks_gpu_gres)
        srun.facts |= FACT_FREE_GPUS;
    if (has_one_task() || srun.settings.options.checks_only)
        return;
    /* A launcher may be built to outlive the loss of a node, and under default=on the tasks may
     * have nothing to do with each other. */
    bool ranks = (launch_mode.groups & VARS_RANKS) && srun.settings.asked &&
                 (input.mode == ENV_RANKS || input.command.kind != COMMAND_TORCHRUN);
    choose_route(&srun.cluster);
    end_with_first_failure(&srun.cluster,
                           ranks || (srun.settings.options.restarts && input.mode != ENV_NONE));
    if (ranks && srun.settings.options.bind != BIND_NONE)
        open_gpus();
}

static void warn_once(const char *format, const char *detail)
{
    if (!srun.warned)
        fprintf(stderr, format, detail);
    srun.warned = true;
}

static void settle_options(void)
{
    const char *own[USER_OPTION_COUNT];
    for (enum option_id id = 0; id < USER_OPTION_COUNT; id++)
        own[id] = srun.args.own[id] ? settings_flag(id) : NULL;
    struct settings *settings = &srun.settings;
    settings_resolve(settings, environ, own);
    srun.active = settings_active(settings);
    if (settings->asked && settings->options.on && !settings->options.enabled)
        warn_once("ddp: warning: %s\n", "--ddp does nothing, as this site has switched it off");
    if (!srun.active)
        return;
    if (*settings->error)
        settings_refuse(settings->error);
    debug_start(&settings->options, NULL, -1);
    relaunch_confirm(settings, &srun.args, srun.facts & FACT_INSIDE_JOB);

    struct launch_mode_input input = launch_so_far();
    struct launch_mode launch_mode = launch_mode_decide(&input);
    srun.active = !launch_mode_is_exempt(launch_mode);
    if (!srun.active && settings->options.explain)
        warn_once("ddp: explain: no variables and no check: %s\n", launch_mode.why);
    if (srun.active && settings->asked && settings->options.bootstrap == BOOTSTRAP_PMIX &&
        !(srun.facts & FACT_PMIX) && !has_one_task() && !is_heterogeneous())
        settings_refuse("this site has bootstrap=pmix, and the step has no PMIx\n"
                        "ddp:   run with --mpi=pmix, or ask your administrator for bootstrap=auto");
}

static void hand_over_list(const char *name, struct strlist *list)
{
    char *joined = strlist_join(list, " ");
    setenv(name, joined, 1);
    free(joined);
}

static void hand_over_random(const char *name)
{
    char secret[SECRET_SIZE];
    if (!text_make_secret(secret))
        settings_refuse("the kernel gives no random numbers for the step's key");
    setenv(name, secret, 1);
}

/* A firewall that lets Slurm's daemons reach srun leaves SrunPortRange open. */
static void hand_over_supervisor(void)
{
    const struct settings *settings = &srun.settings;
    bool wanted = settings->asked || is_watched() || settings->options.postmortem == POSTMORTEM_ON;
    if (wanted && !srun.supervisor.port && can_be_supervised())
        srun.supervisor = supervisor_listen(srun.cluster.srun_ports);
    if (!srun.supervisor.port)
        return;
    char port[16];
    snprintf(port, sizeof(port), "%d", srun.supervisor.port);
    setenv(HANDOVER_SUPERVISOR, port, 1);
    hand_over_random(HANDOVER_TOKEN);
}

static void write_handover(void)
{
    struct strlist kept = {0};
    /* In a nested srun, PMIx's other variables are the outer step's. */
    const char *users = getenv("PMIX_NAMESPACE") ? "PMIX_MCA_" : "PMIX_";
    for (char **entry = environ; *entry; entry++)
        if (text_after(*entry, users) || text_after(*entry, PMIX_FABRIC_KEY "="))
            strlist_addf(&kept, "%.*s", (int)strcspn(*entry, "="), *entry);
    hand_over_list(HANDOVER_KEPT, &kept);
    strlist_clear(&kept);
    hand_over_list(HANDOVER_ADDED, &srun.added);
    hand_over_random(HANDOVER_KEY);
    hand_over_supervisor();

    char text[64];
    snprintf(text, sizeof(text), "%u",
             srun.facts | (srun.settings.asked ? 0 : FACT_BY_DEFAULT) |
                 (insides_srun_is_debugged() ? FACT_DEBUGGED : 0));
    setenv(HANDOVER_FACTS, text, 1);
    for (enum option_id id = 0; id < USER_OPTION_COUNT; id++) {
        snprintf(text, sizeof(text), HANDOVER_OPTION, id);
        setenv(text, srun.settings.options.text[id], 1);
    }
}

static void leave_other_partitions_alone(void)
{
    srun.active &= options_cover(&srun.settings.options, getenv("SLURM_JOB_PARTITION"));
}

void srun_confirm(void)
{
    settle_options();
    /* Only the first component takes the environment again after the step exists, and with --async
     * none does. */
    bool is_early = is_heterogeneous() || srun.args.async;
    if (is_early)
        leave_other_partitions_alone();
    if (is_early && srun.active)
        write_handover();
    else
        nested_forget_prefix(HANDOVER_PREFIX);
}

/* For the agent of a batch script whose text does not show its srun. */
static void announce_step(void)
{
    const char *job = getenv("SLURM_JOB_ID");
    struct command command = command_classify(srun.args.command);
    struct step_start start = {command.purpose != PURPOSE_WORK || command_is_brief(&command)};
    if (job)
        mailbox_send(job, "batch", &start, sizeof(start));
}

static void log_settings(void)
{
    for (enum option_id id = 0; id < OPTION_COUNT; id++)
        if (*srun.settings.options.text[id])
            debug_log("setting %s=%s", option_names(id)->setting, srun.settings.options.text[id]);
    for (size_t i = 0; i < srun.added.count; i++)
        debug_log("srun gets %s=%s", srun.added.items[i], getenv(srun.added.items[i]));
    debug_log("version " PACKAGE_VERSION " launches the step");
}

/* As struct request_slurm has it. */
static long slurms_wait(void)
{
    long seconds = srun.cluster.wait_time;
    text_to_long(flag_or_variable(srun.args.wait, "SLURM_WAIT"), 0, INT_MAX, &seconds);
    if (srun.facts & FACT_KILL_ON_BAD_EXIT)
        return 1;
    return seconds ? seconds + 1 : 0;
}

static void start_supervisor(spank_t spank)
{
    static struct request step;
    uint32_t job_id = 0, step_id = 0;
    spank_get_item(spank, S_JOB_ID, &job_id);
    spank_get_item(spank, S_JOB_STEPID, &step_id);
    step = (struct request){
        .options = srun.settings.options,
        .layout = {.world_size = 1, .node_count = 1},
        .rendezvous = {getenv(HANDOVER_KEY), .alarm_token = getenv(HANDOVER_TOKEN)},
        .origin = {.by_default = !srun.settings.asked,
                   .only_checks = relaunch_only_checks(),
                   .watched = is_watched()},
        .slurm = {must_format("%u", job_id), must_format("%u", step_id),
                  .supervisor_ends = srun.facts & FACT_SUPERVISOR_ENDS, .wait = slurms_wait(),
                  .any_nodes =
                      !srun.args.nodelist && !srun.args.nodefile && !getenv("SLURM_HOSTFILE"),
                  .kill_wait = srun.cluster.kill_wait},
    };
    relaunch_supervise(srun.supervisor, &step, !is_heterogeneous());
}

void srun_hand_over(spank_t spank)
{
    static bool done; /* Slurm may call once for each component of a heterogeneous step */
    announce_step();
    leave_other_partitions_alone();
    if (debug_is_on() && srun.active)
        log_settings();
    relaunch_note_step();
    if (srun.active && !getenv(HANDOVER_KEY))
        write_handover();
    if (srun.active && !done && !srun.args.async)
        start_supervisor(spank);
    done = true;
    for (size_t i = 0; !srun.active && i < srun.added.count; i++)
        unsetenv(srun.added.items[i]);
}
