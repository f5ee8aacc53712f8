/* nodes.c - what nodes are called on the network, and whether they are alive. */
#include "common/base/clock.h"
#include "common/base/hostlist.h"
#include "common/base/process.h"
#include "common/net/interfaces.h"
#include "common/net/net.h"
#include "common/slurm/controller.h"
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

void nodes_aliases(const char *node, struct strlist *aliases)
{
    struct records found = controller_ask(CONTROLLER_SECONDS, "nodes", node, NULL);
    const char *address = found.node_count ? found.nodes->address : node;
    strlist_add(aliases, node);
    strlist_add(aliases, found.node_count ? found.nodes->host : node);
    strlist_add(aliases, address);
    interfaces_resolve_within(address, LOOKUP_SECONDS, NULL, aliases);
    records_clear(&found);
}

struct call {
    const char *node;
    struct net_address address;
    double due;
    bool is_here, connected, answered;
};

static bool address_call(struct call *call, const struct node_record *node)
{
    struct strlist addresses = {0};
    interfaces_resolve_within(node->address, LOOKUP_SECONDS, NULL, &addresses);
    bool known = addresses.count && net_parse(addresses.items[0], node->port, &call->address);
    if (known) {
        char source[NET_TEXT_SIZE];
        net_source_address(addresses.items[0], source);
        call->node = node->name;
        call->is_here = net_is_loopback(source) || strcmp(source, addresses.items[0]) == 0;
    }
    strlist_clear(&addresses);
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

struct roll nodes_call(const struct strlist *nodes, double seconds)
{
    struct roll roll = {0};
    if (nodes->count == 0)
        return roll;
    char *list = hostlist_compress(nodes);
    struct records found = controller_ask(CONTROLLER_SECONDS, "nodes", list, NULL);
    struct call *calls = must_calloc(found.node_count, sizeof(*calls));
    size_t count = 0;
    double deadline = clock_awake() + ALL_LOOKUPS_SECONDS;
    for (size_t i = 0; i < found.node_count && clock_awake() < deadline; i++)
        count += address_call(&calls[count], &found.nodes[i]);

    struct rlimit limit; /* srun passes its own on to the tasks */
    getrlimit(RLIMIT_NOFILE, &limit);
    process_raise_open_files();
    call_all(calls, count, seconds);
    setrlimit(RLIMIT_NOFILE, &limit);

    for (size_t i = 0; i < count; i++) {
        if (!calls[i].answered && !child_pending_signal())
            strlist_add(calls[i].connected ? &roll.mute : &roll.dead, calls[i].node);
        roll.witnesses += calls[i].answered && !calls[i].is_here;
    }
    free(calls);
    records_clear(&found);
    free(list);
    return roll;
}

void roll_clear(struct roll *roll)
{
    strlist_clear(&roll->dead);
    strlist_clear(&roll->mute);
}
