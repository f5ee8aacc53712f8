/* on_node.c - the task that ddp-doctor job runs on each node of the step.
 *
 * It looks at the ranks as an agent does, twice, WATCH_SECONDS apart. Meanwhile NVML, py-spy and on
 * request NCCL are asked, each apart, since any of them may hang on a sick node. */
#include "tools/doctor/job/on_node.h"

#include "agent/watch/closer.h"
#include "common/base/clock.h"
#include "gpu/sampler.h"
#include "tools/doctor/capture.h"
#include "tools/doctor/command.h"
#include "tools/doctor/job/ras.h"
#include "tools/doctor/xids.h"

#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define ENVIRONMENT_SECONDS 0.5

enum { SAMPLES = 6, PIECE_BYTES = 700 };

struct visitor {
    double deadline;
    struct task_view *views; /* as many as `seen` has tasks */
    struct ranks ranks;
    struct strlist env; /* of one rank */
    struct gpu_sampler *sampler;
    struct gpu_sample sample; /* the latest, but with each GPU's highest use */
    struct worker *ras;
    struct seen_node seen;
};

struct environment {
    pid_t pid;
    struct strlist words;
};

static void read_environment(void *data)
{
    struct environment *environment = data;
    proc_read_words(environment->pid, "environ", &environment->words);
}

/* Empty if the process holds the lock on its memory. */
static struct strlist environment_of(pid_t pid)
{
    struct environment environment = {.pid = pid};
    worker_await(worker_start(read_environment, &environment, sizeof(environment)),
                 ENVIRONMENT_SECONDS, NULL, &environment);
    return environment.words;
}

/* "PID JOB STEP LOCAL GLOBAL"; what is no task has "-" for the last two. */
static void add_task(struct visitor *visitor, const char *line, const char *step)
{
    struct seen_node *seen = &visitor->seen;
    struct strlist words = {0};
    long pid, task;
    strlist_split(&words, line, " ");
    if (words.count == 5 && strcmp(words.items[2], step) == 0 &&
        text_to_long(words.items[0], 1, INT_MAX, &pid) &&
        text_to_long(words.items[4], 0, INT_MAX, &task)) {
        /* In a heterogeneous step, listpids counts each component from 0. */
        struct strlist env = environment_of((pid_t)pid);
        struct task_view view = {.rank = env_number(env.items, "SLURM_PROCID", INT_MAX, task)};
        proc_list_tree(&view.processes, (pid_t)pid);
        visitor->views = must_grow(visitor->views, seen->task_count, sizeof(view));
        visitor->views[seen->task_count] = view;
        seen->tasks = must_grow(seen->tasks, seen->task_count, sizeof(*seen->tasks));
        seen->tasks[seen->task_count++] = task;
        strlist_clear(&env);
    }
    strlist_clear(&words);
}

/* `id` is JOB.STEP. */
static void find_tasks(struct visitor *visitor, const char *id, double seconds)
{
    struct strlist lines = {0};
    char *job = must_strdup(id), *step = job;
    strsep(&step, "."); /* listpids takes no step by a name such as "batch" */
    struct capture listing = capture_named(
        (const char *[]){"scontrol", "listpids", job, visitor->seen.name, NULL}, seconds);
    if (listing.status < 0) { /* it also fails if all the node's tasks have ended */
        char *reason = capture_last_line(&listing);
        visitor->seen.error = must_format("scontrol listpids failed: %s", reason);
        free(reason);
    }
    strlist_split(&lines, listing.output, "\n");
    for (size_t i = 0; i < lines.count; i++)
        add_task(visitor, lines.items[i], step ? step : "");
    strlist_clear(&lines);
    free(listing.output);
    free(job);
}

static void note(struct visitor *visitor, const char *what, const char *why)
{
    strlist_addf(&visitor->seen.sight.notes, "%s: %s", what, why);
}

/* Any one process answers for all of them, so two nodes ask, in case one is the trouble. */
static void start_ras(struct visitor *visitor)
{
    long node;
    struct ras_watch watch = {.deadline = visitor->deadline};
    if (!text_to_long(getenv("SLURM_NODEID"), 0, 1, &node))
        return;
    enum ras_owner port = ras_find(&visitor->ranks.members, visitor->env.items, &watch.address);
    if (port == RAS_SHARED)
        note(visitor, "NCCL was not asked",
             "another program shares its RAS port; give each job an NCCL_RAS_ADDR of its own");
    if (port == RAS_OURS)
        visitor->ras = worker_start(ras_watch, &watch, sizeof(watch));
}

static void collect_ras(struct visitor *visitor)
{
    struct ras_watch watch = {0};
    worker_await(visitor->ras, visitor->deadline + 0.5 - clock_awake(), NULL, &watch);
    visitor->seen.lags = watch.lags;
    if (!watch.lags.answered)
        note(visitor, "NCCL's RAS service gave no status", "it waits for ranks that do not answer");
}

