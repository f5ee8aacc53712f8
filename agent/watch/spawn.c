/* spawn.c - start a watcher that outlives the caller. */
#include "agent/watch/spawn.h"
#include "common/base/descriptors.h"
#include "common/launch/exits.h"

#include <stdlib.h>
#include <unistd.h>

#define EXEC_SECONDS 2

void watch_environment(char *const *env, struct strlist *out)
{
    for (; env && *env; env++)
        if (!text_after(*env, "SLURM_") && !text_after(*env, "RANK="))
            strlist_add(out, *env);
    env_set(out, "DDP_WATCHER", "1");
}

/* Consumes `bytes`. Returns -1 on failure. */
static int file_of(char *bytes, size_t length)
{
    int fd = descriptors_make_file("ddp-watch", bytes, length);
    free(bytes);
    return fd;
}

static int file_of_orders(const struct watch_orders *orders)
{
    json_t *json = wire_encode(&watch_orders_type, orders);
    char *text = json_dumps(json, JSON_COMPACT);
    json_decref(json);
    return text ? file_of(text, strlen(text)) : -1;
}

pid_t watcher_spawn(char *program, const struct request *request, const struct watch_orders *orders,
                    int exits_fd, int listener)
{
    struct text bytes = {0};
    struct strlist env = {0};
    request_encode(request, &bytes);
    watch_environment(environ, &env);
    struct process_spec spec = {
        .argv = (char *const[]){program, PACKAGE_VERSION, NULL},
        .env = env.items,
        .fds = {PROCESS_DEV_NULL, PROCESS_DEV_NULL, STDERR_FILENO},
        .fd_count = WATCH_FDS,
        .outlives = true,
        .exec_seconds = EXEC_SECONDS,
    };
    spec.fds[WATCH_REQUEST_FD] = file_of(bytes.data, bytes.length);
    spec.fds[WATCH_ORDERS_FD] = file_of_orders(orders);
    spec.fds[WATCH_EXITS_FD] = exits_fd;
    spec.fds[WATCH_LISTENER_FD] = listener;
    bool ready = spec.fds[WATCH_REQUEST_FD] >= 0 && spec.fds[WATCH_ORDERS_FD] >= 0;
    pid_t pid = ready ? process_start(&spec) : -1;
    /* Now, as a task may end before the watcher has run at all. */
    if (pid > 0)
        exits_answer(exits_fd, pid);
    for (int i = WATCH_REQUEST_FD; i <= WATCH_ORDERS_FD; i++)
        if (spec.fds[i] >= 0)
            close(spec.fds[i]);
    strlist_clear(&env);
    return pid;
}
