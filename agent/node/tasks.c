/* tasks.c - the node's tasks while they wait for the verdict. */
#include "agent/node/tasks.h"

#include "agent/task/variables.h"
#include "common/base/clock.h"
#include "common/base/descriptors.h"
#include "common/base/status.h"
#include "common/findings/output.h"
#include "common/findings/print.h"
#include "common/launch/inbox.h"
#include "common/launch/reply.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#define BEAT_SECONDS 0.4

enum { INBOX = -1 }; /* in place of a local id */

PRINTF_LIKE(2, 3) static void add_record(struct text *reply, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *record = must_vformat(format, args);
    va_end(args);
    if (strlen(record) < REPLY_MAX_RECORD)
        text_append(reply, record, strlen(record) + 1);
    free(record);
}

/* A whole reply fits the socket, unless its task has been stopped for minutes. */
static void send_records(const struct local_task *local, struct text reply)
{
    if (local->link > 0)
        send(local->link, reply.data, reply.length, MSG_NOSIGNAL);
    free(reply.data);
}

static void send_record(const struct local_task *local, const char *record)
{
    if (local->link > 0)
        send(local->link, record, strlen(record) + 1, MSG_NOSIGNAL);
}

static void close_link(struct local_tasks *tasks, struct local_task *local)
{
    epoll_ctl(tasks->fd, EPOLL_CTL_DEL, local->link, NULL);
    close(local->link);
    local->link = -1;
    free(text_take(&local->input));
}

static void release(struct local_tasks *tasks, struct local_task *local, int status)
{
    struct text reply = {0};
    add_record(&reply, "exit %d", status);
    send_records(local, reply);
    close_link(tasks, local);
}

static void watch(const struct local_tasks *tasks, int fd, int id)
{
    epoll_ctl(tasks->fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = id}});
}

static void take_note(struct local_tasks *tasks, const struct inbox_note *note,
                      struct descriptors *received)
{
    struct local_task *local = &tasks->items[note->local_id];
    if (note->local_id >= tasks->known)
        tasks->known = note->local_id + 1;
    local->ended |= note->kind == INBOX_TASK_ENDED;
    if (note->kind != INBOX_TASK_HERE || local->link || received->count == 0)
        return;
    /* What we print belongs with the output of the node's first task. */
    if (received->count > 1)
        dup2(received->fds[1], STDERR_FILENO);
    local->link = fcntl(received->fds[0], F_DUPFD_CLOEXEC, AGENT_FDS);
    fcntl(local->link, F_SETFL, O_NONBLOCK);
    watch(tasks, local->link, note->local_id);
}

static void read_inbox(struct local_tasks *tasks)
{
    struct inbox_note note;
    struct descriptors received;
    ssize_t length;
    while ((length = descriptors_receive(AGENT_INBOX_FD, &note, sizeof(note), &received)) > 0) {
        if (length == sizeof(note) && note.local_id >= 0 && note.local_id < REQUEST_MAX_LOCAL_TASKS)
            take_note(tasks, &note, &received);
        descriptors_close(&received);
    }
    tasks->parent_gone = length == 0 || errno != EAGAIN;
    if (tasks->parent_gone)
        epoll_ctl(tasks->fd, EPOLL_CTL_DEL, AGENT_INBOX_FD, NULL);
}

static void refuse(struct local_tasks *tasks, struct local_task *local, const struct task *task,
                   bool too_large)
{
    bool runs = task->request.origin.by_default;
    if (local == tasks->items)
        print_line("%s: %s", runs ? "warning" : "error",
                   too_large ? "the command and its environment are too large"
                             : "the layout that Slurm gave for this step does not add up");
    output_await_within(1);
    release(tasks, local, runs ? 0 : STATUS_REFUSED);
}

static void take_request(struct local_tasks *tasks, struct local_task *local)
{
    size_t length = local->input.length - 1;
    struct task *task = must_calloc(1, sizeof(*task));
    bool valid = request_decode(&task->request, local->input.data, length) && task_init(task) &&
                 task->request.layout.local_id == local - tasks->items;
    free(text_take(&local->input));
    send_record(local, "beat");
    if (!valid) {
        refuse(tasks, local, task, length > REQUEST_MAX_BYTES);
        task_clear(task);
        free(task);
        return;
    }
    local->task = task;
    tasks->present++;
    if (tasks->standing)
        send_record(local, tasks->standing);
}

