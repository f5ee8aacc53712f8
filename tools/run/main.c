/* main.c - ddp-run: the plugin's launch and check, for ranks that it starts itself.
 *
 *     ddp-run          settles the world (here), then only passes on signals (front.c)
 *       ddp-keeper     stands where slurmstepd does: holds the port claims, starts the ranks,
 *                      and ends what they leave behind (keeper.c)
 *         each rank    runs the agent, applies its reply and becomes the program (rank.c) */
#include "common/base/debug.h"
#include "common/base/descriptors.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/findings/output.h"
#include "common/findings/policy.h"
#include "common/findings/print.h"
#include "common/net/interfaces.h"
#include "gpu/listing.h"
#include "tools/run/complain.h"
#include "tools/run/front.h"
#include "tools/run/keeper.h"
#include "tools/run/meeting.h"
#include "tools/run/rank.h"
#include "tools/run/shared_key.h"

#include <errno.h>
#include <signal.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* For the task that speaks, before the exit of another has srun end the step. */
#define SPOKESMAN_SECONDS 1

/* Asks the probe that lies beside `agent`. With no GPU, `why_none` is a new string. Exits with a
 * message if the driver crashes, or does not answer within `seconds`. */
static long gpus_count(const char *agent, double seconds, char **why_none)
{
    char *path = must_format("%.*s/ddp-gpu-probe", (int)(strrchr(agent, '/') - agent), agent);
    if (access(path, F_OK) != 0) {
        *why_none = must_strdup("this build of " PACKAGE " has no CUDA support");
        free(path);
        return 0;
    }
    struct probe_reply reply =
        listing_take(&(struct listing_order){path, .seconds = seconds, .announce = true});
    if (reply.outcome == PROBE_NOT_STARTED || reply.out_of_memory)
        complain(STATUS_REFUSED, NULL, "%s %s", path, reply.error);
    if (reply.outcome == PROBE_TIMED_OUT)
        complain(STATUS_FAULT,
                 must_format("see whether nvidia-smi hangs too; if the machine is only slow, %s",
                             policy_more_time(PHASE_GPU)),
                 "the CUDA driver did not start within %.0f s", seconds);
    if (reply.outcome == PROBE_CRASHED)
        complain(STATUS_FAULT, "see whether nvidia-smi works, and look for Xid errors in dmesg",
                 "the GPUs could not be counted: the probe %s", reply.error);
    long count = (long)reply.listing.count;
    const char *error = reply.listing.foreign ? "the GPUs are not NVIDIA's" : reply.listing.error;
    if (count == 0)
        *why_none = must_strdup(*error ? error : "the driver shows none");
    probe_reply_clear(&reply);
    free(path);
    return count;
}

static void confirm_program(const char *name)
{
    const char *search = getenv("PATH");
    /* As for execvp(), an empty entry is the working folder. */
    bool here = search && (!*search || *search == ':' || strstr(search, "::") ||
                           search[strlen(search) - 1] == ':');
    char *path = *name ? process_find(name, search ? search : "/bin:/usr/bin") : NULL;
    if (!path && here && access(name, X_OK) == 0)
        path = must_strdup(name);
    struct stat file;
    int error = 0;
    if (!path)
        error = ENOENT;
    else if (access(path, X_OK) != 0 || stat(path, &file))
        error = errno;
    else if (S_ISDIR(file.st_mode))
        error = EISDIR;
    free(path);
    if (!error)
        return;
    const char *ending = strrchr(name, '.'), *cure = NULL;
    if (ending && strcmp(ending, ".py") == 0 && access(name, R_OK) == 0)
        cure = must_format("name the interpreter too: ddp-run python %s", name);
    complain(rank_exec_status(error), cure, "cannot run %s: %s", name,
             strchr(name, '/') || error != ENOENT ? strerror(error) : "it is not on the PATH");
}

static char *find_agent(void)
{
    char *path = process_installed(NULL, "ddp-agent");
    if (access(path, X_OK) != 0)
        complain(STATUS_REFUSED, "install " PACKAGE " again", "the agent %s cannot start: %s", path,
                 strerror(errno));
    return path;
}

/* Every task of the step comes to the same end, and the first says why. */
static _Noreturn void refuse_step(const struct slurm *slurm, const char *cure, const char *problem)
{
    if (slurm->task == 0)
        complain(STATUS_REFUSED, cure, "%s", problem);
    sleep(SPOKESMAN_SECONDS);
    exit(STATUS_REFUSED);
}

