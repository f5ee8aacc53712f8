/* ports.c - choose TCP ports from the site's range. */
#include "common/base/text.h"
#include "common/net/net.h"
#include "common/net/ports.h"
#include "common/net/ras_port.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int programs_ras_port = RAS_USUAL_PORT;

void ports_avoid_ras(char *const *env)
{
    programs_ras_port = ras_port(env);
}

static int size_of(struct port_range range)
{
    return range.last - range.first + 1;
}

static struct port_range helpers_part(struct port_range range)
{
    return (struct port_range){range.last - size_of(range) / 4 + 1, range.last};
}

static struct port_range programs_part(struct port_range range)
{
    return (struct port_range){range.first, helpers_part(range).first - 1};
}

/* The part's ports in a circle, from a start that depends on the key. NCCL takes its RAS port
 * only once the program runs, so that one looks free; the next stands in for it. */
static int nth_port(struct port_range part, const struct key *key, const char *purpose, int n)
{
    uint64_t size = (uint64_t)size_of(part);
    int port = part.first + (int)((key_number(key, purpose) % size + (uint64_t)n) % size);
    while (port == RAS_USUAL_PORT || port == programs_ras_port)
        port = port == part.last ? part.first : port + 1;
    return port;
}

int ports_control(struct port_range range, const struct key *key, int choice)
{
    return nth_port(helpers_part(range), key, "control port", choice);
}

int ports_first_for_program(struct port_range range, const struct key *key)
{
    return nth_port(programs_part(range), key, "program port", 0);
}

static int listen_in(struct port_range part, const struct key *key, const char *purpose, int tries,
                     int *port)
{
    int fd = -1;
    for (int n = 0; n < tries && fd < 0; n++) {
        *port = nth_port(part, key, purpose, n);
        fd = net_listen(*port, true);
    }
    return fd;
}

int ports_listen_for_control(struct port_range range, const struct key *key, int *port)
{
    return listen_in(helpers_part(range), key, "control port", PORTS_CONTROL_CHOICES, port);
}

int ports_listen_for_data(struct port_range range, const struct key *key, int *port)
{
    struct port_range part = helpers_part(range);
    return listen_in(part, key, "data port", size_of(part), port);
}

/* A supervisor keeps its port while its step runs, so it leaves every other one to the checks. */
int ports_listen_for_supervisor(struct port_range range, const struct key *key, int *port)
{
    struct port_range part = helpers_part(range);
    int fd = -1;
    for (int n = 0; n < size_of(part) && fd < 0; n++)
        if ((*port = nth_port(part, key, "supervisor port", n)) % 2)
            fd = net_listen(*port, true);
    return fd;
}

int ports_listen_and_claim(int port, bool reuse, int claim)
{
    char name[32];
    snprintf(name, sizeof(name), "spank-ddp/port/%d", port);
    struct net_address address = net_abstract(name);

    /* Ask before binding the port, if only for an instant: its owner may be binding it now. */
    int trial = net_listen_at(&address);
    if (trial < 0)
        return -1;
    int fd = net_listen(port, reuse), error = errno;
    close(trial);
    if (fd >= 0 && bind(claim, &address.any, address.length) < 0 && errno == EADDRINUSE) {
        close(fd);
        return -1;
    }
    errno = error;
    return fd;
}

struct port_range ports_ephemeral(void)
{
    struct port_range range = {0};
    char *text = text_read_file("/proc/sys/net/ipv4/ip_local_port_range", 64), *rest;
    if (text) {
        range.first = (int)strtol(text, &rest, 10);
        range.last = (int)strtol(rest, NULL, 10);
    }
    free(text);
    return range;
}

int ports_listen_for_program(struct port_range range, const struct key *key, int claim, int *port)
{
    struct port_range part = programs_part(range), ephemeral = ports_ephemeral();
    bool avoidable = part.first < ephemeral.first || part.last > ephemeral.last;
    int fd = -1;
    for (int n = 0; n < size_of(part) && fd < 0; n++) {
        *port = nth_port(part, key, "program port", n);
        if (!avoidable || *port < ephemeral.first || *port > ephemeral.last)
            fd = ports_listen_and_claim(*port, false, claim);
    }
    return fd;
}
