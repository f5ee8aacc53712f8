/* ranks.c - find a step's ranks among this node's processes.
 *
 * Slurm tells which process is which task. Where processes below a task have a RANK that the task
 * itself has not, a launcher such as torchrun has started them, and they are the ranks. */
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/base/worker.h"
#include "tools/doctor/capture.h"
#include "tools/doctor/job/ranks.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct identity {
    pid_t pid;
    struct strlist env;
    char program[256];
    long rank; /* -1 if it has none */
};

/* On a worker, since it waits for as long as the process holds the lock on its memory. */
static void read_identity(void *data)
{
    struct identity *identity = data;
    char path[40];
    snprintf(path, sizeof(path), "/proc/%d/exe", (int)identity->pid);
    if (readlink(path, identity->program, sizeof(identity->program) - 1) < 0)
        return;
    proc_read_words(identity->pid, "environ", &identity->env);
    if (!text_to_long(env_get(identity->env.items, "RANK"), 0, INT_MAX, &identity->rank))
        text_to_long(env_get(identity->env.items, "OMPI_COMM_WORLD_RANK"), 0, INT_MAX,
                     &identity->rank);
}

static struct identity *read_identities(const struct proc_list *tree, double seconds)
{
    struct identity *identities = must_calloc(tree->count + 1, sizeof(*identities));
    struct worker **workers = must_calloc(tree->count + 1, sizeof(struct worker *));
    double deadline = clock_awake() + seconds;
    for (size_t i = 0; i < tree->count; i++) {
        identities[i] = (struct identity){.pid = tree->items[i].pid, .rank = -1};
        workers[i] = worker_start(read_identity, &identities[i], sizeof(*identities));
    }
    for (size_t i = 0; i < tree->count; i++)
        worker_await(workers[i], deadline - clock_awake(), NULL, &identities[i]);
    free(workers);
    return identities;
}

static struct local_rank *rank_numbered(struct local_ranks *ranks, size_t first, long number)
{
    for (size_t i = first; i < ranks->count; i++)
        if (ranks->items[i].rank == number)
            return &ranks->items[i];
    ranks->items = must_grow(ranks->items, ranks->count, sizeof(*ranks->items));
    ranks->items[ranks->count] = (struct local_rank){.rank = number};
    return &ranks->items[ranks->count++];
}

static void add_process(struct local_rank *rank, struct proc proc, const struct identity *identity)
{
    struct proc_list *procs = &rank->procs;
    procs->items = must_grow(procs->items, procs->count, sizeof(*procs->items));
    procs->items[procs->count++] = proc;
    bool python = text_after(basename(identity->program), "python") != NULL;
    bool better = python || proc.cpu_seconds > procs->items[rank->main].cpu_seconds;
    /* One without an environment has most likely just ended. */
    if (procs->count > 1 && (rank->python || !better || identity->env.count == 0))
        return;
    rank->main = procs->count - 1;
    rank->python = python ? must_strdup(identity->program) : NULL;
    strlist_clear(&rank->env);
    strlist_add_all(&rank->env, &identity->env);
}

static void add_task(struct local_ranks *ranks, pid_t pid, long task, double seconds)
{
    struct proc_list tree = {0};
    proc_list_tree(&tree, pid);
    struct identity *identities = read_identities(&tree, seconds);
    size_t first = ranks->count;
    bool launcher = false;
    /* In a heterogeneous step, listpids counts each component from 0. */
    text_to_long(env_get(identities[0].env.items, "SLURM_PROCID"), 0, INT_MAX, &task);
    for (size_t i = 1; i < tree.count; i++) {
        const struct proc *parent = proc_list_find(&tree, tree.items[i].parent);
        if (identities[i].rank < 0)
            identities[i].rank = identities[parent ? parent - tree.items : 0].rank;
        launcher |= identities[i].rank != identities[0].rank;
    }
    for (size_t i = 0; i < tree.count; i++) {
        /* A launcher that has inherited a RANK gives the same to one of its workers. */
        if (!launcher || (i > 0 && identities[i].rank >= 0))
            add_process(rank_numbered(ranks, first, launcher ? identities[i].rank : task),
                        tree.items[i], &identities[i]);
        strlist_clear(&identities[i].env);
    }
    free(identities);
    proc_list_clear(&tree);
}

/* "PID JOB STEP LOCAL GLOBAL"; what is no task has "-" for the last two. */
static bool parse_task(const char *line, const char *step, long *pid, long *task)
{
    struct strlist words = {0};
    strlist_split(&words, line, " ");
    bool valid = words.count == 5 && strcmp(words.items[2], step) == 0 &&
                 text_to_long(words.items[0], 1, INT_MAX, pid) &&
                 text_to_long(words.items[4], 0, INT_MAX, task);
    strlist_clear(&words);
    return valid;
}

struct local_ranks ranks_find(const char *id, double seconds, struct seen_node *seen)
{
    struct local_ranks ranks = {0};
    struct strlist lines = {0};
    char *job = must_strdup(id), *step = job;
    strsep(&step, "."); /* listpids takes no step by a name such as "batch" */
    struct capture listing =
        capture_named((const char *[]){"scontrol", "listpids", job, seen->name, NULL}, seconds);
    if (listing.status < 0) { /* it also fails if all the node's tasks have ended */
        char *reason = capture_last_line(&listing);
        seen->error = must_format("scontrol listpids failed: %s", reason);
        free(reason);
    }
    strlist_split(&lines, listing.output, "\n");
    for (size_t i = 0; i < lines.count; i++) {
        long pid, task;
        if (!parse_task(lines.items[i], step ? step : "", &pid, &task))
            continue;
        seen->tasks = must_grow(seen->tasks, seen->task_count, sizeof(*seen->tasks));
        seen->tasks[seen->task_count++] = task;
        add_task(&ranks, (pid_t)pid, task, seconds / 10);
    }
    strlist_clear(&lines);
    free(listing.output);
    free(job);
    return ranks;
}

void ranks_clear(struct local_ranks *ranks)
{
    for (size_t i = 0; i < ranks->count; i++) {
        proc_list_clear(&ranks->items[i].procs);
        strlist_clear(&ranks->items[i].env);
        free(ranks->items[i].python);
    }
    free(ranks->items);
    *ranks = (struct local_ranks){0};
}
