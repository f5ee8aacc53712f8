/* tasks.c - which of the node's tasks have ended, how, and in which order.
 *
 * The parent's notes have the status, but come late: after the task's epilog, and not at all while
 * it withholds a failure. So the time comes from a pidfd, and the status of a task that has not
 * been reaped from /proc. */
#include "agent/watch/tasks.h"
#include "common/base/debug.h"
#include "common/launch/exits.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { STAT_STATE = 3, STAT_THREADS = 20, STAT_EXIT_CODE = 52 }; /* fields of /proc/PID/stat */

void tasks_open(struct tasks *tasks, const struct node *node, struct hub *hub, int tag)
{
    *tasks = (struct tasks){node, hub,
                            .ends = must_calloc(node->orders.task_count, sizeof(*tasks->ends))};
    hub_watch(hub, WATCH_EXITS_FD, tag);
    tasks->inner_fd = watcher_inbox_open(node->request.slurm.job, node->request.slurm.step);
    if (tasks->inner_fd >= 0)
        hub_watch(hub, tasks->inner_fd, tag);
    for (size_t id = 0; id < node->orders.task_count; id++) {
        int fd = -1;
#ifdef SYS_pidfd_open
        fd = (int)syscall(SYS_pidfd_open, node->orders.tasks[id].pid, 0);
#endif
        if ((tasks->ends[id].pidfd = fd) >= 0)
            hub_watch(hub, fd, tag);
    }
}

/* False unless it is a zombie with no thread left. */
static bool read_zombie(int pid, int *status)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d/stat", pid);
    char *text = text_read_file(path, 4096);
    struct strlist fields = {0}; /* from the second, as the name may hold anything */
    strlist_split(&fields, text ? strrchr(text, ')') : NULL, " \n");
    bool zombie = fields.count > STAT_EXIT_CODE - 2 && *fields.items[STAT_STATE - 2] == 'Z' &&
                  strcmp(fields.items[STAT_THREADS - 2], "1") == 0;
    if (zombie)
        *status = (int)strtol(fields.items[STAT_EXIT_CODE - 2], NULL, 10);
    strlist_clear(&fields);
    free(text);
    return zombie;
}

static void mark_ended(struct tasks *tasks, struct task_end *end, double now)
{
    tasks->changed = now;
    if (end->ended)
        return;
    end->ended = true;
    end->time = now;
    tasks->ended++;
    if (end->pidfd >= 0) {
        hub_unwatch(tasks->hub, end->pidfd);
        close(end->pidfd);
    }
    end->pidfd = -1;
}

static bool read_notes(struct tasks *tasks, double now)
{
    struct exit_note note;
    bool any = false;
    ssize_t got;
    while ((got = recv(WATCH_EXITS_FD, &note, sizeof(note), MSG_DONTWAIT)) == sizeof(note)) {
        debug_log("local task %d has ended with wait status %#x%s", note.local_id, note.status,
                  note.held ? "; srun is told after the grace" : "");
        tasks->held |= note.held != 0;
        tasks->passed |= note.status && !note.held;
        tasks->done |= note.last != 0;
        if (note.local_id >= 0 && (size_t)note.local_id < tasks->node->orders.task_count) {
            mark_ended(tasks, &tasks->ends[note.local_id], now);
            tasks->ends[note.local_id].status = note.status;
        }
        any = true;
    }
    if (got == 0 || (got < 0 && errno != EAGAIN)) {
        hub_unwatch(tasks->hub, WATCH_EXITS_FD);
        tasks->done = true;
        tasks->held = false;
    }
    return any;
}

static bool has_ended(const struct tasks *tasks, size_t id)
{
    struct task_end *end = &tasks->ends[id];
    int pid = tasks->node->orders.tasks[id].pid;
    if (end->pidfd < 0)
        return tasks->held && read_zombie(pid, &end->status);
    if (poll(&(struct pollfd){.fd = end->pidfd, .events = POLLIN}, 1, 0) <= 0)
        return false;
    read_zombie(pid, &end->status);
    return true;
}

bool tasks_update(struct tasks *tasks, double now)
{
    size_t before = tasks->ended;
    bool noted = read_notes(tasks, now);
    struct inner_failure inner;
    if (tasks->inner_fd >= 0 && watcher_inbox_receive(tasks->inner_fd, &inner, sizeof(inner)) &&
        inner.rank >= 0 && !tasks->inner.status) {
        tasks->inner = inner;
        tasks->inner_time = now;
        noted = true;
    }
    for (size_t id = 0; id < tasks->node->orders.task_count; id++)
        if (!tasks->ends[id].ended && has_ended(tasks, id))
            mark_ended(tasks, &tasks->ends[id], now);
    return noted || tasks->ended != before;
}

void tasks_describe(const struct tasks *tasks, double now, struct news *news)
{
    size_t count = tasks->node->orders.task_count;
    const struct task_end *first = NULL;
    news->ended = (int)tasks->ended;
    news->running = (int)(count - tasks->ended);
    news->held = tasks->held;
    news->passed = tasks->passed;
    news->failed = news->alike = 0;
    for (const struct task_end *end = tasks->ends; end < tasks->ends + count; end++)
        if (end->status && (!first || end->time < first->time))
            first = end;
    news->first = (struct failure){.rank = -1};
    if (tasks->inner.status)
        news->first =
            (struct failure){tasks->inner.rank, tasks->inner.status, now - tasks->inner_time, true};
    else if (first)
        news->first = (struct failure){tasks->node->orders.tasks[first - tasks->ends].rank,
                                       first->status, .age = now - first->time};
    for (const struct task_end *end = tasks->ends; first && end < tasks->ends + count; end++) {
        news->failed += end->status != 0;
        news->alike += end->status == first->status;
    }
}
