/* main.c - ddp-starter, which Slurm runs in place of the program.
 *
 * It comes after every plugin and task prolog, so it has the program's environment, limits and file
 * system. It tells the helper of those, starts the probes, applies the reply, and execs the
 * program. It is static, because a container may have none of our libraries. */
#include "common/base/debug.h"
#include "common/base/status.h"
#include "common/launch/apptainer.h"
#include "common/launch/starter_state.h"
#include "spank_plugin/starter/exec.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Apptainer runs the starter a second time, with this word before the program. */
#define IN_IMAGE "--ddp-in-image"

static struct starter_state state;
static struct request request;
static long first_fd;

static void log_finding(const char *text)
{
    state_log((int)first_fd + STARTER_LOG, text);
}

static enum state_verdict read_state(const char *own_path)
{
    struct text bytes = {0};
    if (!own_path || !text_to_long(text_after(own_path, STARTER_PATH), 3, 1 << 20, &first_fd))
        return STATE_BROKEN;
    int fd = (int)first_fd + STARTER_STATE;
    if (lseek(fd, 0, SEEK_SET) == 0)
        text_read_fd(fd, sizeof(state) + REQUEST_MAX_BYTES, &bytes);
    enum state_verdict verdict = state_decode(&state, &request, bytes.data, bytes.length);
    free(bytes.data);
    return verdict;
}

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
 * may get the numbers of another, so for Apptainer the helper adds its words and its image file. */
static char *describe_container(bool in_image)
{
    struct stat root;
    if (in_image)
        return must_strdup(CONTAINER_APPTAINER);
    if (stat("/", &root) != 0 ||
        (root.st_dev == state.host_device && root.st_ino == state.host_inode))
        return NULL;
    return must_format("%lu %lu %ld.%ld", (unsigned long)root.st_dev, (unsigned long)root.st_ino,
                       (long)root.st_ctim.tv_sec, root.st_ctim.tv_nsec);
}

/* enroot's hooks guess a master and ranks of their own, and --cleanenv drops the task's GPUs. Those
 * of a user who has not asked for us may rely on the guess. */
static void guard_variables(bool in_image)
{
    for (size_t i = 0; i < STARTER_GUARDED; i++) {
        const char *name = starter_guarded[i], *before = env_get(request.env.items, name);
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

static void check(bool in_image)
{
    static struct reply reply;
    request.origin.container = describe_container(in_image);
    if (request.origin.container && !request.origin.batch)
        guard_variables(in_image);
    request.env = (struct strlist){environ, 0};
    while (environ[request.env.count])
        request.env.count++;

    struct launch launch = {.helper = state.helper, .request = &request, .link = state.link};
    launch.link.fd = (int)first_fd + STARTER_HELPER;
    launch.log = state.logger ? log_finding : NULL;
    launch.link.pid = own_child(state.link.pid);
    int status = launch_finish(&launch, &reply);
    if (state.logger)
        state_end_log((int)first_fd + STARTER_LOG, own_child(state.logger));
    if (status != 0)
        _exit(status);
    for (size_t i = 0; i < reply.unset.count; i++)
        unsetenv(reply.unset.items[i]);
    for (size_t i = 0; i < reply.set.count; i++)
        putenv(reply.set.items[i]);
}

int main(int argc, char **argv)
{
    const char *own_path = argv[0];
    enum state_verdict verdict = read_state(own_path);
    bool in_image = argc > 2 && strcmp(argv[1], IN_IMAGE) == 0;
    char **program = argv + (in_image ? 2 : *state.program ? 0 : 1);
    if (verdict == STATE_BROKEN || !*program) {
        dprintf(STDERR_FILENO, "ddp-starter is a part of " PACKAGE ", not to be run by hand\n");
        return STATUS_REFUSED;
    }
    if (program == argv)
        program[0] = state.program;
    prctl(PR_SET_NAME, "ddp-starter");

    if (verdict == STATE_FOREIGN) {
        dprintf(STDERR_FILENO,
                "ddp: %s: ddp-starter is version " PACKAGE_VERSION ", and the plugin %s\n"
                "ddp:   ask your administrator to run ddp-doctor on this node\n",
                state.by_default ? "warning" : "error", text_make_printable(state.version));
        if (!state.by_default)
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
