/* watcher.c - leave a watcher behind on this node. */
#include "preflight/leader/watcher.h"
#include "common/exits.h"
#include "common/process.h"
#include "net/ports.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define EXEC_SECONDS 2

void watcher_listen(struct leader *leader)
{
    const struct task *task = leader->task;
    const struct request_layout *layout = &task->request.layout;
    leader->watch_listener = -1;
    if (task_is_watched(task) && layout->node_count > 1 &&
        (layout->rank == 0 || layout->node < WATCH_CONTACTS))
        leader->watch_listener =
            ports_listen_for_watcher(task->request.options.ports, &task->key, &leader->watch_port);
    if (leader->watch_listener < 0)
        leader->watch_port = 0;
}

/* Consumes `bytes`. Returns -1 on failure. */
static int file_of(char *bytes, size_t length)
{
    int fd = memfd_create("ddp-watch", MFD_CLOEXEC);
    if (fd >= 0 && (!text_write_fd(fd, bytes, length) || lseek(fd, 0, SEEK_SET) != 0)) {
        close(fd);
        fd = -1;
    }
    free(bytes);
    return fd;
}

static int write_orders(const struct leader *leader)
{
    const struct task *task = leader->task;
    struct watch_orders orders = {.task_count = (size_t)task->local_count};
    wire_copy(&watch_plan_type, &leader->watch, &orders.plan);
    orders.tasks = must_calloc(orders.task_count, sizeof(*orders.tasks));
    for (long id = 0; id < task->local_count; id++)
        orders.tasks[id] =
            (struct watched_task){task->local_ranks[id], leader->tasks[id].hello.pid};
    for (size_t i = 0; i < leader->inventory.slot_count; i++) {
        const char *pci = leader->inventory.slots[i].pci;
        if (pci && *pci && !strlist_has(&orders.gpus, pci))
            strlist_add(&orders.gpus, pci);
    }
    /* Rank 0 gives no address of its own: each node keeps to the one that has worked. */
    for (size_t i = 0; i < orders.plan.contact_count; i++)
        if (!*orders.plan.contacts[i].address)
            orders.plan.contacts[i].address = must_strdup(leader->head_address);
    json_t *json = wire_encode(&watch_orders_type, &orders);
    char *text = json_dumps(json, JSON_COMPACT);
    json_decref(json);
    wire_clear(&watch_orders_type, &orders);
    return text ? file_of(text, strlen(text)) : -1;
}

void watcher_start(const struct leader *leader)
{
    const struct task *task = leader->task;
    if (!leader->watch.wanted || !task_is_watched(task) || leader->present < task->local_count)
        return;
    struct text request = {0};
    struct strlist env = {0};
    request_encode(&task->request, &request);
    watch_environment(environ, &env);
    char *path = process_sibling_path("ddp-watch");
    struct process_spec spec = {
        .argv = (char *const[]){path, PACKAGE_VERSION, NULL},
        .env = env.items,
        .fds = {PROCESS_DEV_NULL, PROCESS_DEV_NULL,
                STDERR_FILENO, [WATCH_REQUEST_FD] = file_of(request.data, request.length),
                [WATCH_ORDERS_FD] = write_orders(leader),
                [WATCH_EXITS_FD] = HELPER_FIRST_SHARED_FD + SHARED_WATCH,
                [WATCH_LISTENER_FD] = leader->watch_listener},
        .fd_count = WATCH_FDS,
        .outlives = true,
        .exec_seconds = EXEC_SECONDS,
    };
    bool ready = spec.fds[WATCH_REQUEST_FD] >= 0 && spec.fds[WATCH_ORDERS_FD] >= 0;
    pid_t pid = ready ? process_start(&spec) : -1;
    /* Now, as a task may end before the watcher has run at all. */
    if (pid > 0)
        exits_answer(spec.fds[WATCH_EXITS_FD], pid);
    close(spec.fds[WATCH_REQUEST_FD]);
    close(spec.fds[WATCH_ORDERS_FD]);
    strlist_clear(&env);
    free(path);
}
