/* main.c - ddp-agent, the one process of ours on each node of a step.
 *
 * It hears the node's tasks (node/tasks.c), takes the node through the check (node/agent.c), lets
 * the tasks go, and then watches them (watch/watch.c). On rank 0's node, a second thread directs
 * the check for the whole step (coordinator/coordinator.c). */
#include "agent/coordinator/coordinator.h"
#include "agent/node/agent.h"
#include "agent/task/site.h"
#include "agent/watch/first_step.h"
#include "agent/watch/signals.h"
#include "agent/watch/watch.h"
#include "common/base/clock.h"
#include "common/base/debug.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/findings/output.h"
#include "common/findings/policy.h"
#include "common/findings/print.h"
#include "common/launch/inbox.h"
#include "common/launch/supervisor.h"
#include "common/net/ports.h"
#include "common/slurm/requeue.h"
#include "gpu_bind/machine.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <math.h>
#include <signal.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define BLOCKED_SECONDS 1 /* for stderr */

static struct local_tasks tasks;
static struct task *first; /* the node's first task, which speaks for all */
static struct supervisor own_supervisor;
static int coordinator_channel[2] = {-1, -1}; /* between the coordinator and its own node */

static void adopt_settings(struct task *task)
{
    struct request *request = &task->request;
    debug_start(&request->options, request->layout.node_name, -1);
    policy_adopt(&request->options, request->origin, *request->slurm.job);
    request->origin.quiet |= policy_is_quiet();
}

static struct task *any_present_task(void)
{
    for (long id = 0; id < tasks.known; id++)
        if (tasks.items[id].task)
            return tasks.items[id].task;
    return NULL;
}

/* Sets `first`, unless that task does not come. Returns the tasks' exit status in that case. */
static int await_first_task(void)
{
    struct task *other = NULL;
    struct notice notice = notice_start();
    while (!(first = tasks.items[0].task) && !tasks.parent_gone) {
        other = any_present_task();
        if (other && clock_awake() > other->started + other->timeouts.arrival)
            break;
        /* The tasks may all end before their starters run, as after a failed prolog. */
        if (!other && tasks.items[0].ended && !tasks_await_verdict(&tasks, tasks.known))
            break;
        int waited = other && other->request.layout.node_count == 1 ? notice_due(&notice) : 0;
        if (waited && !other->request.origin.by_default)
            print_line("waiting for rank 0 on %s to arrive (%d s so far)",
                       other->request.layout.node_name, waited);
        tasks.loop.run(&tasks, -1, HUGE_VAL);
    }
    if (first || !other || tasks.parent_gone)
        return STATUS_REFUSED;
    adopt_settings(other);
    return agent_give_up_first_task(&tasks, other);
}

/* For a step that has none beside srun. The other nodes get its port with the verdict. */
static void start_own_supervisor(struct request *request)
{
    int port;
    own_supervisor.listener =
        ports_listen_for_supervisor(request->options.ports, &first->key, &port);
    own_supervisor.alarm = -1;
    if (own_supervisor.listener < 0)
        return;
    char *program = process_installed(NULL, "ddp-supervisor");
    supervisor_start(&own_supervisor, program, request, -1);
    free(program);
    request->rendezvous.supervisor_host = "127.0.0.1";
    request->rendezvous.supervisor_port = own_supervisor.pid ? port : 0;
}

static void run_coordinator(void *unused)
{
    (void)unused;
    prctl(PR_SET_NAME, "ddp-coordinator");
    coordinator_run(first, coordinator_channel[1]);
}

static void tell_requeue_reason(void *unused)
{
    (void)unused;
    const struct request *request = &first->request;
    requeue_tell_reason(request->slurm.job,
                        request->origin.batch || strcmp(request->slurm.step, "0") == 0);
}

/* Returns the tasks' exit status. */
static int check(struct node *node)
{
    struct request *request = &first->request;
    struct worker *threads[2];
    size_t count = 0;
    adopt_settings(first);
    site_review(first);
    ports_avoid_ras(request->env.items);
    machine_prepare();
    /* Another task may have started this process, and other nodes fetch from the first. */
    if (getenv("PMIX_RANK")) {
        char *rank = must_format("%ld", request->layout.rank);
        setenv("PMIX_RANK", rank, 1);
        free(rank);
    }

    if (request->layout.rank == 0) {
        if (task_is_watched(first) && !request->origin.batch &&
            !request->rendezvous.supervisor_port)
            start_own_supervisor(request);
        if (first->checks && request->options.on_fail == ON_FAIL_REQUEUE &&
            task_env(first, "SLURM_RESTART_COUNT"))
            threads[count++] = worker_start(tell_requeue_reason, NULL, 0);
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0,
                       coordinator_channel) < 0) {
            print_line("error: the agent on %s cannot make a socket: %s", request->layout.node_name,
                       strerror(errno));
            return request->options.on_fail == ON_FAIL_WARN ? 0 : STATUS_FAULT;
        }
        threads[count++] = worker_start(run_coordinator, NULL, 0);
    }
    int status = agent_check(first, &tasks, coordinator_channel[0], node);
    for (size_t i = 0; i < count; i++)
        worker_await(threads[i], HUGE_VAL, &tasks.loop, NULL); /* each has its own deadlines */
    return status;
}

/* Whatever the step has of ours, it may want back: its ports, and its stderr, for whose end
 * slurmstepd waits. */
static void step_aside(const struct node *node)
{
    signals_listen(node);
    for (int fd = AGENT_LOG_FD; fd < AGENT_FDS; fd++)
        dup2(STDIN_FILENO, fd);
    if (!node->request.origin.batch && !debug_is_on())
        dup2(STDIN_FILENO, STDERR_FILENO);
}

static void watch(struct node *node)
{
    for (long id = 1; id < tasks.known; id++) {
        task_clear(tasks.items[id].task);
        free(tasks.items[id].task);
    }
    malloc_trim(0);
    node->started = clock_awake();
    if (node->request.origin.batch)
        first_step_await(node);
    else
        watch_run(node);
}

int main(int argc, char **argv)
{
    if (argc != 2 || strcmp(argv[1], PACKAGE_VERSION) != 0 || fcntl(AGENT_INBOX_FD, F_GETFD) < 0 ||
        sodium_init() < 0) {
        print_line("ddp-agent " PACKAGE_VERSION " is started by the plugin and by ddp-run");
        return STATUS_REFUSED;
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    output_never_block();
    json_object_seed(0);
    process_raise_open_files(); /* rank 0's holds a socket for each node */
    tasks_open(&tasks);

    static struct node node;
    int status = await_first_task();
    if (first)
        status = check(&node);
    output_await(&tasks.loop);
    if (status == 0)
        inbox_mark_passed(AGENT_INBOX_FD);
    if (tasks.blamed)
        inbox_mark_blamed(AGENT_INBOX_FD);
    if (node.task_count > 0)
        step_aside(&node);
    tasks_release(&tasks, status);

    const struct task *any = any_present_task();
    if (node.task_count > 0) {
        watch(&node);
    } else {
        /* A task that is late gets the verdict too. */
        while (any && tasks_await_verdict(&tasks, any->local_count)) {
            tasks.loop.run(&tasks, -1, HUGE_VAL);
            tasks_release(&tasks, status);
        }
    }
    supervisor_finish(&own_supervisor, status);
    debug_log("leaving");
    output_await_within(BLOCKED_SECONDS);
    /* A thread that is stuck in the kernel would keep the step's output open. */
    close(STDERR_FILENO);
    _exit(EXIT_SUCCESS);
}
