/* nodes.c - what nodes are called on the network, and whether they are alive. */
#include "common/base/clock.h"
#include "common/base/hostlist.h"
#include "common/base/process.h"
#include "common/net/interfaces.h"
#include "common/net/net.h"
#include "common/slurm/commands.h"
#include "supervisor/relaunch/child.h"
#include "supervisor/relaunch/nodes.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LOOKUP_SECONDS 2
#define ALL_LOOKUPS_SECONDS 30
#define REDIAL_SECONDS 0.5

enum { NODES_AT_ONCE = 256 }; /* keeps scontrol's output within what is captured */

/* One line for each. */
static void describe(const struct task *task, const struct strlist *nodes, struct strlist *lines)
{
    for (size_t first = 0; first < nodes->count; first += NODES_AT_ONCE) {
        size_t left = nodes->count - first;
        char *list = hostlist_compress(
            &(struct strlist){nodes->items + first, left < NODES_AT_ONCE ? left : NODES_AT_ONCE});
        char *output = slurm_command(
            task, (const char *const[]){"scontrol", "--oneliner", "show", "node", list, NULL}, "");
        strlist_split(lines, output, "\n");
        free(output);
        free(list);
    }
}

void nodes_aliases(const struct task *task, const char *node, struct strlist *aliases)
{
    struct strlist lines = {0};
    describe(task, &(struct strlist){(char *[]){(char *)node}, 1}, &lines);
    char *host = slurm_field(lines.count ? lines.items[0] : NULL, "NodeHostName");
    char *address = slurm_field(lines.count ? lines.items[0] : NULL, "NodeAddr");
    strlist_add(aliases, node);
    strlist_add(aliases, *host ? host : node);
    strlist_add(aliases, *address ? address : node);
    interfaces_resolve_within(*address ? address : node, LOOKUP_SECONDS, NULL, aliases);
    free(host);
    free(address);
    strlist_clear(&lines);
}

struct call {
    char *node;
    struct net_address address;
    double due;
    bool is_here, connected, answered;
};

static long slurmd_port(const struct task *task)
{
    char *config = slurm_query(task, (const char *const[]){"scontrol", "show", "config", NULL});
    const char *line = config ? strstr(config, "\nSlurmdPort ") : NULL;
    const char *sign = line ? strchr(line, '=') : NULL;
    long port = sign ? strtol(sign + 1, NULL, 10) : 0;
    free(config);
    return port;
}

static bool address_call(struct call *call, const char *line, long usual_port)
{
    struct strlist addresses = {0};
    const char *name = text_after(line, "NodeName=");
    char *host = slurm_field(line, "NodeAddr"), source[NET_TEXT_SIZE];
    long port = slurm_number(line, "Port") ? slurm_number(line, "Port") : usual_port;
    if (name && *host && port)
        interfaces_resolve_within(host, LOOKUP_SECONDS, NULL, &addresses);
    bool known = addresses.count && net_parse(addresses.items[0], (int)port, &call->address);
    if (known) {
        call->node = must_format("%.*s", (int)strcspn(name, " "), name);
        net_source_address(addresses.items[0], source);
        call->is_here = net_is_loopback(source) || strcmp(source, addresses.items[0]) == 0;
    }
    strlist_clear(&addresses);
    free(host);
    return known;
}

/* slurmd closes a connection on which nothing comes, and that is its answer. A refusal may only
 * mean that it is being restarted. */
static void advance(struct call *call, struct pollfd *line)
{
    if (line->fd < 0 && !call->answered && clock_awake() >= call->due) {
        *line = (struct pollfd){.fd = net_connect(&call->address), .events = POLLOUT};
        call->due = clock_awake() + REDIAL_SECONDS;
        /* Our own lack is no fault of the node's. */
        call->connected = line->fd < 0 && (errno == EMFILE || errno == ENFILE);
    } else if (line->revents && !call->connected && net_connect_error(line->fd) == 0) {
        call->connected = true;
        shutdown(line->fd, SHUT_WR);
        line->events = POLLIN;
    } else if (line->revents) {
        call->answered = call->connected;
        close(line->fd);
        *line = (struct pollfd){.fd = -1};
    }
}

static void call_all(struct call *calls, size_t count, double seconds)
{
    struct pollfd *lines = must_calloc(count, sizeof(*lines));
    for (size_t i = 0; i < count; i++)
        lines[i].fd = -1;
    for (double deadline = clock_awake() + seconds; !child_pending_signal();) {
        size_t answered = 0;
        for (size_t i = 0; i < count; i++) {
            advance(&calls[i], &lines[i]);
            answered += calls[i].answered;
        }
        if (answered == count || clock_awake() >= deadline)
            break;
        poll(lines, count, clock_poll_ms(deadline));
    }
    for (size_t i = 0; i < count; i++)
        if (lines[i].fd >= 0)
            close(lines[i].fd);
    free(lines);
}

struct roll nodes_call(const struct task *task, const struct strlist *nodes, double seconds)
{
    struct roll roll = {0};
    struct strlist lines = {0};
    describe(task, nodes, &lines);
    struct call *calls = must_calloc(lines.count, sizeof(*calls));
    long port = lines.count ? slurmd_port(task) : 0;
    size_t count = 0;
    double deadline = clock_awake() + ALL_LOOKUPS_SECONDS;
    for (size_t i = 0; i < lines.count && clock_awake() < deadline; i++)
        count += address_call(&calls[count], lines.items[i], port);

    struct rlimit limit; /* srun passes its own on to the tasks */
    getrlimit(RLIMIT_NOFILE, &limit);
    process_raise_open_files();
    call_all(calls, count, seconds);
    setrlimit(RLIMIT_NOFILE, &limit);

    for (size_t i = 0; i < count; i++) {
        if (!calls[i].answered && !child_pending_signal())
            strlist_add(calls[i].connected ? &roll.mute : &roll.dead, calls[i].node);
        roll.witnesses += calls[i].answered && !calls[i].is_here;
        free(calls[i].node);
    }
    free(calls);
    strlist_clear(&lines);
    return roll;
}

void roll_clear(struct roll *roll)
{
    strlist_clear(&roll->dead);
    strlist_clear(&roll->mute);
}
