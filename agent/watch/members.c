/* members.c - the processes of the node's tasks, and which rank each belongs to.
 *
 * Where a process below a task was given another place in the world than the task itself, a
 * launcher such as torchrun has started it, and it is a rank. So is each of several that use NCCL.
 */
#include "agent/watch/members.h"

#include "common/base/clock.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define READING_SECONDS 0.1 /* for all that are new */

/* On a worker, since it waits for as long as the process holds the lock on its memory. */
static void read_identity(void *data)
{
    struct identity *identity = data;
    struct strlist env = {0};
    char path[40], program[PATH_MAX] = "";
    snprintf(path, sizeof(path), "/proc/%d/exe", (int)identity->pid);
    if (readlink(path, program, sizeof(program) - 1) > 0)
        proc_read_words(identity->pid, "environ", &env);
    long of_mpi = env_number(env.items, "OMPI_COMM_WORLD_RANK", INT_MAX, -1);
    identity->rank = env_number(env.items, "RANK", INT_MAX, of_mpi);
    identity->world_size = env_number(env.items, "WORLD_SIZE", INT_MAX, -1);
    identity->elastic = env_get(env.items, "TORCHELASTIC_RUN_ID");
    identity->python = text_after(basename(program), "python");
    identity->known = true;
    strlist_clear(&env);
}

static void identify(struct member *member, double deadline)
{
    if (!member->identity.known && !member->reading && clock_awake() < deadline) {
        member->identity.pid = member->proc.pid;
        member->reading = worker_start(read_identity, &member->identity, sizeof(member->identity));
        worker_wait(member->reading, deadline);
    }
    if (member->reading && worker_done(member->reading)) {
        worker_finish(member->reading, &member->identity);
        member->reading = NULL;
    }
}

static struct member *find(const struct members *members, pid_t pid)
{
    for (size_t i = 0; i < members->count; i++)
        if (members->items[i].proc.pid == pid)
            return &members->items[i];
    return NULL;
}

/* An exec changes a process's name, and may change its environment. */
static struct member carry_over(struct members *old, const struct proc *proc, size_t task)
{
    struct member member = {.task = task}, *same = find(old, proc->pid);
    if (same && same->proc.start == proc->start) {
        member = *same;
        member.identity.known &= strcmp(same->proc.name, proc->name) == 0;
        *same = (struct member){0};
    }
    member.proc = *proc;
    return member;
}

/* A process that has not run cannot have loaded NCCL. */
static void seek_tap(struct member *member, const struct member *parent)
{
    if (member->tap_file ||
        (member->before.pid && member->before.cpu_seconds == member->proc.cpu_seconds))
        return;
    member->tap = tap_open(member->proc.pid);
    if (parent && parent->tap_file == member->tap.file)
        tap_close(&member->tap);
    member->tap_file = member->tap.file;
}

static bool is_launched(const struct identity *own, const struct identity *tasks)
{
    return own->known && tasks->known && own->rank >= 0 &&
           (own->rank != tasks->rank || own->world_size != tasks->world_size ||
            own->elastic != tasks->elastic);
}

static void assign(struct members *task)
{
    size_t taps = 0;
    for (struct member *member = task->items; member < task->items + task->count; member++) {
        const struct member *parent = find(task, member->proc.parent);
        seek_tap(member, parent);
        taps += member->tap_file && !(parent && parent->tap_file == member->tap_file);
    }
    for (struct member *member = task->items; member < task->items + task->count; member++) {
        const struct member *parent = find(task, member->proc.parent);
        if (is_launched(&member->identity, &task->items->identity))
            member->worker = member->identity.rank;
        else if (member->tap.page && taps > 1)
            member->worker = tap_rank(&member->tap);
        else if (!member->tap_file || member->tap.page || !member->before.pid)
            member->worker = parent ? parent->worker : -1;
    }
}

void members_update(struct members *members, const struct task_view *views, size_t task_count)
{
    struct members old = *members;
    double deadline = clock_awake() + READING_SECONDS;
    *members = (struct members){0};
    for (size_t id = 0; id < task_count; id++) {
        const struct proc_list *processes = &views[id].processes;
        size_t first = members->count;
        for (size_t i = 0; i < processes->count; i++) {
            if (processes->items[i].state == PROC_GONE)
                continue;
            members->items = must_grow(members->items, members->count, sizeof(*members->items));
            members->items[members->count] = carry_over(&old, &processes->items[i], id);
            identify(&members->items[members->count++], deadline);
        }
        if (members->count > first)
            assign(&(struct members){members->items + first, members->count - first});
    }
    members_clear(&old);
}

void members_clear(struct members *members)
{
    for (size_t i = 0; i < members->count; i++) {
        tap_close(&members->items[i].tap);
        if (members->items[i].reading)
            worker_finish(members->items[i].reading, NULL);
    }
    free(members->items);
    *members = (struct members){0};
}