static void confirm_place(const struct run *run)
{
    const struct slurm *slurm = &run->slurm;
    const struct arguments *arguments = &run->arguments;
    if (slurm->tasks > slurm->nodes)
        refuse_step(slurm,
                    "run one task per node, with --ntasks-per-node=1; or leave ddp-run out, and "
                    "with --ddp=on each task is a rank",
                    must_format("ddp-run starts a node's ranks itself, but this step has %ld tasks "
                                "on %ld node%s",
                                slurm->tasks, slurm->nodes, text_plural(slurm->nodes)));
    if (slurm->place == SLURM_STEP && slurm->nodes > 1 && arguments->nodes == 1)
        refuse_step(slurm, "add --ddp=on to srun",
                    must_format("this step has %ld nodes, and without --ddp=on each ddp-run would "
                                "form a world of its own",
                                slurm->nodes));
    if (slurm->place == SLURM_CHECKED && arguments->nodes > 1)
        refuse_step(slurm, "leave out --nodes, --node-rank and --master",
                    "--ddp=on has joined this step's nodes already");
    if (slurm->place == SLURM_CHECKED && arguments->check_flag && slurm->task == 0)
        print_line("warning: ddp-run's --%s has no effect, as srun has checked this step already",
                   arguments->check_flag);
    if (slurm->place == SLURM_OUTSIDE && arguments->options.on_fail == ON_FAIL_REQUEUE)
        complain(STATUS_REFUSED, "write --on-fail=abort or --on-fail=warn",
                 "only a Slurm job can be requeued");
}

static long count_ranks(const struct run *run)
{
    const struct slurm *slurm = &run->slurm;
    const struct arguments *arguments = &run->arguments;
    if (arguments->ranks)
        return arguments->ranks;
    if (arguments->options.env == ENV_NODE || arguments->options.env == ENV_TORCHRUN)
        return 1;
    if (slurm->gpu_ids)
        return slurm->gpu_count;
    char *why_none = NULL;
    long count = 0;
    if (run->free_gpus)
        count = gpus_count(run->agent, options_timeouts(&arguments->options).gpu, &why_none);
    if (count == 0 && slurm->gpu_total > 0 && slurm->place == SLURM_CHECKED)
        complain(STATUS_REFUSED, "give every node a GPU, or give ddp-run -n",
                 "%s has no GPU, but other nodes of the step have", run->world.node_name);
    if (count == 0 && slurm->task == 0)
        print_line("no GPU found (%s), so there is one rank%s; -n N starts more",
                   why_none                            ? why_none
                   : run->slurm.place == SLURM_CHECKED ? "the step has none"
                                                       : "Slurm granted none here",
                   slurm->nodes > 1 ? " per node" : "");
    free(why_none);
    return count ? count : 1;
}

/* The plugin has numbered the step's nodes, and its GPUs. */
static void join_step(const struct run *run, struct world *world)
{
    const struct slurm *slurm = &run->slurm;
    bool by_gpu = !run->arguments.ranks && slurm->gpu_total > 0;
    world->node = slurm->node_rank;
    world->node_count = slurm->nodes;
    world->first_rank = by_gpu ? slurm->gpu_offset : world->node * world->local_count;
    world->size = by_gpu ? slurm->gpu_total : world->node_count * world->local_count;
    world->even = world->size == world->node_count * world->local_count &&
                  world->first_rank == world->node * world->local_count;
    bool last = world->node == world->node_count - 1;
    long end = world->first_rank + world->local_count;
    if (last ? end != world->size : end >= world->size)
        complain(STATUS_REFUSED,
                 "leave CUDA_VISIBLE_DEVICES as Slurm set it, or give ddp-run the same -n on "
                 "every node",
                 "%ld rank%s on %s would not fit the step's %ld GPUs", world->local_count,
                 text_plural(world->local_count), world->node_name, world->size);
}

static bool gpus_are_free(const struct slurm *slurm)
{
    if (slurm->place == SLURM_OUTSIDE)
        return true;
    if (slurm->gpu_ids)
        return false;
    return slurm->place == SLURM_CHECKED ? slurm->gpu_total > 0 : slurm_lacks_gpu_gres();
}

/* Returns the links to the other machines, or NULL if there are none. */
static struct meeting *settle_world(struct run *run)
{
    struct world *world = &run->world;
    bool meets = run->arguments.nodes > 1;
    struct key key = meets ? shared_key_read(run->arguments.key_file) : (struct key){0};
    shared_key_forget();
    run->free_gpus = gpus_are_free(&run->slurm);
    world->node_name =
        run->slurm.node_name ? must_strdup(run->slurm.node_name) : interfaces_host_name();
    world->local_count = count_ranks(run);
    if (meets)
        return meeting_hold(&run->arguments, &key, world);

    world->size = world->local_count;
    world->node_count = 1;
    world->even = true;
    world->node_list = world->node_name;
    world->secret = shared_key_make_secret();
    if (run->slurm.place == SLURM_CHECKED)
        join_step(run, world);
    return NULL;
}

int main(int argc, char **argv)
{
    static struct run run;
    if (!descriptors_open_standard())
        return STATUS_REFUSED;
    signal(SIGCHLD, SIG_DFL); /* if it is ignored, children leave no status */
    output_never_block();
    arguments_read(&run.arguments, argc, argv);
    debug_start(&run.arguments.options, NULL, -1);
    confirm_program(run.arguments.program.items[0]);
    run.slurm = slurm_describe(environ);
    policy_adopt(&run.arguments.options, (struct request_origin){.by_ddp_run = true},
                 run.slurm.place != SLURM_OUTSIDE);
    confirm_place(&run);
    run.agent = find_agent();
    if (sodium_init() < 0)
        complain(STATUS_REFUSED, NULL, "libsodium does not start");
    struct meeting *meeting = settle_world(&run);
    struct front front = front_start_keeper(argc, argv);
    output_exit(keeper_run(&run, &front, meeting));
}
