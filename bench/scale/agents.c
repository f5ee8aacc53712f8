/* agents.c - the real ddp-supervisor of simulated agents, over loopback.
 *
 *     ddp-bench-agents DDP_SUPERVISOR NODES SECONDS
 *
 * They idle for that long, with their heartbeats spread evenly, and then all report a failure and
 * leave. Prints the supervisor's CPU use while they idled, its peak memory, and the seconds from
 * the first report until it had left its evidence, as JSON. */
#include "agent/watch/uplink.h"
#include "common/base/clock.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "common/launch/supervisor.h"

#include <math.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define PATIENCE_SECONDS 60

enum { TASKS_PER_NODE = 8 };

static struct request step = {.rendezvous.secret = "a benchmark has no secrets",
                              .rendezvous.supervisor_host = "127.0.0.1",
                              .layout = {.world_size = 1, .node_count = 1}};
static struct uplink *agents;
static long nodes;

static void send_status(long node, bool failed)
{
    char name[24];
    snprintf(name, sizeof(name), "n%ld", node);
    struct node_status status = {(int)node,
                                 name,
                                 {nodes, nodes * TASKS_PER_NODE, .ranks = true},
                                 .running = TASKS_PER_NODE,
                                 .first.rank = -1,
                                 .moving = true};
    if (failed) {
        status.ended = status.failed = status.alike = status.running;
        status.running = 0;
        status.first = (struct failure){node * TASKS_PER_NODE, .status = 1 << 8};
        status.leaving = true;
    }
    uplink_send(&agents[node], &status);
}

static void serve(long node)
{
    for (struct hub_event event; (event = hub_next(agents[node].hub, 0)).kind != HUB_IDLE;)
        if (uplink_event(&agents[node], &event, clock_awake()))
            send_status(node, false);
}

static bool connect_agents(void)
{
    agents = must_calloc((size_t)nodes, sizeof(*agents));
    for (long node = 0; node < nodes; node++) {
        agents[node] =
            (struct uplink){&step.rendezvous, .hub = step_hub_create(&step, HUGE_VAL, 0)};
        hub_set_beat(agents[node].hub, WATCH_LOOK_SECONDS / 2.0); /* so once in each of its turns */
        uplink_keep(&agents[node], clock_awake());
    }
    double deadline = clock_awake() + PATIENCE_SECONDS;
    for (long open = 0; open < nodes && clock_awake() < deadline;) {
        open = 0;
        for (long node = 0; node < nodes; node++) {
            serve(node);
            open += agents[node].open;
        }
    }
    return clock_awake() < deadline;
}

static double cpu_seconds(pid_t pid)
{
    clockid_t clock;
    struct timespec used = {0};
    if (clock_getcpuclockid(pid, &clock) == 0)
        clock_gettime(clock, &used);
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

/* Returns the supervisor's share of a core meanwhile. */
static double idle(pid_t supervisor, double seconds)
{
    double start = clock_now(), before = cpu_seconds(supervisor);
    for (long turn = 0; clock_now() < start + seconds; turn++) {
        double wait = start + (double)turn * WATCH_LOOK_SECONDS / (double)nodes - clock_now();
        if (wait > 0)
            usleep((useconds_t)(wait * 1e6));
        serve(turn % nodes);
    }
    return (cpu_seconds(supervisor) - before) / (clock_now() - start);
}

int main(int argc, char **argv)
{
    long seconds;
    if (argc != 4 || !text_to_long(argv[2], 2, REQUEST_MAX_NODES, &nodes) ||
        !text_to_long(argv[3], 1, 3600, &seconds) || sodium_init() < 0) {
        fprintf(stderr, "usage: ddp-bench-agents DDP_SUPERVISOR NODES SECONDS\n");
        return EXIT_FAILURE;
    }
    options_init(&step.options);
    struct supervisor supervisor = supervisor_listen((struct port_range){0});
    step.rendezvous.supervisor_port = supervisor.port;
    supervisor_start(&supervisor, argv[1], &step, -1);
    process_raise_open_files();
    if (!supervisor.pid || !connect_agents())
        return EXIT_FAILURE;

    double share = idle(supervisor.pid, (double)seconds), start = clock_now();
    for (long node = 0; node < nodes; node++)
        send_status(node, true);
    if (!supervisor_finish(&supervisor, 1))
        return EXIT_FAILURE;
    double taken = clock_now() - start;
    struct rusage used = {0};
    getrusage(RUSAGE_CHILDREN, &used);
    printf("{\"percent\": %.3f, \"peak_mib\": %.1f, \"seconds\": %.3f}\n", 100 * share,
           (double)used.ru_maxrss / 1024, taken);
    return EXIT_SUCCESS;
}
