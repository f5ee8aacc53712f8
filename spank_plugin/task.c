/* task.c - describe the task to the agent, and apply its reply. Runs wholly as the user. */
#include "common/base/debug.h"
#include "common/base/status.h"
#include "spank_plugin/front.h"
#include "spank_plugin/host.h"
#include "spank_plugin/settings.h"
#include "spank_plugin/slurm_insides.h"
#include "spank_plugin/step.h"
#include "spank_plugin/task.h"

#include <netinet/in.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <unistd.h>

enum { PENDING_LIMITS = 6 };

static const char *log_job = "", *log_step = "";

static void log_finding(const char *text)
{
    slurm_info("ddp: reported by the user's job %s.%s (uid %u), unverified: %s", log_job, log_step,
               (unsigned)getuid(), text);
}

static void copy_environment(spank_t spank, struct strlist *out)
{
    char **env = NULL;
    spank_get_item(spank, S_JOB_ENV, &env);
    for (; env && *env; env++)
        strlist_add(out, *env);
}

static const char *text_in(char *const *env, const char *name)
{
    const char *text = env_get(env, name);
    return text ? text : "";
}

/* From the variables, because SPANK's items cover one component of a heterogeneous step. */
static void describe_layout(spank_t spank, struct request *request)
{
    uint32_t component_size = 0;
    spank_get_item(spank, S_JOB_TOTAL_TASK_COUNT, &component_size);
    char *const *env = request->env.items;
    request->layout.rank = env_number(env, "SLURM_PROCID", REQUEST_MAX_RANKS, 0);
    request->layout.world_size = env_number(env, "SLURM_STEP_NUM_TASKS", REQUEST_MAX_RANKS, 0);
    request->layout.node = env_number(env, "SLURM_NODEID", REQUEST_MAX_RANKS, 0);
    request->layout.node_count = env_number(env, "SLURM_STEP_NUM_NODES", REQUEST_MAX_RANKS, 0);
    request->layout.local_id = env_number(env, "SLURM_LOCALID", REQUEST_MAX_RANKS, 0);
    request->layout.local_ranks = text_in(env, "SLURM_GTIDS");
    request->layout.node_list = text_in(env, "SLURM_STEP_NODELIST");
    request->slurm.step = text_in(env, "SLURM_STEP_ID");
    request->layout.heterogeneous = component_size != request->layout.world_size;
}

static void describe_batch_step(struct request *request)
{
    static char secret[SECRET_SIZE];
    text_make_secret(secret);
    request->rendezvous.secret = secret;
    request->layout.world_size = request->layout.node_count = 1;
    request->layout.local_ranks = "0";
    request->layout.node_list = request->layout.node_name;
    request->slurm.step = "batch";
}

static bool pmix_serves(const struct request *request)
{
    /* To fetch from a rank, Slurm takes its node's number in the step for the number in the job. */
    if (request->layout.heterogeneous ||
        strcmp(request->layout.node_list, text_in(request->env.items, "SLURM_JOB_NODELIST")) != 0)
        return false;
    /* A nested srun inherits the outer step's PMIx variables. */
    char *ending = must_format(".%s.%s", request->slurm.job, request->slurm.step);
    const char *found = strstr(text_in(request->env.items, "PMIX_NAMESPACE"), ending);
    bool serves = found && strcmp(found, ending) == 0;
    free(ending);
    return serves;
}