static void take_sample(struct visitor *visitor)
{
    struct gpu_sample sample, *last = &visitor->sample;
    if (!gpu_sampler_take(visitor->sampler, &sample))
        return;
    for (size_t i = 0; i < sample.count && i < last->count; i++) {
        sample.gpus[i].spins &= last->gpus[i].spins;
        if (last->gpus[i].use > sample.gpus[i].use)
            sample.gpus[i].use = last->gpus[i].use;
    }
    wire_clear(&gpu_sample_type, last);
    *last = sample;
}

static void look_at_ranks(struct visitor *visitor)
{
    size_t count = visitor->seen.task_count;
    for (size_t i = 0; i < count; i++) {
        proc_list_refresh(&visitor->views[i].processes);
        proc_list_extend(&visitor->views[i].processes);
    }
    ranks_look(&visitor->ranks, visitor->views, count, &visitor->sample, clock_awake());
}

static bool has_gpus(const struct visitor *visitor)
{
    const char *given = env_get(visitor->env.items, "CUDA_VISIBLE_DEVICES");
    bool has = given && *given;
    for (size_t i = 0; i < visitor->ranks.count; i++)
        has |= visitor->ranks.items[i].seen.gpu >= 0;
    return has;
}

/* False if NVML hangs. */
static bool await_sample(struct visitor *visitor)
{
    for (int ms;
         gpu_sampler_waited(visitor->sampler) > 0 && (ms = clock_poll_ms(visitor->deadline));) {
        poll(&(struct pollfd){.fd = gpu_sampler_fd(visitor->sampler), .events = POLLIN}, 1, ms);
        take_sample(visitor);
    }
    return gpu_sampler_waited(visitor->sampler) <= 0;
}

static void judge_gpus(struct visitor *visitor)
{
    struct seen_node *seen = &visitor->seen;
    bool answered = await_sample(visitor);
    if (!has_gpus(visitor))
        return;
    if (!answered || (visitor->sample.error && *visitor->sample.error))
        note(visitor, "the GPUs were not looked at",
             answered ? visitor->sample.error : "NVML does not answer");

    struct strlist pci = {0};
    for (size_t i = 0; i < visitor->sample.count; i++) {
        const struct sampled_gpu *gpu = &visitor->sample.gpus[i];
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
        (double)visitor->ranks.members.items[0].proc.start / (double)sysconf(_SC_CLK_TCK);
    xids_read(
        &(struct xid_search){seen->name, started, !answered || strlist_has(&pci, "") ? NULL : &pci},
        &seen->findings, &seen->sight.notes);
    strlist_clear(&pci);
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

static void observe(struct visitor *visitor, bool ras)
{
    struct closer closer = {0};
    struct ranks *ranks = &visitor->ranks;
    look_at_ranks(visitor);
    if (ranks->count == 0)
        return;
    /* NVML is loaded from where the program would load it. */
    visitor->env = environment_of(ranks->items[ranks->count - 1].main);
    env_set(&visitor->env, "LD_PRELOAD", NULL);
    visitor->sampler =
        gpu_sampler_start(&(struct strlist){0}, visitor->env.count ? visitor->env.items : environ);
    closer_start(&closer, ranks, visitor->deadline);
    if (ras)
        start_ras(visitor);
    for (int i = 0; i < SAMPLES; i++) {
        gpu_sampler_ask(visitor->sampler);
        clock_sleep((double)WATCH_SECONDS / SAMPLES);
        take_sample(visitor);
    }
    look_at_ranks(visitor);

    if (ranks->members.count > 0)
        judge_gpus(visitor);
    while (!closer_collect(&closer, ranks))
        clock_sleep(0.05);
    if (visitor->ras)
        collect_ras(visitor);
    ranks_describe(ranks, &visitor->seen.sight);
    closer_describe(&closer, ranks, &visitor->seen.sight);
    strlist_clear(&closer.notes);
    gpu_sampler_stop(visitor->sampler);
}

static void visitor_clear(struct visitor *visitor)
{
    for (size_t i = 0; i < visitor->seen.task_count; i++)
        proc_list_clear(&visitor->views[i].processes);
    free(visitor->views);
    ranks_clear(&visitor->ranks);
    strlist_clear(&visitor->env);
    wire_clear(&gpu_sample_type, &visitor->sample);
    wire_clear(&seen_node_type, &visitor->seen);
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

    struct visitor visitor = {.deadline = clock_awake() + seconds, .seen.name = must_strdup(name)};
    find_tasks(&visitor, step, seconds / 2);
    observe(&visitor, ras);
    if (visitor.seen.findings.count > 0)
        forget_checks(step);
    print_seen(&visitor.seen);
    visitor_clear(&visitor);
    return 0;
}
