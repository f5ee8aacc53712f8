/* agents.c - the real ddp-supervisor of simulated agents, over loopback.
 *
 *     ddp-bench-agents DDP_SUPERVISOR NODES SECONDS
 *
 * They enqueue collectives for that long, with their heartbeats spread evenly. Then one rank stops,
 * under --ddp-hang=10. Prints as JSON the supervisor's CPU use before that, the seconds from the
 * deadline until it has named the rank, and its peak memory. */
#include "agent/watch/uplink.h"
#include "common/base/clock.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "common/launch/supervisor.h"
#include "gpu/tap/page.h"

#include <math.h>
#include <sodium.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define PATIENCE_SECONDS 60

enum { TASKS_PER_NODE = 8, COMMS = 3, COLLECTIVES = 1000, HANG_SECONDS = 10 };

static struct request step = {.rendezvous.secret = "a benchmark has no secrets",
                              .rendezvous.supervisor_host = "127.0.0.1",
                              .layout = {.world_size = 1, .node_count = 1}};
static struct uplink *agents;
static long nodes, *answered;
static double stopped; /* when the last rank did; 0 before that */

/* Each rank is in its node's communicator, in one across the nodes, and in the world's. */
static void describe_ranks(long node, struct node_sight *sight)
{
    static struct seen_rank ranks[TASKS_PER_NODE];
    static struct seen_comm comms[TASKS_PER_NODE][COMMS];
    static long history[SIGHT_HISTORY];
    const long operation = (long)TAP_ALL_REDUCE << TAP_KIND_SHIFT | 4096;
    double age = clock_awake() - stopped;
    for (size_t i = 0; i < SIGHT_HISTORY; i++)
        history[i] = operation;
    for (int id = 0; id < TASKS_PER_NODE; id++) {
        int rank = (int)node * TASKS_PER_NODE + id, size = (int)nodes * TASKS_PER_NODE;
        comms[id][0] = (struct seen_comm){100 + node, id, .size = TASKS_PER_NODE};
        comms[id][1] = (struct seen_comm){10 + id, (int)node, .size = (int)nodes};
        comms[id][2] = (struct seen_comm){1, rank, .size = size};
        for (int c = 0; c < COMMS; c++) {
            bool lags = c == 2 && rank == size - 1;
            comms[id][c].count = COLLECTIVES - lags;
            comms[id][c].digest = lags ? 0 : (long)tap_mix((uint64_t)operation, COLLECTIVES - 1);
            comms[id][c].history = history;
            comms[id][c].history_count = id == 0 || c == 1 || lags ? SIGHT_HISTORY : 0;
        }
        ranks[id] = (struct seen_rank){rank,       PROC_ALIVE,         4711,
                                       "python",   .idle = age,        .still = age,
                                       .gpu = 100, .comms = comms[id], .comm_count = COMMS};
    }
    sight->ranks = ranks;
    sight->rank_count = TASKS_PER_NODE;
}

static void describe_arrivals(long node, struct node_sight *sight)
{
    static struct arrival items[SIGHT_ARRIVALS];
    long now = (long)(clock_now() * 1e6);
    for (long i = 0; i < SIGHT_ARRIVALS; i++)
        items[i] = (struct arrival){now + i, now + i - 1, node * TASKS_PER_NODE, INT_MAX - i};
    sight->arrivals =
        (struct arrivals){1, answered[node] * COLLECTIVES, now, items, SIGHT_ARRIVALS};
}

static void send_status(long node, bool answers)
{
    char name[24];
    snprintf(name, sizeof(name), "n%ld", node);
    struct node_status status = {(int)node,
                                 name,
                                 {nodes, nodes * TASKS_PER_NODE, .ranks = true},
                                 .running = TASKS_PER_NODE,
                                 .first.rank = -1,
                                 .moving = true,
                                 .pulse = stopped ? PULSE_STALLS : PULSE_COLLECTIVES};
    if (answers) {
        status.sight.question = answered[node] = agents[node].heard.question.number;
        (stopped ? describe_ranks : describe_arrivals)(node, &status.sight);
    }
    uplink_send(&agents[node], &status);
}

static void serve(long node)
{
    for (struct hub_event event; (event = hub_next(agents[node].hub, 0)).kind != HUB_IDLE;)
        if (uplink_event(&agents[node], &event, clock_awake()))
            send_status(node, false);
    if (agents[node].heard.question.number != answered[node])
        send_status(node, true);
}

static bool connect_agents(void)
{
    answered = must_calloc((size_t)nodes, sizeof(*answered));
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

/* Returns the seconds from the deadline until the rank is named in `output`; HUGE_VAL for never. */
static double hang(int output)
{
    char said[4096] = "", *wanted = must_format("rank %ld on", nodes * TASKS_PER_NODE - 1);
    stopped = clock_awake();
    for (long node = 0; node < nodes; node++)
        send_status(node, false);
    for (long turn = 0; !strstr(said, wanted); turn++) {
        serve(turn % nodes);
        if (pread(output, said, sizeof(said) - 1, 0) < 0 ||
            clock_awake() > stopped + PATIENCE_SECONDS)
            break;
    }
    bool named = strstr(said, wanted);
    free(wanted);
    return named ? clock_awake() - stopped - HANG_SECONDS : HUGE_VAL;
}

int main(int argc, char **argv)
{
    long seconds;
    if (argc != 4 || !text_to_long(argv[2], 2, REQUEST_MAX_NODES, &nodes) ||
        !text_to_long(argv[3], 1, 3600, &seconds) || sodium_init() < 0) {
        fprintf(stderr, "usage: ddp-bench-agents DDP_SUPERVISOR NODES SECONDS\n");
        return EXIT_FAILURE;
    }
    char error[OPTION_ERROR_SIZE];
    options_init(&step.options);
    options_set(&step.options, OPTION_HANG, "10", "", error);
    int output = memfd_create("said", 0);
    dup2(output, STDERR_FILENO);
    struct supervisor supervisor = supervisor_listen((struct port_range){0});
    step.rendezvous.supervisor_port = supervisor.port;
    supervisor_start(&supervisor, argv[1], &step, -1);
    process_raise_open_files();
    if (!supervisor.pid || !connect_agents())
        return EXIT_FAILURE;

    double share = idle(supervisor.pid, (double)seconds), taken = hang(output);
    if (!isfinite(taken) || !supervisor_finish(&supervisor, 1))
        return EXIT_FAILURE;
    struct rusage used = {0};
    getrusage(RUSAGE_CHILDREN, &used);
    printf("{\"percent\": %.3f, \"peak_mib\": %.1f, \"seconds\": %.3f}\n", 100 * share,
           (double)used.ru_maxrss / 1024, taken);
    return EXIT_SUCCESS;
}
