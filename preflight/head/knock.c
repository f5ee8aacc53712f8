/* knock.c - tell a node that is late from one that is cut off, by connecting to it.
 *
 * A node whose tasks have not started still refuses a connection at once. Silence counts only if a
 * node that has come answers the same knock, under its Slurm name and at the address it came from.
 */
#include "preflight/head/knock.h"
#include "net/interfaces.h"
#include "wire/json.h"

#include <errno.h>
#include <string.h>

static json_t *connect_by_name(void *context, const json_t *input)
{
    const struct task *task = context;
    const char *expected = json_text(input, "address");
    struct strlist addresses = {0};
    interfaces_resolve(json_text(input, "name"), &addresses);
    int error = ENOENT;
    if (addresses.count && (!*expected || strcmp(expected, addresses.items[0]) == 0))
        error = net_reach(addresses.items[0], json_int(input, "port", 0), task->timeouts.link);
    strlist_clear(&addresses);
    return json_integer(error == ECONNREFUSED ? 0 : error);
}

static struct knock knock_at(const struct fleet *fleet, size_t n, int port)
{
    const struct fleet_node *node = &fleet->nodes[n];
    json_t *input = json_pack("{so ss si}", "name", json_of_text(node->name), "address",
                              node->address, "port", port);
    return (struct knock){n, job_start(connect_by_name, (void *)fleet->task, input), EINPROGRESS};
}

void knocks_start(struct knocks *knocks, const struct fleet *fleet, int port)
{
    knocks->witness.error = ENOENT;
    for (size_t n = 0; n < fleet->count; n++) {
        if (n == (size_t)fleet->task->request.node)
            continue;
        if (!fleet->nodes[n].hello && knocks->count < KNOCK_MAX_NODES)
            knocks->missing[knocks->count++] = knock_at(fleet, n, port);
        else if (fleet->nodes[n].hello && !knocks->witness.job)
            knocks->witness = knock_at(fleet, n, port);
    }
}

static int outcome(struct knock *knock)
{
    if (knock->job && job_done(knock->job)) {
        json_t *result = job_finish(knock->job);
        knock->job = NULL;
        knock->error = (int)json_integer_value(result);
        json_decref(result);
    }
    return knock->error;
}

bool knocks_are_telling(struct knocks *knocks)
{
    return knocks->count > 0 && outcome(&knocks->witness) == 0;
}

int knock_result(struct knock *knock)
{
    int error = outcome(knock);
    return error == EINPROGRESS || error == ETIMEDOUT || error == EHOSTUNREACH ? error : 0;
}

static void abandon(struct knock *knock)
{
    if (knock->job)
        json_decref(job_finish(knock->job));
    knock->job = NULL;
}

void knocks_clear(struct knocks *knocks)
{
    for (size_t i = 0; i < knocks->count; i++)
        abandon(&knocks->missing[i]);
    abandon(&knocks->witness);
}