static void read_link(struct local_tasks *tasks, struct local_task *local)
{
    char chunk[1 << 16];
    ssize_t length = read(local->link, chunk, sizeof(chunk));
    if (length < 0 && errno == EAGAIN)
        return;
    if (length <= 0 || local->task) {
        local->lost = local->task != NULL;
        close_link(tasks, local);
        return;
    }
    struct text *input = &local->input;
    text_append(input, chunk, (size_t)length);
    bool whole = input->length > 1 && memcmp(input->data + input->length - 2, "\0", 2) == 0;
    if (whole || input->length > REQUEST_MAX_BYTES + 1)
        take_request(tasks, local);
}

void tasks_serve(struct local_tasks *tasks)
{
    struct epoll_event events[64];
    int count = epoll_wait(tasks->fd, events, COUNT_OF(events), 0);
    for (int i = 0; i < count; i++) {
        if (events[i].data.fd == INBOX)
            read_inbox(tasks);
        else
            read_link(tasks, &tasks->items[events[i].data.fd]);
    }
    if (clock_awake() < tasks->next_beat)
        return;
    tasks->next_beat = clock_awake() + BEAT_SECONDS;
    for (long id = 0; id < tasks->known; id++)
        if (tasks->items[id].task)
            send_record(&tasks->items[id], "beat");
}

static bool serve_while_waiting(void *context, int fd, double deadline)
{
    struct local_tasks *tasks = context;
    struct pollfd inputs[] = {{tasks->fd, POLLIN, 0}, {fd, POLLIN, 0}};
    poll(inputs, COUNT_OF(inputs), clock_poll_ms(deadline));
    tasks_serve(tasks);
    return true;
}

void tasks_open(struct local_tasks *tasks)
{
    tasks->fd = epoll_create1(EPOLL_CLOEXEC);
    tasks->loop = (struct event_loop){serve_while_waiting, tasks};
    tasks->next_beat = clock_awake() + BEAT_SECONDS;
    watch(tasks, AGENT_INBOX_FD, INBOX);
}

bool tasks_await_verdict(const struct local_tasks *tasks, long count)
{
    for (long id = 0; id < count && !tasks->parent_gone; id++)
        if (tasks->items[id].link >= 0 && !tasks->items[id].ended)
            return true;
    return false;
}

void tasks_announce(struct local_tasks *tasks, const char *standing)
{
    tasks->standing = standing;
    for (long id = 0; id < tasks->known; id++)
        if (tasks->items[id].task)
            send_record(&tasks->items[id], standing);
}

void tasks_send_plan(struct local_task *local, const struct plan *plan)
{
    if (!local->task || local->planned)
        return;
    struct strlist set = {0}, unset = {0};
    struct text reply = {0};
    const struct binding *binding = &plan->binding;
    variables_decide(local->task, plan, &set, &unset);
    for (size_t i = 0; i < unset.count; i++)
        add_record(&reply, "unset %s", unset.items[i]);
    for (size_t i = 0; i < set.count; i++)
        add_record(&reply, "set %s", set.items[i]);
    if ((plan->groups & VARS_BOUND) && *binding->cpus)
        add_record(&reply, "cpus %s", binding->cpus);
    if ((plan->groups & VARS_BOUND) && binding->numa_node >= 0)
        add_record(&reply, "memory %d", binding->numa_node);
    add_record(&reply, "planned");
    send_records(local, reply);
    local->planned = true;
    strlist_clear(&set);
    strlist_clear(&unset);
}

void tasks_release(struct local_tasks *tasks, int status)
{
    for (struct local_task *local = tasks->items; local < tasks->items + tasks->known; local++) {
        if (!local->task || local->link <= 0)
            continue;
        if (status == 0 && !local->planned) {
            struct plan plan = variables_guess_plan(local->task, NULL);
            tasks_send_plan(local, &plan);
            wire_clear(&plan_type, &plan);
        }
        release(tasks, local, status);
    }
}
