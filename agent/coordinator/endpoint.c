/* endpoint.c - see what is at the place where the user tells the program to meet. */
#include "agent/coordinator/endpoint.h"
#include "common/base/clock.h"
#include "common/net/interfaces.h"
#include "common/net/net.h"

#include <math.h>
#include <netdb.h>
#include <stdio.h>

#define MOST_SECONDS 2

struct lookup {
    char host[NI_MAXHOST];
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
static bool is_of_step(const struct node_table *node_table, const char *address)
{
    for (size_t n = 0; n < node_table->count; n++) {
        const struct strlist *own = &node_table->nodes[n].inventory.setup.addresses;
        if (own->count == 0 || strlist_has(own, address))
            return true;
    }
    return net_is_loopback(address);
}

static enum endpoint_state try_addresses(const struct node_table *node_table,
                                         const struct strlist *addresses, long port,
                                         double deadline)
{
    const struct node_table_node *own = &node_table->nodes[node_table->task->request.layout.node];
    for (size_t i = 0; i < addresses->count; i++) {
        const char *address = addresses->items[i];
        if (strlist_has(&own->inventory.setup.addresses, address) || net_is_loopback(address))
            return ENDPOINT_HERE;
        if (is_of_step(node_table, address))
            return ENDPOINT_POSSIBLE;
    }
    return addresses->count ? endpoint_try_outside(addresses, port, deadline) : ENDPOINT_POSSIBLE;
}

enum endpoint_state endpoint_try(const struct node_table *node_table, const char *host, long port)
{
    double seconds = fmin(node_table->task->timeouts.link, MOST_SECONDS);
    double deadline = clock_awake() + seconds;
    struct lookup lookup = {0};
    snprintf(lookup.host, sizeof(lookup.host), "%s", host);
    worker_await(worker_start(look_up, &lookup, sizeof(lookup)), seconds, NULL, &lookup);
    enum endpoint_state state = try_addresses(node_table, &lookup.addresses, port, deadline);
    strlist_clear(&lookup.addresses);
    return lookup.unnamed ? ENDPOINT_UNNAMED : state;
}