static void describe(spank_t spank, const struct step *step, struct request *request)
{
    static char check_cache_path[STEP_CHECK_CACHE_PATH_SIZE];
    int argc = 0;
    char **argv = NULL;
    spank_get_item(spank, S_JOB_ARGV, &argc, &argv);
    for (int i = 0; i < argc && argv[i]; i++)
        strlist_add(&request->argv, argv[i]);
    copy_environment(spank, &request->env);

    char *const *env = request->env.items;
    request->options = step->settings.options;
    request->rendezvous.secret = step->key;
    request->rendezvous.supervisor_host = step->srun_host;
    request->rendezvous.supervisor_port = step->supervisor_port;
    request->rendezvous.alarm_token = step->alarm_token;
    request->origin.watched = options_watch(&step->settings.options, step->settings.asked);
    request->slurm.job = text_in(env, "SLURM_JOB_ID");
    request->layout.node_name = text_in(env, "SLURMD_NODENAME");
    request->grant.node_cpus = env_number(env, "SLURM_CPUS_ON_NODE", REQUEST_MAX_RANKS, 0);
    request->layout.pid = getpid();
    request->origin.batch = step->batch;
    if (step->batch)
        describe_batch_step(request);
    else
        describe_layout(spank, request);

    if (*step->gpus[GPU_IDS] && strcmp(step->gpus[GPU_CUDA], "NoDevFiles") != 0) {
        request->grant.step_gpus = step->gpus[GPU_CUDA];
        request->grant.gpu_ids = step->gpus[GPU_IDS];
        request->grant.other_gpus = step->gpus[*step->gpus[GPU_ROCR] ? GPU_ROCR : GPU_ZE];
    }
    request->grant.free_gpus = step->facts & FACT_FREE_GPUS;
    request->grant.fixed_cpus = step->facts & FACT_FIXED_CPUS;
    request->origin.utility = (step->facts & FACT_INHERITED) && request->layout.world_size == 1;
    request->origin.by_default = !step->settings.asked;
    request->rendezvous.use_pmix = (step->facts & FACT_PMIX) && pmix_serves(request);
    request->slurm.kill_on_bad_exit = step->facts & FACT_KILL_ON_BAD_EXIT;
    request->origin.inside_job = step->facts & FACT_INSIDE_JOB;
    request->origin.attached = step->facts & FACT_ATTACHED;
    if (request->origin.inside_job && step_check_cache_path(spank, check_cache_path))
        request->slurm.check_cache_path = check_cache_path;
}

static void apply_variables(spank_t spank, const struct reply *reply)
{
    for (size_t i = 0; i < reply->unset.count; i++)
        spank_unsetenv(spank, reply->unset.items[i]);
    for (size_t i = 0; i < reply->set.count; i++) {
        char *name = reply->set.items[i], *value = strchr(name, '=');
        *value++ = '\0';
        spank_setenv(spank, name, value, 1);
    }
}

/* Slurm applies these only after the hook. */
static size_t read_limits(char *const *env, struct process_limit limits[PENDING_LIMITS])
{
    static const struct {
        const char *variable;
        int resource;
    } known[PENDING_LIMITS] = {
        {"SLURM_RLIMIT_MEMLOCK", RLIMIT_MEMLOCK}, {"SLURM_RLIMIT_NOFILE", RLIMIT_NOFILE},
        {"SLURM_RLIMIT_STACK", RLIMIT_STACK},     {"SLURM_RLIMIT_AS", RLIMIT_AS},
        {"SLURM_RLIMIT_DATA", RLIMIT_DATA},       {"SLURM_RLIMIT_NPROC", RLIMIT_NPROC},
    };
    size_t count = 0;
    for (size_t i = 0; i < PENDING_LIMITS; i++) {
        const char *text = env_get(env, known[i].variable);
        if (text) /* a "U" in front marks a limit that --propagate asked for */
            limits[count++] = (struct process_limit){known[i].resource,
                                                     strtoull(text + (*text == 'U'), NULL, 10)};
    }
    return count;
}

/* For a task that can have no starter. */
static void finish_here(spank_t spank, struct launch launch)
{
    static struct reply reply;
    struct process_limit limits[PENDING_LIMITS];
    launch.limits = limits;
    launch.limit_count = read_limits(launch.request->env.items, limits);
    int status = launch_finish(&launch, &reply);
    /* Returning an error would print two lines for each task and lose the status. */
    if (status != 0)
        _exit(status);
    apply_variables(spank, &reply);
}

