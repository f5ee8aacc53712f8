/* contact.c - try, from this node, the ways in which the program might reach rank 0. */
#include "preflight/leader/contact.h"
#include "common/clock.h"
#include "net/interfaces.h"
#include "wire/json.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* For what has a fallback: a name, or a second address. */
#define OPTIONAL_SECONDS 2
#define MAX_NAMES 2

static bool is_own(const char *address)
{
    struct interfaces own = interfaces_read("");
    bool found = strlist_has(&own.addresses, address);
    interfaces_clear(&own);
    return found || net_is_loopback(address);
}

/* The jobs below get the order, with the "host" to try. */

static json_t *connect_to_master(void *context, const json_t *input)
{
    const struct task *task = context;
    return json_integer(
        net_reach(json_text(input, "address"), json_int(input, "port", 0), task->timeouts.link));
}

static json_t *leads_to_master(void *context, const json_t *input)
{
    const struct task *task = context;
    struct strlist found = {0}, masters = {0};
    interfaces_resolve(json_text(input, "host"), &found);
    json_to_strlist(json_object_get(input, "addresses"), &masters);
    const char *first = found.count ? found.items[0] : "", *proven = json_text(input, "address");
    bool leads;
    if (strcmp(first, proven) == 0)
        leads = true;
    else if (task->request.rank == 0 || is_own(proven))
        leads = is_own(first);
    else /* a container bridge has the same address on every node */
        leads = strlist_has(&masters, first) && !is_own(first) &&
                net_reach(first, json_int(input, "port", 0), OPTIONAL_SECONDS / 2.0) == 0;
    strlist_clear(&found);
    strlist_clear(&masters);
    return json_boolean(leads);
}

/* gloo listens on whatever the node's own name resolves to. */
static json_t *name_suits_gloo(void *context, const json_t *input)
{
    struct strlist found = {0}, masters = {0};
    const struct task *task = context;
    interfaces_resolve(json_text(input, "host"), &found);
    json_to_strlist(json_object_get(input, "addresses"), &masters);
    const char *first = found.count ? found.items[0] : "";
    bool on_every_node = task->request.rank != 0 && !is_own(json_text(input, "address")) &&
                         strlist_has(&masters, first);
    bool suits = is_own(first) && !net_is_loopback(first) && !on_every_node;
    strlist_clear(&found);
    strlist_clear(&masters);
    return json_boolean(suits);
}

static struct job *start(struct leader *leader, job_fn *work, const json_t *order, const char *host)
{
    json_t *input = json_deep_copy(order);
    json_object_set_new(input, "host", json_of_text(host ? host : ""));
    return job_start(work, (void *)leader->task, input);
}

static bool came_true(struct leader *leader, struct job *job, double deadline)
{
    json_t *result = leader_await(leader, job, deadline);
    return json_is_true(result);
}

json_t *contact_try(struct leader *leader, const json_t *order)
{
    const struct task *task = leader->task;
    const json_t *names = json_object_get(order, "names");
    const char *nccl_address = json_text(order, "nccl_address");
    bool alone = task->request.node_count == 1;
    double now = clock_awake(), soon = now + OPTIONAL_SECONDS;

    char *own_name = interfaces_host_name();
    struct job *connection = start(leader, connect_to_master, order, NULL), *lookups[MAX_NAMES];
    struct job *gloo = alone ? NULL : start(leader, name_suits_gloo, order, own_name);
    struct job *nccl = *nccl_address ? start(leader, leads_to_master, order, nccl_address) : NULL;
    size_t count = json_array_size(names) < MAX_NAMES ? json_array_size(names) : MAX_NAMES;
    for (size_t i = 0; i < count; i++)
        lookups[i] =
            start(leader, leads_to_master, order, json_string_value(json_array_get(names, i)));
    free(own_name);

    json_t *error = leader_await(leader, connection, now + task->timeouts.link + 1);
    json_t *leads = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(leads, json_boolean(came_true(leader, lookups[i], soon)));
    bool nccl_works = !nccl || came_true(leader, nccl, soon);
    bool gloo_works = !gloo || came_true(leader, gloo, soon);

    struct interfaces own = interfaces_read("");
    char address[NET_TEXT_SIZE];
    net_source_address(json_text(order, "address"), address);
    json_t *result =
        json_pack("{so so sb ss so sb}", "error", error ? error : json_integer(ETIMEDOUT), "names",
                  leads, "nccl", nccl_works, "address", address, "interface",
                  json_of_text(interfaces_name_of(&own, address)), "gloo", !gloo_works);
    interfaces_clear(&own);
    return result;
}
