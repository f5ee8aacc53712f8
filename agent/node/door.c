/* door.c - fork a helper for each of the node's other tasks.
 *
 * A process of its own waits at the door, because the first helper soon has threads. The forks
 * outlive both, so that they can report the loss of their leader. */
#include "agent/node/door.h"
#include "common/base/descriptors.h"
#include "common/launch/helper.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

static pid_t keeper;

static void become_helper_of(int task)
{
    struct descriptors received;
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_NAME, "ddp-preflight");
    if (descriptors_receive(task, &(char){0}, 1, &received) != 1 || received.count != 1 ||
        dup2(received.fds[0], STDERR_FILENO) < 0 || dup2(task, HELPER_REQUEST_FD) < 0 ||
        dup2(task, HELPER_REPLY_FD) < 0)
        _exit(EXIT_FAILURE);
    process_close_from(HELPER_REPLY_FD + 1);
}

/* Returns only in a forked helper. */
static void keep_door(int door, pid_t parent)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "ddp-door");
    signal(SIGCHLD, SIG_IGN);
    /* The first task must see its own helper's end. */
    dup2(STDIN_FILENO, HELPER_REQUEST_FD);
    dup2(STDIN_FILENO, HELPER_REPLY_FD);
    while (getppid() == parent) {
        int task = accept(door, NULL, NULL);
        if (task < 0 && errno != EINTR && errno != ECONNABORTED)
            break;
        if (task >= 0 && descriptors_peer_is_own(task) && fork() == 0) {
            become_helper_of(task);
            return;
        }
        close(task);
    }
    _exit(EXIT_SUCCESS);
}

void door_open(void)
{
    struct sockaddr_un address;
    socklen_t length = helper_door(HELPER_FIRST_CLAIM_FD, &address);
    int door = length ? socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0) : -1;
    pid_t parent = getpid();
    if (door >= 0 && bind(door, (struct sockaddr *)&address, length) == 0 &&
        listen(door, REQUEST_MAX_LOCAL_TASKS) == 0 && (keeper = fork()) == 0)
        keep_door(door, parent);
    else if (door >= 0)
        close(door);
}

void door_close(void)
{
    if (keeper > 0)
        process_kill(keeper, 1);
}
