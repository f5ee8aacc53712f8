/* hostnet.c - one node's part in the host network check: its server, and the orders it gets. */
#include "checks/host/allreduce.h"
#include "checks/host/dial.h"
#include "checks/host/hostnet.h"
#include "checks/host/timed.h"
#include "common/wire/json.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct hostnet *hostnet_create(const unsigned char key[HOSTNET_KEY_BYTES], int node, int listener)
{
    struct hostnet *net = must_calloc(1, sizeof(*net));
    memcpy(net->key, key, sizeof(net->key));
    net->node = node;
    if (sodium_init() < 0) {
        net->server_error = ENOSYS;
        close(listener);
        return net;
    }
    pattern_init(&net->pattern, key);
    net->server = server_create(net->key, &net->pattern, node, listener);
    net->server_error = net->server ? 0 : errno;
    return net;
}

static bool carry_out(struct execution *execution)
{
    execution->deadline = clock_awake() + execution->order.seconds;
    if (execution->order.task == TASK_ALLREDUCE)
        return allreduce_run(execution);
    if (execution->order.task == TASK_TIME)
        timed_run(execution);
    else
        dial_reach(execution);
    return true;
}

json_t *hostnet_execute(struct hostnet *net, const json_t *order)
{
    if (!net->server)
        return json_pack("{so}", "error", json_of_text(strerror(net->server_error)));

    struct execution execution = {.net = net};
    bool understood = order_from_json(order, &execution.order) && carry_out(&execution);
    json_t *answer = understood ? answer_to_json(&execution.answer)
                                : json_pack("{ss}", "error", "the order is malformed");
    free(execution.order.peers);
    free(execution.answer.troubles.items);
    return answer;
}

void hostnet_destroy(struct hostnet *net)
{
    if (!net)
        return;
    server_destroy(net->server);
    sodium_memzero(net->key, sizeof(net->key));
    free(net);
}
