/* test_hostnet_relay.c - a TCP relay on loopback that harms what travels towards one node. */
#include "common/base/alloc.h"
#include "common/net/net.h"
#include "tests/unit/test_hostnet_relay.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum { POLL_MS = 20 };

struct relay {
    int listener;
    struct net_address target;
    pthread_t thread;
    atomic_bool stopping;
    atomic_int harm, connections;
    atomic_size_t offset;
};

struct connection {
    struct relay *relay;
    int fds[2]; /* to the client and to the node */
    enum harm harm;
    size_t offset, inward;
};

int listen_on_loopback(const char *address, int *port)
{
    struct net_address bound;
    net_parse(address, 0, &bound);
    int fd = net_listen_at(&bound);
    if (fd < 0 || getsockname(fd, &bound.any, &bound.length) < 0)
        return -1;
    *port = ntohs(bound.any.sa_family == AF_INET ? bound.v4.sin_port : bound.v6.sin6_port);
    return fd;
}

static bool send_all(struct relay *relay, int fd, const unsigned char *bytes, size_t length)
{
    while (length > 0 && !relay->stopping) {
        poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, POLL_MS);
        ssize_t sent = send(fd, bytes, length, MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            return false;
        bytes += sent > 0 ? sent : 0;
        length -= sent > 0 ? (size_t)sent : 0;
    }
    return true;
}

static bool pass_on(struct connection *connection, int side)
{
    unsigned char bytes[65536];
    ssize_t got = recv(connection->fds[side], bytes, sizeof(bytes), 0);
    if (got <= 0)
        return got < 0 && errno == EAGAIN;

    size_t length = (size_t)got, before = connection->inward;
    if (side == 0) {
        connection->inward += length;
        bool reached = connection->inward > connection->offset;
        size_t ahead = connection->offset > before ? connection->offset - before : 0;
        if (connection->harm == HARM_FLIP && reached && before <= connection->offset)
            bytes[ahead] ^= 0x04;
        if (connection->harm == HARM_SWALLOW && reached)
            length = ahead;
    }
    return send_all(connection->relay, connection->fds[1 - side], bytes, length);
}

static void *carry(void *argument)
{
    struct connection *connection = argument;
    struct relay *relay = connection->relay;
    for (bool open = true; open && !relay->stopping;) {
        struct pollfd ready[] = {{connection->fds[0], POLLIN, 0}, {connection->fds[1], POLLIN, 0}};
        poll(ready, COUNT_OF(ready), POLL_MS);
        for (int side = 0; side < 2; side++)
            open = open && (!ready[side].revents || pass_on(connection, side));
    }
    net_reset(connection->fds[0]);
    net_reset(connection->fds[1]);
    free(connection);
    relay->connections--;
    return NULL;
}

static void *serve(void *argument)
{
    struct relay *relay = argument;
    while (!relay->stopping || relay->connections > 0) {
        poll(&(struct pollfd){.fd = relay->listener, .events = POLLIN}, 1, POLL_MS);
        int client = net_accept(relay->listener);
        if (client < 0)
            continue;
        struct connection *connection = must_calloc(1, sizeof(*connection));
        *connection = (struct connection){.relay = relay,
                                          .fds = {client, net_connect(&relay->target)},
                                          .harm = (enum harm)relay->harm,
                                          .offset = relay->offset};
        relay->connections++;
        pthread_t thread;
        if (pthread_create(&thread, NULL, carry, connection) != 0)
            abort();
        pthread_detach(thread);
    }
    return NULL;
}

struct relay *relay_create(int target_port, int *port)
{
    struct relay *relay = must_calloc(1, sizeof(*relay));
    net_parse("127.0.0.1", target_port, &relay->target);
    relay->listener = listen_on_loopback("127.0.0.1", port);
    if (relay->listener < 0 || pthread_create(&relay->thread, NULL, serve, relay) != 0)
        abort();
    return relay;
}

void relay_set_harm(struct relay *relay, enum harm harm, size_t offset)
{
    relay->harm = (int)harm;
    relay->offset = offset;
}

void relay_destroy(struct relay *relay)
{
    if (!relay)
        return;
    relay->stopping = true;
    pthread_join(relay->thread, NULL);
    close(relay->listener);
    free(relay);
}
