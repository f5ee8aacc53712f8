/* server.h - the thread behind a node's data port. */
#pragma once

#include "checks/host/pattern.h"

enum {
    SERVER_MAX_STRANGERS = 128, /* connections that have yet to prove the key */
    SERVER_MAX_GUESTS = 512,    /* all connections, those included */
};

struct server;

/* Takes over `listener`, and borrows `key` and `pattern`. NULL, with errno set, on failure. */
struct server *server_create(const unsigned char key[HOSTNET_KEY_BYTES],
                             const struct pattern *pattern, int node, int listener);

/* Hands over the stream that node `from` opened for the order with that tag, waiting for it until
 * `deadline` on clock_awake(). Returns -1 if none came. */
int server_take_stream(struct server *server, int from, int tag, double deadline);

void server_destroy(struct server *server);
