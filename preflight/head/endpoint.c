/* endpoint.c - see what is at the place where a launcher is told to meet. */
#include "preflight/head/endpoint.h"
#include "common/clock.h"
#include "net/interfaces.h"
#include "net/net.h"
#include "preflight/task/answer.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#define MOST_SECONDS 2

struct lookup {
    char host[sizeof(((struct launcher *)0)->host)];
    struct strlist addresses;
    bool unnamed;
};

static void look_up(void *data)
{
    struct lookup *lookup = data;
    interfaces_resolve(lookup->host, &lookup->addresses);
    lookup->unnamed = lookup->addresses.count == 0;
}

/* A node whose addresses are not known may have any. */
static bool is_of_step(const struct advice_input *step, const char *address)
{
    for (size_t n = 0; n < step->node_count; n++) {
        const struct strlist *own = &step->nodes[n].setup.addresses;
        if (own->count == 0 || strlist_has(own, address))
            return true;
    }
    return net_is_loopback(address);
}

/* Silence may be a slow network, so only a clear refusal counts. */
static bool is_deaf(const char *address, int port, double deadline)
{
    int error = net_reach(address, port, fmax(deadline - clock_awake(), 0));
    return error == ECONNREFUSED || error == EHOSTUNREACH || error == ENETUNREACH;
}

enum endpoint_state endpoint_try(const struct launcher *launcher, const struct advice_input *step,
                                 double patience)
{
    double seconds = fmin(patience, MOST_SECONDS), deadline = clock_awake() + seconds;
    struct lookup lookup = {0};
    memcpy(lookup.host, launcher->host, sizeof(lookup.host));
    worker_await(worker_start(look_up, &lookup, sizeof(lookup)), seconds, &answer_loop, &lookup);
    const struct strlist *addresses = &lookup.addresses;
    bool deaf = addresses->count > 0 && launcher->endpoint.number > 0;
    for (size_t i = 0; i < addresses->count; i++)
        deaf &= !is_of_step(step, addresses->items[i]);
    for (size_t i = 0; deaf && i < addresses->count; i++)
        deaf = is_deaf(addresses->items[i], (int)launcher->endpoint.number, deadline);
    strlist_clear(&lookup.addresses);
    return lookup.unnamed ? ENDPOINT_UNNAMED : deaf ? ENDPOINT_DEAF : ENDPOINT_POSSIBLE;
}
