/* watchers.c - the real ddp-watch as the head of simulated watchers, over loopback.
 *
 *     ddp-bench-watchers DDP_WATCH NODES SECONDS
 *
 * They idle for that long, with their heartbeats spread evenly, and then all report a failure.
 * Prints the head's CPU use while they idled, its peak memory, and the seconds until all had heard
 * that the grace is over, as JSON. */
#include "agent/watch/links.h"
#include "agent/watch/spawn.h"
#include "common/base/clock.h"
#include "common/base/process.h"
#include "common/launch/exits.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PATIENCE_SECONDS 60

static struct node step;
static struct uplink *peers; /* by node; the first is unused */
static long nodes;

static pid_t start_head(char *program, int *exits_fd)
{
    static struct contact contact = {.name = "n0", .address = "127.0.0.1"};
    static struct watched_task task;
    struct net_address bound;
    net_parse(contact.address, 0, &bound);
    int listener = net_listen_at(&bound);
    getsockname(listener, &bound.any, &bound.length);
    contact.port = ntohs(bound.v4.sin_port);
    task.pid = getpid();
    step.orders =
        (struct watch_orders){{true, true, &contact, .contact_count = 1}, &task, .task_count = 1};
    step.request = (struct request){.rendezvous.secret = "a benchmark has no secrets",
                                    .layout = {.world_size = nodes,
                                               .node_count = nodes,
                                               .local_ranks = "0",
                                               .node_name = "n0",
                                               .node_list = "n0"}};
    options_init(&step.request.options);
    step.key = key_from_secret(step.request.rendezvous.secret);
    struct exits exits;
    exits_open(&exits);
    *exits_fd = exits.fd;
    return watcher_spawn(program, &step.request, &step.orders, exits.watchers_fd, listener);
}

static void send_news(long node, bool failed)
{
    char name[24];
    snprintf(name, sizeof(name), "n%ld", node);
    struct news news = {(int)node,          name,
                        .running = !failed, .ended = failed,
                        .failed = failed,   .first = {failed ? node : -1, .status = 1 << 8},
                        .moving = !failed};
    connection_give(peers[node].connection, wire_encode(&news_type, &news));
}

static void serve(long node)
{
    for (struct hub_event event; (event = hub_next(peers[node].hub, 0)).kind != HUB_IDLE;)
        if (uplink_event(&peers[node], &event, clock_awake()))
            send_news(node, false);
}

/* Until all are connected, or all have heard that it is `over`. */
static bool serve_all(bool over)
{
    double deadline = clock_awake() + PATIENCE_SECONDS;
    for (long done = 0; done < nodes - 1 && clock_awake() < deadline;) {
        done = 0;
        for (long node = 1; node < nodes; node++) {
            serve(node);
            done += over ? peers[node].ruling.over : peers[node].open;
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

/* Returns the head's share of a core meanwhile. */
static double idle(pid_t head, double seconds)
{
    double start = clock_now(), before = cpu_seconds(head);
    for (long turn = 0; clock_now() < start + seconds; turn++) {
        double wait = start + (double)turn * WATCH_LOOK_SECONDS / (double)(nodes - 1) - clock_now();
        if (wait > 0)
            usleep((useconds_t)(wait * 1e6));
        serve(1 + turn % (nodes - 1));
    }
    return (cpu_seconds(head) - before) / (clock_now() - start);
}

static void connect_peers(void)
{
    step.request.layout.node = 1;
    peers = must_calloc((size_t)nodes, sizeof(*peers));
    for (long node = 1; node < nodes; node++) {
        peers[node] = (struct uplink){&step, .hub = links_create_hub(&step)};
        hub_set_beat(peers[node].hub, WATCH_LOOK_SECONDS / 2.0); /* so once in each of its turns */
        uplink_keep(&peers[node], true, clock_awake());
    }
}

int main(int argc, char **argv)
{
    long seconds;
    int exits_fd;
    if (argc != 4 || !text_to_long(argv[2], 2, REQUEST_MAX_NODES, &nodes) ||
        !text_to_long(argv[3], 1, 3600, &seconds) || sodium_init() < 0) {
        fprintf(stderr, "usage: ddp-bench-watchers DDP_WATCH NODES SECONDS\n");
        return EXIT_FAILURE;
    }
    pid_t head = start_head(argv[1], &exits_fd);
    process_raise_open_files();
    connect_peers();
    if (head < 0 || !serve_all(false))
        return EXIT_FAILURE;
    double share = idle(head, (double)seconds), start = clock_now();

    struct exit_note note = {0, 1 << 8, .held = true, .last = true};
    send(exits_fd, &note, sizeof(note), 0);
    for (long node = 1; node < nodes; node++)
        send_news(node, true);
    if (!serve_all(true))
        return EXIT_FAILURE;
    double taken = clock_now() - start;
    struct rusage used = {0};
    wait4(head, NULL, 0, &used);
    printf("{\"percent\": %.3f, \"peak_mib\": %.1f, \"seconds\": %.3f}\n", 100 * share,
           (double)used.ru_maxrss / 1024, taken);
    return EXIT_SUCCESS;
}
