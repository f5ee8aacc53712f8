/* front.c - put the starter in front of the task's program.
 *
 * It goes by descriptor, so that a container needs nothing of ours. */
#include "common/launch/starter.h"
#include "gpu/tap/page.h"
#include "spank_plugin/front.h"
#include "spank_plugin/host.h"

#include <fcntl.h>
#include <slurm/slurm.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CAN_PREPEND (SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(23, 11, 0))

/* Under --multi-prog each task has words of its own, which only a later Slurm lets us change. The
 * job's second word is then the whole configuration. Every valid one passes this test. */
static bool may_be_multi_prog(char *const *argv)
{
    return argv[1] && *argv[1] && strchr("0123456789*# \t\r\n", *argv[1]) &&
           strpbrk(argv[1], " \t");
}

/* -1 if it is not installed. */
static int open_beside_agent(const struct launch *launch, const char *name)
{
    const char *agent = launch->agent;
    char *path = must_format("%.*s/%s", (int)(strrchr(agent, '/') - agent), agent, name);
    int fd = access(path, X_OK) == 0 ? open(path, O_PATH | O_CLOEXEC) : -1;
    free(path);
    return fd;
}

struct front front_open(const struct launch *launch)
{
    char *const *argv = launch->request->argv.items, *const *env = launch->request->env.items;
    /* Slurm completes a name that ends in a slash, for --bcast, and hands a program to an OCI
     * runtime or to a new SELinux context by its path. */
    if (!argv || !*argv[0] || argv[0][strlen(argv[0]) - 1] == '/' || strlen(argv[0]) >= PATH_MAX ||
        env_get(env, "SLURM_CONTAINER") || env_get(env, "SLURM_SELINUX_CONTEXT") ||
        (!CAN_PREPEND && may_be_multi_prog(argv)))
        return (struct front){-1, -1};
    return (struct front){open_beside_agent(launch, "ddp-starter"),
                          open_beside_agent(launch, TAP_LIBRARY)};
}

static int write_request(const struct launch *launch)
{
    struct request request = *launch->request;
    request.env = (struct strlist){0};
    char *host_root = host_describe(&request.env);
    /* Slurm narrows this one for the task only after host_note(). */
    env_set(&request.env, "CUDA_VISIBLE_DEVICES",
            env_get(launch->request->env.items, "CUDA_VISIBLE_DEVICES"));
    request.starter = (struct request_starter){
        .version = PACKAGE_VERSION,
        .program = CAN_PREPEND ? "" : request.argv.items[0],
        .agent = launch->agent,
        .host_root = host_root,
        .parent_pid = launch->link.parent_pid,
    };
    int fd = request_to_file(&request);
    strlist_clear(&request.env);
    free(host_root);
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

bool front_insert(spank_t spank, struct front front, const struct launch *launch)
{
    if (front.starter < 0 || access(STARTER_PATH, X_OK) != 0)
        return false;
    if (front.tap < 0) /* a place must not stay empty, and this is no library */
        front.tap = open("/dev/null", O_RDONLY | O_CLOEXEC);
    const struct agent_link *link = &launch->link;
    int fds[STARTER_FDS] = {front.starter, write_request(launch), link->fd,
                            link->parent_pid ? link->parent_fd : front.starter, front.tap};
    int first = line_up(fds);
    if (first >= 0)
        replace_program(spank, must_format(STARTER_PATH "%d", first));
    return first >= 0;
}
