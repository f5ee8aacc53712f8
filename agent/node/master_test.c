/* master_test.c - try, from this node, the ways in which the program might reach rank 0. */
#include "agent/node/master_test.h"
#include "common/base/clock.h"
#include "common/net/interfaces.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* For what has a fallback: a name, or a second address. */
#define OPTIONAL_SECONDS 2

/* One question, for a worker. It holds copies, since the worker may outlive the order. */
struct attempt {
    const struct task *task;
    char host[NI_MAXHOST], master[NET_TEXT_SIZE];
    int port;
    struct strlist masters; /* all of rank 0's addresses */
    bool (*judge)(const struct attempt *attempt, const char *address);
    bool works;
    int error;
};

static bool is_own(const char *address)
{
    struct interfaces own = interfaces_read("");
    bool found = strlist_has(&own.addresses, address);
    interfaces_clear(&own);
    return found || net_is_loopback(address);
}

static bool shares_masters_host(const struct attempt *attempt)
{
    return attempt->task->request.layout.rank == 0 || is_own(attempt->master);
}

static bool leads_to_master(const struct attempt *attempt, const char *address)
{
    if (strcmp(address, attempt->master) == 0)
        return true;
    if (shares_masters_host(attempt))
        return is_own(address);
    /* A container bridge has the same address on every node. */
    return strlist_has(&attempt->masters, address) && !is_own(address) &&
           net_reach(address, attempt->port, OPTIONAL_SECONDS / 2.0) == 0;
}

/* gloo listens on whatever the node's own name resolves to. */
static bool suits_gloo(const struct attempt *attempt, const char *address)
{
    bool on_every_node = !shares_masters_host(attempt) && strlist_has(&attempt->masters, address);
    return is_own(address) && !net_is_loopback(address) && !on_every_node;
}

static void make_attempt(void *data)
{
    struct attempt *attempt = data;
    struct strlist found = {0};
    if (attempt->judge) {
        interfaces_resolve(attempt->host, &found);
        attempt->works = attempt->judge(attempt, found.count ? found.items[0] : "");
    } else {
        attempt->error = net_reach(attempt->master, attempt->port, attempt->task->timeouts.link);
    }
    strlist_clear(&found);
    strlist_clear(&attempt->masters);
}

/* Judges the first address of `host`; NULL if that is "". Without a judge, connects to rank 0. */
static struct worker *start(const struct task *task, const struct master_order *order,
                            bool (*judge)(const struct attempt *, const char *), const char *host)
{
    if (judge && !*host)
        return NULL;
    struct attempt attempt = {.task = task, .port = order->port, .judge = judge};
    snprintf(attempt.host, sizeof(attempt.host), "%s", host);
    snprintf(attempt.master, sizeof(attempt.master), "%s", order->address);
    strlist_add_all(&attempt.masters, &order->addresses);
    return worker_start(make_attempt, &attempt, sizeof(attempt));
}

/* What was not asked is no obstacle. */
static bool works(struct worker *worker, const struct event_loop *loop, double deadline)
{
    struct attempt attempt = {.works = !worker};
    if (worker)
        worker_await(worker, deadline - clock_awake(), loop, &attempt);
    return attempt.works;
}

struct master_answer master_test(const struct task *task, const struct master_order *order,
                                 const struct event_loop *loop, struct own_route *route)
{
    double soon = clock_awake() + OPTIONAL_SECONDS;
    char *name = interfaces_host_name();
    struct worker *connection = start(task, order, NULL, "");
    struct worker *gloo =
        start(task, order, suits_gloo, task->request.layout.node_count > 1 ? name : "");
    struct worker *nccl = start(task, order, leads_to_master, order->nccl_address);
    struct worker *own_name = start(task, order, leads_to_master, order->own_name);
    struct worker *users_name = start(task, order, leads_to_master, order->users_name);
    free(name);

    struct attempt connected = {.error = ETIMEDOUT};
    worker_await(connection, task->timeouts.link + 1, loop, &connected);
    struct master_answer answer = {.error = connected.error};
    answer.own_name_works = works(own_name, loop, soon) && *order->own_name;
    answer.users_name_works = works(users_name, loop, soon);
    answer.nccl_works = works(nccl, loop, soon);
    route->gloo_needs_it = !works(gloo, loop, soon);

    struct interfaces own = interfaces_read("");
    net_source_address(order->address, answer.address);
    snprintf(route->interface, sizeof(route->interface), "%s",
             interfaces_name_of(&own, answer.address));
    interfaces_clear(&own);
    return answer;
}
