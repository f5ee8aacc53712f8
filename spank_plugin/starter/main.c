/* main.c - ddp-starter, which Slurm runs in place of the program.
 *
 * It comes after every plugin and task prolog, so it has the program's environment, limits and file
 * system. It tells the agent of those, starts the probes, applies the reply, and execs the
 * program. It is static, because a container may have none of our libraries. */
#include "common/base/debug.h"
#include "common/base/status.h"
#include "common/base/strlist.h"
#include "common/base/text.h"
#include "common/launch/apptainer.h"
#include "common/launch/launch.h"
#include "common/launch/request.h"
#include "common/launch/starter.h"
#include "gpu/tap/page.h"
#include "spank_plugin/starter/exec.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Apptainer runs the starter a second time, with this word before the program. */
#define IN_IMAGE "--ddp-in-image"

static struct request request;
static long first_fd;

/* Returns, unless the program is `apptainer exec`. */
static void follow_into_image(char **program, const char *own_path)
{
    size_t at = getenv("SINGULARITY_OCI") ? 0 : apptainer_find_program(program);
    struct strlist argv = {0};
    for (size_t i = 0; at && program[i]; i++) {
        if (i == at) {
            strlist_add(&argv, own_path);
            strlist_add(&argv, IN_IMAGE);
        }
        strlist_add(&argv, program[i]);
    }
    if (at)
        exec_program(argv.items, false);
}

/* A new string that differs between containers, or NULL on the host. A root that is mounted anew
 * may get the numbers of another, so for Apptainer the agent adds its words and its image file. */
static char *describe_container(bool in_image)
{
    struct stat root;
    if (in_image)
        return must_strdup(CONTAINER_APPTAINER);
    if (stat("/", &root) != 0)
        return NULL;
    char *name =
        must_format(STARTER_ROOT_FORMAT, (unsigned long)root.st_dev, (unsigned long)root.st_ino);
    if (strcmp(name, request.starter.host_root) == 0)
        return NULL;
    return must_format("%s %ld.%ld", name, (long)root.st_ctim.tv_sec, root.st_ctim.tv_nsec);
}

/* enroot's hooks guess a master and ranks of their own, and --cleanenv drops the task's GPUs. Those
 * of a user who has not asked for us may rely on the guess. */
static void guard_variables(bool in_image)
{
    static const char *const guarded[] = {STARTER_GUARDED};
    for (size_t i = 0; i < COUNT_OF(guarded); i++) {
        const char *name = guarded[i], *before = env_get(request.env.items, name);
        bool gpus = strcmp(name, "CUDA_VISIBLE_DEVICES") == 0;
        if (gpus ? getenv(name) != NULL : in_image || request.origin.by_default)
            continue;
        if (before)
            setenv(name, before, 1);
        else
            unsetenv(name);
    }
}

/* 0 unless that is still this process's child: a container runtime may have forked since. */
static pid_t own_child(pid_t pid)
{
    siginfo_t unused;
    return pid > 0 && waitid(P_PID, (id_t)pid, &unused, WEXITED | WNOHANG | WNOWAIT) == 0 ? pid : 0;
}

/* A container cannot see the installed tap. So the task keeps it open, and all that it starts load
 * it from there. Returns the descriptor, or -1. */
static int offer_tap(void)
{
    int fd =
        request.origin.container ? fcntl((int)first_fd + STARTER_TAP, F_DUPFD, TAP_FD - 1) : -1;
    if (fd >= 0)
        request.starter.tap = must_format("/proc/%d/fd/%d", (int)getpid(), fd);
    return fd;
}

static void check(bool in_image)
{
    static struct reply reply;
    request.origin.container = describe_container(in_image);
    if (request.origin.container && !request.origin.batch && !request.options.checks_only)
        guard_variables(in_image);
    request.env = (struct strlist){environ, 0};
    while (environ[request.env.count])
        request.env.count++;

    int tap = offer_tap();
    pid_t parent = (pid_t)request.starter.parent_pid;
    struct agent_link link = {(int)first_fd + STARTER_LINK,
                              parent ? (int)first_fd + STARTER_PARENT : -1,
                              .parent_pid = own_child(parent)};
    int status =
        launch_finish(&(struct launch){request.starter.agent, &request, .link = link}, &reply);
    if (status != 0)
        _exit(status);
    for (size_t i = 0; i < reply.unset.count; i++)
        unsetenv(reply.unset.items[i]);
    for (size_t i = 0; i < reply.set.count; i++)
        putenv(reply.set.items[i]);
    if (!env_get(reply.set.items, TAP_VARIABLE))
        close(tap);
}

int main(int argc, char **argv)
{
    const char *own_path = argv[0];
    bool has_fds =
        own_path && text_to_long(text_after(own_path, STARTER_PATH), 3, 1 << 20, &first_fd);
    if (has_fds) /* the agent judges the rest of it */
        request_from_file(&request, (int)first_fd + STARTER_REQUEST);
    if (!request.starter.version || !*request.starter.version) {
        dprintf(STDERR_FILENO, "ddp-starter is a part of " PACKAGE ", not to be run by hand\n");
        return STATUS_REFUSED;
    }
    bool in_image = argc > 2 && strcmp(argv[1], IN_IMAGE) == 0;
    char **program = argv + 1;
    if (in_image) {
        program++;
    } else if (*request.starter.program) {
        program = argv;
        program[0] = (char *)request.starter.program;
    }
    if (!*program)
        return STATUS_REFUSED;
    prctl(PR_SET_NAME, "ddp-starter");

    if (strcmp(request.starter.version, PACKAGE_VERSION) != 0) {
        dprintf(STDERR_FILENO,
                "ddp: %s: ddp-starter is version " PACKAGE_VERSION ", and the plugin %s\n"
                "ddp:   ask your administrator to run ddp-doctor on this node\n",
                request.origin.by_default ? "warning" : "error", request.starter.version);
        if (!request.origin.by_default)
            return STATUS_REFUSED;
    } else {
        debug_start(&request.options, request.layout.node_name, request.layout.rank);
        if (!in_image)
            follow_into_image(program, own_path);
        check(in_image);
    }
    debug_log("starting %s", program[0]);
    for (int i = 0; i < STARTER_FDS; i++)
        close((int)first_fd + i);
    exec_program(program, in_image);
}
