/* scale.c - rank 0's real control and diagnosis code against simulated agents, over loopback.
 *
 *     ddp-bench-scale AGENTS REPORT [BAD_NODE]
 *
 * Prints the verdict's status, the seconds until every agent had it, and rank 0's CPU time and
 * peak memory, as JSON. Rank 0 is a process of its own, and starts with 1,024 open files. */
#include "agent/coordinator/coordinator.h"
#include "bench/scale/roll_call.h"
#include "common/base/clock.h"
#include "common/base/process.h"
#include "common/net/net.h"

#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define USUAL_OPEN_FILES 1024

static long free_port(void)
{
    struct net_address bound = {.length = sizeof(bound.v6)};
    int fd = net_listen(0, true);
    getsockname(fd, &bound.any, &bound.length);
    close(fd);
    return ntohs(bound.v4.sin_port);
}

static bool describe_step(struct task *task, long agents, const char *report)
{
    char error[OPTION_ERROR_SIZE], *nodes = must_format("n[0-%ld]", agents - 1);
    struct request request = {
        .rendezvous.secret = "a benchmark has no secrets",
        .layout.world_size = agents * RANKS_PER_AGENT,
        .layout.node_count = agents,
        .layout.local_ranks = "0,1,2,3,4,5,6,7",
        .layout.node_name = "n0",
        .layout.node_list = nodes,
        .rendezvous.coordinator_port = free_port(),
    };
    options_init(&request.options);
    struct text bytes = {0};
    bool valid = options_set(&request.options, OPTION_REPORT, report, "report", error);
    request_encode(&request, &bytes);
    valid = valid && request_decode(&task->request, bytes.data, bytes.length) && task_init(task);
    free(bytes.data);
    free(nodes);
    return valid;
}

static _Noreturn void be_coordinator(const struct task *task, int channel)
{
    /* The descriptors that the plugin would give: nobody reads the log or holds the claims. */
    int own_agent = fcntl(channel, F_DUPFD, AGENT_FIRST_CLAIM_FD + AGENT_CLAIMS);
    int nothing = open("/dev/null", O_WRONLY);
    for (int fd = AGENT_INBOX_FD; fd < AGENT_FIRST_CLAIM_FD + AGENT_CLAIMS; fd++)
        dup2(nothing, fd);
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){USUAL_OPEN_FILES, limit.rlim_max});
    process_raise_open_files();
    coordinator_run(task, own_agent);
    _exit(EXIT_SUCCESS);
}

int main(int argc, char **argv)
{
    static struct task task;
    long agents, bad_node = -1;
    int channel[2];
    if (argc < 3 || argc > 4 || !text_to_long(argv[1], 2, REQUEST_MAX_NODES, &agents) ||
        (argc == 4 && !text_to_long(argv[3], 0, agents - 1, &bad_node)) || sodium_init() < 0 ||
        !describe_step(&task, agents, argv[2]) ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, channel) < 0) {
        fprintf(stderr, "usage: ddp-bench-scale AGENTS REPORT [BAD_NODE]\n");
        return EXIT_FAILURE;
    }
    double start = clock_now();
    pid_t coordinator = fork();
    if (coordinator == 0)
        be_coordinator(&task, channel[1]);
    close(channel[1]);
    process_raise_open_files();
    int status = agents_run(&task, channel[0], (int)bad_node);
    double seconds = clock_now() - start;

    struct rusage used = {0};
    wait4(coordinator, NULL, 0, &used);
    printf("{\"status\": %d, \"seconds\": %.4f, \"cpu_seconds\": %.4f, \"peak_mib\": %.1f}\n",
           status, seconds,
           (double)(used.ru_utime.tv_sec + used.ru_stime.tv_sec) +
               (double)(used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e6,
           (double)used.ru_maxrss / 1024);
    return status < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
