/* on_node.c - the task that ddp-doctor job runs on each node of the step.
 *
 * It reads the ranks' processes several times within WATCH_SECONDS. Meanwhile NVML, py-spy and
 * on request NCCL are asked, each apart, since any of them may hang on a sick node. */
#include "common/base/clock.h"
#include "common/base/process.h"
#include "common/launch/request.h"
#include "common/net/interfaces.h"
#include "gpu/sampler.h"
#include "tools/doctor/command.h"
#include "tools/doctor/job/on_node.h"
#include "tools/doctor/job/ras.h"
#include "tools/doctor/job/stacks.h"
#include "tools/doctor/xids.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { LOOKS = 7, PIECE_BYTES = 700 };

/* What is kept of a rank from the first look to the last. */
struct track {
    struct proc *lasting; /* by process: as first read, but PROC_ALIVE once its state changed */
    double cpu_seconds;
    long sleeps;
    struct worker *stack;
};

struct agent {
    double deadline;
    struct local_ranks ranks;
    struct track *tracks;
    struct gpu_sampler *sampler;
    struct gpu_sample sample; /* the latest */
    struct worker *ras;
    struct seen_node seen;
};

static void note(struct agent *agent, const char *what, const char *why)
{
    char *text = must_format("%s: %s", what, why);
    if (!strlist_has(&agent->seen.notes, text))
        strlist_add(&agent->seen.notes, text);
    free(text);
}

static char *find_py_spy(const struct local_rank *rank)
{
    char *folder = doctor_path_beside(rank->python, "");
    const char *searches[] = {getenv("PATH"), env_get(rank->env.items, "PATH"), folder};
    char *path = NULL;
    for (size_t i = 0; i < COUNT_OF(searches) && !path; i++)
        path = process_find("py-spy", searches[i]);
    free(folder);
    return path;
}

static struct worker *start_stack(struct agent *agent, const struct local_rank *rank)
{
    struct stack_watch watch = {.pid = rank->procs.items[rank->main].pid,
                                .deadline = agent->deadline};
    char *path = rank->python ? find_py_spy(rank) : NULL;
    if (rank->python && !path)
        note(agent, "no Python stacks", "py-spy is not on your PATH or the job's");
    if (!path)
        return NULL;
    snprintf(watch.py_spy, sizeof(watch.py_spy), "%s", path);
    free(path);
    return worker_start(stack_watch, &watch, sizeof(watch));
}

/* Any one process answers for all of them, so two nodes ask, in case one is the trouble. */
static void start_ras(struct agent *agent)
{
    long node;
    struct ras_watch watch = {.deadline = agent->deadline};
    if (!text_to_long(getenv("SLURM_NODEID"), 0, 1, &node))
        return;
    enum ras_owner port = ras_find(&agent->ranks, &watch.address);
    if (port == RAS_SHARED)
        note(agent, "NCCL was not asked",
             "another program shares its RAS port; give each job an NCCL_RAS_ADDR of its own");
    if (port == RAS_OURS)
        agent->ras = worker_start(ras_watch, &watch, sizeof(watch));
}

/* NVML is loaded from where the program would load it. */
static void start_sampler(struct agent *agent)
{
    struct strlist env = {0};
    strlist_add_all(&env, &agent->ranks.items[0].env);
    env_set(&env, "LD_PRELOAD", NULL);
    agent->sampler = gpu_sampler_start(&(struct strlist){0}, env.count ? env.items : environ);
    strlist_clear(&env);
}

static void start_rank(struct agent *agent, size_t index)
{
    struct local_rank *rank = &agent->ranks.items[index];
    struct seen_rank *seen = &agent->seen.ranks[agent->seen.rank_count++];
    struct track *track = &agent->tracks[index];
    track->stack = start_stack(agent, rank);
    proc_list_refresh(&rank->procs);
    track->cpu_seconds = proc_list_cpu_seconds(&rank->procs);
    track->sleeps = proc_count_sleeps(rank->procs.items[rank->main].pid);
    track->lasting = must_calloc(rank->procs.count, sizeof(*track->lasting));
    *seen = (struct seen_rank){
        .rank = rank->rank, .gpu = -1, .pids = must_calloc(rank->procs.count, sizeof(int))};
    for (; seen->pid_count < rank->procs.count; seen->pid_count++) {
        track->lasting[seen->pid_count] = rank->procs.items[seen->pid_count];
        seen->pids[seen->pid_count] = rank->procs.items[seen->pid_count].pid;
    }
}

