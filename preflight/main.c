/* main.c - ddp-preflight, the helper that the plugin and ddp-run start for each task.
 *
 * It reads one request and writes one reply; see common/request.h and common/reply.h. Its roles,
 * described in messages.h, each run on a thread of their own and share only the task. */
#include "common/status.h"
#include "gpu_bind/machine.h"
#include "preflight/answer.h"
#include "preflight/head/head.h"
#include "preflight/member.h"
#include "preflight/node/leader.h"
#include "preflight/print.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static struct task task;
static int leader_listener = -1;
static int head_channel[2] = {-1, -1}; /* between the head and its own node's leader */

static void *run_leader(void *unused)
{
    leader_run(&task, leader_listener, head_channel[0]);
    return unused;
}

static void *run_head(void *unused)
{
    head_run(&task, head_channel[1]);
    return unused;
}

/* No destructor runs, because a thread may have been left behind in a blocking call. */
static _Noreturn void finish(int status)
{
    answer("exit %d", status);
    _exit(EXIT_SUCCESS);
}

static _Noreturn void give_up(const char *what, int error)
{
    print_line("error: the helper of rank %ld on %s could not %s: %s", task.request.rank,
               task.request.node_name, what, strerror(error));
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
    if (task.request.local_id == 0)
        print_line("%s: the layout that Slurm gave for this step does not add up",
                   task.request.by_default ? "warning" : "error");
    finish(task.request.by_default ? 0 : STATUS_REFUSED);
}

/* Rank 0 holds a socket for each node. Returns the soft limit as it was. */
static rlim_t raise_open_files(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    return limit.rlim_cur;
}

static size_t start_roles(pthread_t threads[2])
{
    size_t count = 0;
    if (task.request.local_id != 0)
        return 0;
    struct net_address address = member_leader_address(&task);
    if ((leader_listener = net_listen_at(&address)) < 0)
        give_up("listen for the node's tasks", errno);
    if (task.request.rank == 0 &&
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, head_channel) < 0)
        give_up("make a socket", errno);
    machine_prepare();
    int error = pthread_create(&threads[count++], NULL, run_leader, NULL);
    if (!error && task.request.rank == 0)
        error = pthread_create(&threads[count++], NULL, run_head, NULL);
    if (error)
        give_up("start a thread", error);
    return count;
}

/* Every wait in a role has a deadline of its own. */
static void join_role(pthread_t thread)
{
    struct timespec soon;
    do {
        answer_beat();
        clock_gettime(CLOCK_REALTIME, &soon);
        soon.tv_nsec += 250000000;
        soon.tv_sec += soon.tv_nsec / 1000000000;
        soon.tv_nsec %= 1000000000;
    } while (pthread_timedjoin_np(thread, NULL, &soon) == ETIMEDOUT);
}

int main(int argc, char **argv)
{
    if (argc != 2 || fcntl(HELPER_REPLY_FD, F_GETFD) < 0) {
        print_line("ddp-preflight " PACKAGE_VERSION " is started by the plugin and by ddp-run");
        return STATUS_REFUSED;
    }
    signal(SIGPIPE, SIG_IGN);
    answer("version " PACKAGE_VERSION);
    if (strcmp(argv[1], PACKAGE_VERSION) != 0 || sodium_init() < 0)
        finish(STATUS_REFUSED);
    read_request();
    if (task.request.by_ddp_run)
        print_set_reader(*task.request.job ? READER_DDP_RUN_IN_JOB : READER_WITHOUT_SLURM);
    json_object_seed(0);
    rlim_t open_files = raise_open_files();

    pthread_t threads[2];
    size_t count = start_roles(threads);
    int status = member_run(&task, open_files);
    for (size_t i = 0; i < count; i++)
        join_role(threads[i]);
    finish(status);
}