static void run_check(spank_t spank, const struct step *step)
{
    static struct request request;
    describe(spank, step, &request);
    /* A step that did not ask goes on with the valid settings, as other nodes wait for this one. */
    if (*step->settings.error && step->settings.asked) {
        if (request.layout.local_id == 0)
            dprintf(STDERR_FILENO, "ddp: error: on %s: %s\n", request.layout.node_name,
                    step->settings.error);
        _exit(STATUS_REFUSED);
    }
    if (step->batch) {
        struct launch_mode_input input = request_launch_mode_input(&request);
        if (launch_mode_is_exempt(launch_mode_decide(&input)))
            return;
    }

    log_job = text_make_printable(must_format("%.16s", request.slurm.job));
    log_step = text_make_printable(must_format("%.16s", request.slurm.step));
    /* proctrack/linuxproc sends no signal to a process that is still called slurmstepd. */
    prctl(PR_SET_NAME, "ddp-task");
    debug_start(&request.options, request.layout.node_name, request.layout.rank);
    host_visit();
    char *agent = settings_program("ddp-agent");
    struct launch launch = {agent, &request,
                            link_open(agent, &request, &step->sockets, log_finding),
                            .log = log_finding};
    struct front front = {-1, -1};
    if (!launch.link.error && !(step->facts & FACT_DEBUGGED))
        front = front_open(&launch);
    if (host_leave())
        request.origin.container = must_format("%s.%s", request.slurm.job, request.slurm.step);
    if (front_insert(spank, front, &launch)) {
        debug_log("the starter goes in front of the program, after Slurm's prologs and plugins");
    } else {
        debug_log("there can be no starter, so the check runs now");
        finish_here(spank, launch);
    }
    free(agent);

    /* PMIx 4 cannot serve a rank from a shared-memory store after the agent has used it. */
    if (request.rendezvous.use_pmix &&
        strstr(text_in(request.env.items, "PMIX_GDS_MODULE"), "ds21"))
        spank_setenv(spank, "PMIX_MCA_gds", "hash", 0);
}

static void remove_what_srun_added(spank_t spank, const struct step *step)
{
    struct strlist names = {0}, kept = {0}, env = {0};
    strlist_split(&names, step->added, " ");
    strlist_split(&kept, step->kept, " ");
    if (step->facts & FACT_PMIX_IS_OURS) {
        insides_hide_pmix_listener();
        strlist_add(&names, PMIX_FOLDER_VARIABLE);
        copy_environment(spank, &env);
    }
    for (size_t i = 0; i < env.count; i++) {
        char *name = env.items[i];
        name[strcspn(name, "=")] = '\0';
        bool pmix = text_after(name, "PMIX_") || strcmp(name, PMIX_FABRIC_KEY) == 0;
        if ((pmix && !strlist_has(&kept, name)) || text_after(name, "SLURM_PMIXP_") ||
            text_after(name, "SLURM_PMIX_MAPPING"))
            strlist_add(&names, name);
    }
    for (size_t i = 0; i < names.count; i++)
        spank_unsetenv(spank, names.items[i]);
    strlist_clear(&names);
    strlist_clear(&kept);
    strlist_clear(&env);
}

void task_note_host(spank_t spank)
{
    if (step_current()->active)
        host_note(spank);
}

void task_prepare(spank_t spank)
{
    const struct step *step = step_current();
    if (!step->active)
        return;
    if (step->facts & FACT_GPUS_OPENED)
        for (enum step_gpu_variable i = 0; i < GPU_VARIABLES; i++)
            if (*step->gpus[i])
                spank_setenv(spank, step_gpu_variables[i], step->gpus[i], 1);
    if (step->settings.options.enabled)
        run_check(spank, step);
    remove_what_srun_added(spank, step);
}