static void look_at_rank(struct local_rank *rank, struct track *track)
{
    proc_list_refresh(&rank->procs);
    for (size_t i = 0; i < rank->procs.count; i++) {
        const struct proc *now = &rank->procs.items[i];
        struct proc *lasting = &track->lasting[i];
        if (now->state != lasting->state ||
            (now->state == PROC_IN_KERNEL && !proc_is_stuck(lasting, now)))
            lasting->state = now->state == PROC_GONE ? PROC_GONE : PROC_ALIVE;
    }
}

static void take_sample(struct agent *agent)
{
    struct gpu_sample sample;
    if (!gpu_sampler_take(agent->sampler, &sample))
        return;
    wire_clear(&gpu_sample_type, &agent->sample);
    agent->sample = sample;
    for (const struct sampled_gpu *gpu = sample.gpus; gpu < sample.gpus + sample.count; gpu++)
        for (size_t i = 0; i < gpu->pid_count; i++)
            for (size_t r = 0; r < agent->ranks.count; r++)
                if (proc_list_find(&agent->ranks.items[r].procs, gpu->pids[i]) &&
                    gpu->use > agent->seen.ranks[r].gpu)
                    agent->seen.ranks[r].gpu = gpu->use;
}

static void finish_rank(struct agent *agent, size_t index, double seconds)
{
    const struct local_rank *rank = &agent->ranks.items[index];
    const struct track *track = &agent->tracks[index];
    const struct proc *main = &track->lasting[rank->main];
    const struct proc *shown =
        proc_list_worst(&(struct proc_list){track->lasting, rank->procs.count});
    struct seen_rank *seen = &agent->seen.ranks[index];
    if (shown->state == main->state)
        shown = main;
    seen->state = shown->state;
    seen->pid = shown->pid;
    memcpy(seen->name, shown->name, sizeof(seen->name));
    seen->cpu = (proc_list_cpu_seconds(&rank->procs) - track->cpu_seconds) / seconds;
    seen->woke = main->state == PROC_GONE || proc_count_sleeps(main->pid) != track->sleeps;

    char *path = must_format("/proc/%d/wchan", (int)shown->pid);
    char *wchan = text_read_file(path, sizeof(seen->wchan) - 1);
    if (wchan && strcmp(wchan, "0") != 0 && (!seen->woke || seen->state > PROC_ALIVE))
        snprintf(seen->wchan, sizeof(seen->wchan), "%s", wchan);
    free(wchan);
    free(path);
}

static void watch_ranks(struct agent *agent)
{
    double start = clock_awake();
    for (size_t i = 0; i < agent->ranks.count; i++)
        start_rank(agent, i);
    for (int look = 1; look < LOOKS; look++) {
        gpu_sampler_ask(agent->sampler);
        clock_sleep((double)WATCH_SECONDS / (LOOKS - 1));
        take_sample(agent);
        for (size_t i = 0; i < agent->ranks.count; i++)
            look_at_rank(&agent->ranks.items[i], &agent->tracks[i]);
    }
    for (size_t i = 0; i < agent->ranks.count; i++)
        finish_rank(agent, i, clock_awake() - start);
}

static bool has_gpus(const struct agent *agent)
{
    const char *given = env_get(agent->ranks.items[0].env.items, "CUDA_VISIBLE_DEVICES");
    bool has = given && *given;
    for (size_t i = 0; i < agent->seen.rank_count; i++)
        has |= agent->seen.ranks[i].gpu >= 0;
    return has;
}

/* False if NVML hangs. */
static bool await_sample(struct agent *agent)
{
    for (int ms; gpu_sampler_waited(agent->sampler) > 0 && (ms = clock_poll_ms(agent->deadline));) {
        poll(&(struct pollfd){.fd = gpu_sampler_fd(agent->sampler), .events = POLLIN}, 1, ms);
        take_sample(agent);
    }
    return gpu_sampler_waited(agent->sampler) <= 0;
}

