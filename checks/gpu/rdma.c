/* rdma.c - decide which RDMA ports deserve a word. */
#include "checks/gpu/rdma.h"
#include "common/base/text.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_PORTS_NAMED = 12 };

/* A port that is up, and tells its rate. */
struct rated_port {
    const struct rdma_port *port;
    const struct rdma_node *node;
};

size_t rdma_count(const struct rdma_node *node, enum port_state state)
{
    size_t count = 0;
    for (size_t i = 0; i < node->count; i++)
        count += node->ports[i].state == state;
    return count;
}

static void report_down(const struct rdma_node *node, struct troubles *out)
{
    struct text names = {0};
    size_t down = 0;
    for (size_t i = 0; i < node->count; i++)
        if (node->ports[i].state != PORT_UP && down++ < MOST_PORTS_NAMED)
            text_printf(&names, "%s%s", names.data ? ", " : "", node->ports[i].name);
    troubles_add(out, FINDING_RDMA_DOWN, node->slot, "%zu of %zu RDMA ports are down: %s", down,
                 node->count, names.data);
    free(names.data);
}

/* Ports are counted, not matched by name, since nodes need not be cabled on the same ones. */
static void judge_states(const struct rdma_node *nodes, size_t count, struct troubles *out)
{
    size_t most_up = 0, spares = 0; /* of the best node */
    for (const struct rdma_node *node = nodes; node < nodes + count; node++) {
        size_t up = rdma_count(node, PORT_UP);
        if (up > most_up || (up == most_up && node->count - up < spares)) {
            most_up = up;
            spares = node->count - up;
        }
    }
    for (const struct rdma_node *node = nodes; node < nodes + count; node++) {
        size_t up = rdma_count(node, PORT_UP);
        bool cabled_in_vain = up == 0 && rdma_count(node, PORT_INACTIVE) > 0;
        if (cabled_in_vain || (up < most_up && node->count - up > spares))
            report_down(node, out);
    }
}

static int by_place(const struct rdma_port *a, const struct rdma_port *b)
{
    int order = strcmp(a->name, b->name);
    return order ? order : strcmp(a->model, b->model);
}

static int by_place_and_falling_rate(const void *left, const void *right)
{
    const struct rated_port *a = left, *b = right;
    int order = by_place(a->port, b->port);
    return order ? order : (a->port->gbps < b->port->gbps) - (a->port->gbps > b->port->gbps);
}

static bool is_rated(const struct rdma_port *port)
{
    return port->state == PORT_UP && port->gbps > 0;
}

/* The highest rate that most of the node's ports of that model reach. */
static int usual_rate_within(const struct rdma_node *node, const char *model)
{
    int usual = 0;
    for (size_t i = 0; i < node->count; i++) {
        size_t alike = 0, as_fast = 0;
        for (const struct rdma_port *port = node->ports; port < node->ports + node->count; port++) {
            bool like = is_rated(port) && strcmp(port->model, model) == 0;
            alike += like;
            as_fast += like && port->gbps >= node->ports[i].gbps;
        }
        if (2 * as_fast > alike && node->ports[i].gbps > usual)
            usual = node->ports[i].gbps;
    }
    return usual;
}

/* `group` is one port of several nodes, fastest first. The measure is what half of them reach. */
static void judge_group(const struct rated_port *group, size_t count, struct troubles *out)
{
    int usual = count > 1 ? group[(count - 1) / 2].port->gbps
                          : usual_rate_within(group->node, group->port->model);
    for (size_t i = 0; i < count; i++)
        if (group[i].port->gbps < usual)
            troubles_add(out, FINDING_RDMA_SLOW, group[i].node->slot,
                         "RDMA port %s runs at %d Gb/s, but at %d Gb/s %s", group[i].port->name,
                         group[i].port->gbps, usual,
                         count > 1 ? "on other nodes" : "on adapters of its model");
}

static void judge_rates(const struct rdma_node *nodes, size_t count, struct troubles *out)
{
    struct rated_port *ports = NULL;
    size_t total = 0;
    for (const struct rdma_node *node = nodes; node < nodes + count; node++) {
        for (size_t i = 0; i < node->count; i++) {
            if (!is_rated(&node->ports[i]))
                continue;
            ports = must_grow(ports, total, sizeof(*ports));
            ports[total++] = (struct rated_port){&node->ports[i], node};
        }
    }
    if (ports)
        qsort(ports, total, sizeof(*ports), by_place_and_falling_rate);
    for (size_t first = 0, end = 0; first < total; first = end) {
        while (end < total && by_place(ports[first].port, ports[end].port) == 0)
            end++;
        judge_group(&ports[first], end - first, out);
    }
    free(ports);
}

void rdma_judge(const struct rdma_node *nodes, size_t count, struct troubles *out)
{
    judge_states(nodes, count, out);
    judge_rates(nodes, count, out);
}
