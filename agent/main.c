/* main.c - ddp-preflight, the helper that the plugin and ddp-run start for each task.
 *
 * It reads one request and writes one reply; see common/launch/request.h and common/launch/reply.h.
 * Its roles, described in protocol/messages.h, each run on a thread of their own and share only the
 * task. */
#include "agent/coordinator/head.h"
#include "agent/node/door.h"
#include "agent/node/leader.h"
#include "agent/node/member.h"
#include "agent/task/answer.h"
#include "agent/task/site.h"
#include "common/base/debug.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/findings/output.h"
#include "common/findings/policy.h"
#include "common/findings/print.h"
#include "common/slurm/requeue.h"
#include "gpu_bind/machine.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { MOST_ROLES = 3 };

static struct task task;
static int leader_listener = -1;
static int head_channel[2] = {-1, -1}; /* between the head and its own node's leader */

static void run_leader(void *unused)
{
    (void)unused;
    prctl(PR_SET_NAME, "ddp-leader");
    leader_run(&task, leader_listener, head_channel[0]);
}

static void run_head(void *unused)
{
    (void)unused;
    prctl(PR_SET_NAME, "ddp-head");
    head_run(&task, head_channel[1]);
}

static void repeat_notes(void *unused)
{
    (void)unused;
    requeue_tell_reason(task.request.slurm.job,
                        task.request.origin.batch || strcmp(task.request.slurm.step, "0") == 0);
}

/* No destructor runs, because a thread may have been left behind in a blocking call. */
static _Noreturn void finish(int status)
{
    output_await(&answer_loop);
    door_close();
    answer("exit %d", status);
    _exit(EXIT_SUCCESS);
}

static _Noreturn void give_up(const char *what, int error)
{
    print_line("error: the helper of rank %ld on %s could not %s: %s", task.request.layout.rank,
               task.request.layout.node_name, what, strerror(error));
    finish(task.request.options.on_fail == ON_FAIL_WARN ? 0 : STATUS_FAULT);
}

static void read_request(void)
{
    struct text bytes = {0};
    bool valid = text_read_fd(HELPER_REQUEST_FD, REQUEST_MAX_BYTES + 1, &bytes) &&
                 request_decode(&task.request, bytes.data, bytes.length) && task_init(&task);
    free(bytes.data);
    close(HELPER_REQUEST_FD);
    if (valid)
        return;
    if (bytes.length == 0) /* the task has ended before its starter ran, as after a failed prolog */
        finish(STATUS_REFUSED);
    if (task.request.layout.local_id == 0)
        print_line("%s: %s", task.request.origin.by_default ? "warning" : "error",
                   bytes.length > REQUEST_MAX_BYTES
                       ? "the command and its environment are too large"
                       : "the layout that Slurm gave for this step does not add up");
    finish(task.request.origin.by_default ? 0 : STATUS_REFUSED);
}

static size_t start_roles(struct worker *roles[MOST_ROLES])
{
    size_t count = 0;
    if (task.request.layout.local_id != 0)
        return 0;
    struct net_address address = member_leader_address(&task);
    if ((leader_listener = net_listen_at(&address)) < 0)
        give_up("listen for the node's tasks", errno);
    if (task.request.layout.rank == 0 &&
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, head_channel) < 0)
        give_up("make a socket", errno);
    machine_prepare();
    if (task.request.layout.rank == 0 && task.checks &&
        task.request.options.on_fail == ON_FAIL_REQUEUE && task_env(&task, "SLURM_RESTART_COUNT"))
        roles[count++] = worker_start(repeat_notes, NULL, 0);
    roles[count++] = worker_start(run_leader, NULL, 0);
    if (task.request.layout.rank == 0)
        roles[count++] = worker_start(run_head, NULL, 0);
    return count;
}

int main(int argc, char **argv)
{
    if (argc < 2 || fcntl(HELPER_REPLY_FD, F_GETFD) < 0) {
        print_line("ddp-preflight " PACKAGE_VERSION " is started by the plugin and by ddp-run");
        return STATUS_REFUSED;
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    output_never_block();
    bool usable = strcmp(argv[1], PACKAGE_VERSION) == 0 && sodium_init() >= 0;
    if (usable && argv[2] && strcmp(argv[2], HELPER_DOOR) == 0)
        door_open();
    answer_version();
    if (!usable)
        finish(STATUS_REFUSED);
    read_request();
    debug_start(&task.request.options, task.request.layout.node_name, task.request.layout.rank);
    policy_adopt(&task.request.options, task.request.origin, *task.request.slurm.job);
    task.request.origin.quiet |= policy_is_discreet();
    site_review(&task);
    json_object_seed(0);
    process_raise_open_files(); /* rank 0 holds a socket for each node */

    struct worker *roles[MOST_ROLES];
    size_t count = start_roles(roles);
    int status = member_run(&task);
    for (size_t i = 0; i < count; i++)
        worker_await(roles[i], HUGE_VAL, &answer_loop, NULL); /* a role has its own deadlines */
    finish(status);
}
