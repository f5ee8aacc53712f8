/* reachability.c - tell a node that is late from one that is cut off, by connecting to it.
 *
 * A node whose tasks have not started still refuses a connection at once. Silence counts only if a
 * node that has come answers the same test, under its Slurm name and at the address it came from.
 */
#include "agent/coordinator/reachability.h"
#include "common/base/hostlist.h"
#include "common/net/interfaces.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

struct attempt {
    char name[HOSTLIST_MAX_NAME + 1], expected[NET_TEXT_SIZE];
    int port, error;
    double seconds;
};

static void connect_by_name(void *data)
{
    struct attempt *attempt = data;
    struct strlist addresses = {0};
    interfaces_resolve(attempt->name, &addresses);
    int error = ENOENT;
    if (addresses.count &&
        (!*attempt->expected || strcmp(attempt->expected, addresses.items[0]) == 0))
        error = net_reach(addresses.items[0], attempt->port, attempt->seconds);
    strlist_clear(&addresses);
    attempt->error = error == ECONNREFUSED ? 0 : error;
}

static struct reach_test start(const struct node_table *node_table, size_t n, int port)
{
    struct attempt attempt = {.port = port, .seconds = node_table->task->timeouts.link};
    snprintf(attempt.name, sizeof(attempt.name), "%s", node_table->nodes[n].name);
    memcpy(attempt.expected, node_table->nodes[n].address, NET_TEXT_SIZE);
    return (struct reach_test){n, worker_start(connect_by_name, &attempt, sizeof(attempt)),
                               EINPROGRESS};
}

void reach_tests_start(struct reach_tests *tests, const struct node_table *node_table, int port)
{
    tests->control.error = ENOENT;
    for (size_t n = 0; n < node_table->count; n++) {
        if (n == (size_t)node_table->task->request.layout.node)
            continue;
        if (!node_table->nodes[n].joined && tests->count < REACH_MAX_NODES)
            tests->missing[tests->count++] = start(node_table, n, port);
        else if (node_table->nodes[n].joined && !tests->control.worker)
            tests->control = start(node_table, n, port);
    }
}

static int outcome(struct reach_test *test)
{
    struct attempt attempt;
    if (test->worker && worker_done(test->worker) && worker_finish(test->worker, &attempt)) {
        test->worker = NULL;
        test->error = attempt.error;
    }
    return test->error;
}

bool reach_tests_are_valid(struct reach_tests *tests)
{
    return tests->count > 0 && outcome(&tests->control) == 0;
}

int reach_test_result(struct reach_test *test)
{
    int error = outcome(test);
    return error == EINPROGRESS || error == ETIMEDOUT || error == EHOSTUNREACH ? error : 0;
}

void reach_tests_clear(struct reach_tests *tests)
{
    for (size_t i = 0; i < tests->count; i++)
        if (tests->missing[i].worker)
            worker_finish(tests->missing[i].worker, NULL);
    if (tests->control.worker)
        worker_finish(tests->control.worker, NULL);
}
