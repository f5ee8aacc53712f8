/* helper.c - get a helper for this task.
 *
 * A fork costs a fraction of an exec with its libraries. So the first task's helper forks one for
 * each other task that comes to its door. A task that finds no door in time starts its own. */
#include "common/base/clock.h"
#include "common/base/descriptors.h"
#include "common/launch/helper.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DOOR_TRIES = 100, DOOR_PAUSE_MS = 5 };

socklen_t helper_door(int claim, struct sockaddr_un *address)
{
    struct stat socket;
    if (fstat(claim, &socket) != 0 || !S_ISSOCK(socket.st_mode))
        return 0;
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1,
                          PACKAGE "/" PACKAGE_VERSION "/door/%lu", (unsigned long)socket.st_ino);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
}

static int enter_door(const struct launch *launch)
{
    struct sockaddr_un address;
    socklen_t length = helper_door(launch->claims[0], &address);
    int fd = length ? socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0) : -1;
    if (fd < 0)
        return -1;
    for (int i = 0; i < DOOR_TRIES; i++) {
        if (connect(fd, (struct sockaddr *)&address, length) != 0)
            poll(NULL, 0, DOOR_PAUSE_MS);
        else if (descriptors_peer_is_own(fd) &&
                 descriptors_send(fd, "", 1, &(struct descriptors){{STDERR_FILENO}, 1}))
            return fd;
        else
            break;
    }
    close(fd);
    return -1;
}

/* The task's environment, less what would swap the helper's libraries. */
static void helper_environment(const struct request *request, struct strlist *env)
{
    static const char *const loaders[] = {
        "LD_",          "GCONV_PATH=",          "HWLOC_PLUGINS_PATH=",
        "PMIX_PREFIX=", "PMIX_INSTALL_PREFIX=", "PMIX_MCA_",
    };
    for (size_t i = 0; i < request->env.count; i++) {
        bool loader = false;
        for (size_t k = 0; k < COUNT_OF(loaders); k++)
            loader |= text_after(request->env.items[i], loaders[k]) != NULL;
        if (!loader)
            strlist_add(env, request->env.items[i]);
    }
    /* With PMIx 4's shared-memory store, a later MPI_Init of the same rank would fail. */
    env_set(env, "PMIX_MCA_gds", "hash");
}

static pid_t start_process(const struct launch *launch, int channel)
{
    const struct request *request = launch->request;
    struct strlist env = {0};
    helper_environment(request, &env);
    bool door = request->layout.local_id == 0 && strchr(request->layout.local_ranks, ',');
    struct process_spec spec = {
        .argv = (char *const[]){(char *)launch->helper, PACKAGE_VERSION, door ? HELPER_DOOR : NULL,
                                NULL},
        .env = env.items,
        .fds = {PROCESS_DEV_NULL, PROCESS_DEV_NULL, STDERR_FILENO, channel, channel},
        .fd_count = HELPER_FIRST_SHARED_FD + SHARED_COUNT,
        /* A container runtime may exec from another thread, which counts as the parent's death. */
        .outlives = true,
        .exec_seconds = (int)options_timeouts(&request->options).arrival,
    };
    memcpy(&spec.fds[HELPER_FIRST_CLAIM_FD], launch->claims, sizeof(launch->claims));
    for (int i = 0; i < SHARED_COUNT; i++)
        spec.fds[HELPER_FIRST_SHARED_FD + i] =
            launch->shared[i] > 0 ? launch->shared[i] : PROCESS_DEV_NULL;
    pid_t pid = process_start(&spec);
    int error = errno;
    strlist_clear(&env);
    errno = error;
    return pid;
}

void helper_start(struct launch *launch)
{
    int channel[2] = {-1, -1};
    launch->link = (struct helper_link){.fd = -1};
    if (launch->request->layout.local_id != 0 && (launch->link.fd = enter_door(launch)) >= 0)
        return;
    pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) == 0
                    ? start_process(launch, channel[1])
                    : -1;
    launch->link = (struct helper_link){channel[0], pid > 0 ? pid : 0, pid > 0 ? 0 : errno};
    close(channel[1]);
}
