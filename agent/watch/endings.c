/* endings.c - which of the node's tasks have ended, how, and in which order.
 *
 * The parent's notes have the status, but can come late and out of order: after a task's epilog, or
 * after slurmstepd's pause between tasks. So the time comes from a pidfd, and the status of a task
 * that has not been reaped from /proc. */
#include "agent/watch/endings.h"

#include "common/base/clock.h"
#include "common/base/debug.h"
#include "common/base/proc.h"
#include "common/base/process.h"
#include "common/launch/inbox.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#define KILL_SPREADS_SECONDS 0.05

void endings_open(struct endings *endings, const struct node *node, struct hub *hub, int tag)
{
    *endings =
        (struct endings){node, hub, .ends = must_calloc(node->task_count, sizeof(*endings->ends))};
    hub_watch(hub, AGENT_INBOX_FD, tag);
    for (size_t id = 0; id < node->task_count; id++)
        if ((endings->ends[id].pidfd = process_open_fd(node->tasks[id].pid)) >= 0)
            hub_watch(hub, endings->ends[id].pidfd, tag);
}

static void mark_ended(struct endings *endings, struct task_end *end, double now)
{
    if (end->time == 0)
        end->time = now;
    if (end->pidfd >= 0) {
        hub_unwatch(endings->hub, end->pidfd);
        close(end->pidfd);
    }
    end->pidfd = -1;
}

static void read_notes(struct endings *endings, double now)
{
    struct inbox_note note;
    ssize_t length;
    while ((length = recv(AGENT_INBOX_FD, &note, sizeof(note), 0)) > 0) {
        if (note.kind != INBOX_TASK_ENDED || (size_t)note.local_id >= endings->node->task_count)
            continue;
        debug_log("local task %d has ended with wait status %#x", note.local_id, note.status);
        struct task_end *end = &endings->ends[note.local_id];
        mark_ended(endings, end, now);
        end->status = note.status;
        end->known = true;
    }
    if (length == 0 || errno != EAGAIN) {
        hub_unwatch(endings->hub, AGENT_INBOX_FD);
        endings->parent_gone = true;
    }
}

void endings_note_inner(struct endings *endings, const struct agent_note *note, double now)
{
    if (note->rank >= 0 && !endings->inner.status) {
        endings->inner = *note;
        endings->inner_time = now;
    }
}

void endings_update(struct endings *endings, double now)
{
    read_notes(endings, now);
    for (size_t id = 0; id < endings->node->task_count; id++) {
        struct task_end *end = &endings->ends[id];
        if (end->pidfd < 0 || poll(&(struct pollfd){.fd = end->pidfd, .events = POLLIN}, 1, 0) <= 0)
            continue;
        mark_ended(endings, end, now);
        struct proc zombie = proc_read(endings->node->tasks[id].pid);
        /* The kernel shows 0 to one who may not know, so that is left to the parent's note. */
        end->status = zombie.exit_status;
        end->known = zombie.exit_status != 0;
    }
    /* A SIGKILL for the whole step must reach this process too before it tells of a failure. */
    for (size_t id = 0; id < endings->node->task_count; id++)
        if (failure_exit_status(endings->ends[id].status) == 128 + SIGKILL)
            clock_sleep(endings->ends[id].time + KILL_SPREADS_SECONDS - clock_awake());
}

void endings_describe(const struct endings *endings, double now, struct node_status *status)
{
    const struct node *node = endings->node;
    const struct task_end *ends = endings->ends, *first = NULL;
    status->ended = status->failed = status->alike = 0;
    for (size_t id = 0; id < node->task_count; id++) {
        status->ended += ends[id].known;
        status->failed += ends[id].status != 0;
        if (ends[id].status && (!first || ends[id].time < first->time))
            first = &ends[id];
    }
    for (size_t id = 0; first && id < node->task_count; id++)
        status->alike += ends[id].status == first->status;
    status->running = endings->parent_gone ? 0 : (int)node->task_count - status->ended;

    const struct agent_note *inner = &endings->inner;
    status->first = (struct failure){.rank = -1};
    if (inner->status)
        status->first =
            (struct failure){inner->rank, inner->status, now - endings->inner_time, true};
    else if (first)
        status->first = (struct failure){node->tasks[first - ends].rank, first->status,
                                         .age = now - first->time};
}
