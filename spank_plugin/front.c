/* front.c - put the starter in front of the task's program.
 *
 * It goes by descriptor, so that a container needs nothing of ours. */
#include "common/base/descriptors.h"
#include "spank_plugin/front.h"
#include "spank_plugin/host.h"

#include <fcntl.h>
#include <slurm/slurm.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define CAN_PREPEND (SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(23, 11, 0))

/* Under --multi-prog each task has words of its own, which only a later Slurm lets us change. The
 * job's second word is then the whole configuration. Every valid one passes this test. */
static bool may_be_multi_prog(char *const *argv)
{
    return argv[1] && *argv[1] && strchr("0123456789*# \t\r\n", *argv[1]) &&
           strpbrk(argv[1], " \t");
}

int front_open_starter(const struct launch *launch)
{
    char *const *argv = launch->request->argv.items, *const *env = launch->request->env.items;
    /* Slurm completes a name that ends in a slash, for --bcast, and hands a program to an OCI
     * runtime or to a new SELinux context by its path. */
    if (!argv || !*argv[0] || argv[0][strlen(argv[0]) - 1] == '/' || strlen(argv[0]) >= PATH_MAX ||
        env_get(env, "SLURM_CONTAINER") || env_get(env, "SLURM_SELINUX_CONTEXT") ||
        (!CAN_PREPEND && may_be_multi_prog(argv)))
        return -1;
    char *path = must_format("%.*s/ddp-starter",
                             (int)(strrchr(launch->helper, '/') - launch->helper), launch->helper);
    int fd = access(path, X_OK) == 0 ? open(path, O_PATH | O_CLOEXEC) : -1;
    free(path);
    return fd;
}

/* Slurm's log closes at the exec, and must not be given to a program that the user can steer. So a
 * copy of this process stays to write it. Returns its id, or 0. */
static pid_t start_logger(const struct launch *launch, int *socket)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return 0;
    pid_t pid = fork();
    if (pid == 0) {
        char text[1024];
        close(ends[0]);
        close(launch->link.fd);
        ssize_t length;
        for (int n = 0; n <= REPLY_MAX_LOGS && (length = read(ends[1], text, sizeof(text) - 1)) > 0;
             n++) {
            text[length] = '\0';
            launch->log(text_make_printable(text));
        }
        _exit(EXIT_SUCCESS);
    }
    close(ends[1]);
    *socket = ends[0];
    return pid > 0 ? pid : 0;
}

static int write_state(struct starter_state *state, const struct launch *launch)
{
    struct request request = *launch->request;
    struct text bytes = {0};
    request.env = (struct strlist){0};
    host_describe(state, &request.env);
    /* Slurm narrows this one for the task only after host_note(). */
    env_set(&request.env, "CUDA_VISIBLE_DEVICES",
            env_get(launch->request->env.items, "CUDA_VISIBLE_DEVICES"));
    state_encode(state, &request, &bytes);
    int fd = descriptors_make_file("ddp-state", bytes.data, bytes.length);
    strlist_clear(&request.env);
    free(bytes.data);
    return fd;
}

/* Copies them to consecutive numbers that survive the exec, and returns the first, or -1. */
static int line_up(const int fds[STARTER_FDS])
{
    int first = STDERR_FILENO + 1;
    for (int fd = first; fd < first + STARTER_FDS; fd++)
        if (fcntl(fd, F_GETFD) >= 0)
            first = fd + 1;
    for (int i = 0; i < STARTER_FDS; i++) {
        if (dup2(fds[i], first + i) < 0) {
            while (i-- > 0)
                close(first + i);
            return -1;
        }
    }
    return first;
}

static void replace_program(spank_t spank, char *path)
{
#if CAN_PREPEND
    spank_prepend_task_argv(spank, 1, (const char *[]){path});
    free(path);
#else
    int argc = 0;
    char **argv = NULL;
    if (spank_get_item(spank, S_JOB_ARGV, &argc, &argv) == ESPANK_SUCCESS)
        argv[0] = path;
#endif
}

bool front_insert(spank_t spank, int starter, const struct launch *launch)
{
    static struct starter_state state = {.version = PACKAGE_VERSION};
    int fds[STARTER_FDS] = {starter, -1, launch->link.fd, starter};
    if (access(STARTER_PATH, X_OK) != 0)
        return false;
    state.by_default = launch->request->origin.by_default;
    state.link = launch->link;
    snprintf(state.helper, sizeof(state.helper), "%s", launch->helper);
    if (!CAN_PREPEND)
        snprintf(state.program, sizeof(state.program), "%s", launch->request->argv.items[0]);
    /* A helper that came through the door leads nothing, and has nothing to log. */
    if (launch->link.pid > 0)
        state.logger = start_logger(launch, &fds[STARTER_LOG]);
    fds[STARTER_STATE] = write_state(&state, launch);

    int first = line_up(fds);
    if (first >= 0)
        replace_program(spank, must_format(STARTER_PATH "%d", first));
    else if (state.logger)
        state_end_log(fds[STARTER_LOG], state.logger);
    return first >= 0;
}