static void judge_gpus(struct agent *agent)
{
    struct seen_node *seen = &agent->seen;
    bool answered = await_sample(agent);
    if (!has_gpus(agent))
        return;
    if (!answered || (agent->sample.error && *agent->sample.error))
        note(agent, "the GPUs were not looked at",
             answered ? agent->sample.error : "NVML does not answer");

    struct strlist pci = {0};
    for (size_t i = 0; i < agent->sample.count; i++) {
        const struct sampled_gpu *gpu = &agent->sample.gpus[i];
        char *name = *gpu->pci ? must_strdup(gpu->pci) : must_format("%zu", i);
        strlist_add(&pci, gpu->pci);
        if (gpu->lost)
            finding_blame(findings_raise(&seen->findings, FINDING_GPU_LOST,
                                         "%s: GPU %s is lost (fallen off the bus), as NVML reports",
                                         seen->name, name),
                          seen->name);
        free(name);
    }
    /* A GPU that NVML no longer names may be the one that the log tells of. */
    double started =
        (double)agent->ranks.items[0].procs.items[0].start / (double)sysconf(_SC_CLK_TCK);
    xids_read(
        &(struct xid_search){seen->name, started, !answered || strlist_has(&pci, "") ? NULL : &pci},
        &seen->findings, &seen->notes);
    strlist_clear(&pci);
}

/* Each worker ends by the deadline, or a moment later. */
static void collect_workers(struct agent *agent)
{
    for (size_t i = 0; i < agent->ranks.count; i++) {
        struct stack_watch watch = {.error = "it does not end"};
        if (!agent->tracks[i].stack)
            continue;
        worker_await(agent->tracks[i].stack, agent->deadline + 0.5 - clock_awake(), NULL, &watch);
        agent->seen.ranks[i].stack = watch.stack;
        if (!watch.stack.known)
            note(agent, "no Python stacks from py-spy", watch.error);
    }
    struct ras_watch watch = {0};
    if (agent->ras)
        worker_await(agent->ras, agent->deadline + 0.5 - clock_awake(), NULL, &watch);
    agent->seen.lags = watch.lags;
    if (agent->ras && !watch.lags.answered)
        note(agent, "NCCL's RAS service gave no status", "it waits for ranks that do not answer");
}

static void print_seen(const struct seen_node *seen)
{
    json_t *json = wire_encode(&seen_node_type, seen);
    char *text = json_dumps(json, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(4));
    for (size_t at = 0, length = text ? strlen(text) : 0; at < length; at += PIECE_BYTES)
        printf(AGENT_MARK " %s %c%.*s\n", seen->name, AGENT_PIECE, PIECE_BYTES, text + at);
    printf(AGENT_MARK " %s %c\n", seen->name, AGENT_END);
    free(text);
    json_decref(json);
}

static void observe(struct agent *agent, bool ras)
{
    agent->tracks = must_calloc(agent->ranks.count, sizeof(*agent->tracks));
    agent->seen.ranks = must_calloc(agent->ranks.count, sizeof(*agent->seen.ranks));
    start_sampler(agent);
    if (ras)
        start_ras(agent);
    watch_ranks(agent);
    judge_gpus(agent);
    collect_workers(agent);
    gpu_sampler_stop(agent->sampler);
    wire_clear(&gpu_sample_type, &agent->sample);
    for (size_t i = 0; i < agent->ranks.count; i++)
        free(agent->tracks[i].lasting);
    free(agent->tracks);
}

/* The job's next step must not take over a check that the hardware has since belied. */
static void forget_checks(const char *step)
{
    char *path =
        must_format(CHECK_CACHE_PATH_FORMAT, (unsigned)getuid(), (unsigned)strtoul(step, NULL, 10));
    unlink(path);
    free(path);
}

int on_node_run(const char *step, double seconds, bool ras)
{
    const char *name = getenv("SLURMD_NODENAME");
    if (!name)
        return doctor_refuse("--on-node is for the step that ddp-doctor job starts");
    alarm(2 * (unsigned)seconds); /* in case srun is gone, and cannot end it */
    setvbuf(stdout, NULL, _IOLBF, 0);
    printf(AGENT_MARK " %s \n", name);

    struct agent agent = {.deadline = clock_awake() + seconds, .seen.name = must_strdup(name)};
    struct interfaces interfaces = interfaces_read("");
    strlist_add_all(&agent.seen.addresses, &interfaces.addresses);
    interfaces_clear(&interfaces);
    agent.ranks = ranks_find(step, seconds / 2, &agent.seen);
    if (agent.ranks.count > 0)
        observe(&agent, ras);
    if (agent.seen.findings.count > 0)
        forget_checks(step);
    print_seen(&agent.seen);
    ranks_clear(&agent.ranks);
    wire_clear(&seen_node_type, &agent.seen);
    return 0;
}
