/* test_hostnet_relay.h - a TCP relay on loopback that harms what travels towards one node. */
#pragma once

#include <stddef.h>

enum harm {
    HARM_NONE,
    HARM_FLIP,    /* one bit of each connection, at `offset` */
    HARM_SWALLOW, /* everything from `offset` on */
};

struct relay;

/* Listens on a free port of a loopback address, and stores the port. */
int listen_on_loopback(const char *address, int *port);

/* Passes connections on to `target_port` of 127.0.0.1, and stores its own port. */
struct relay *relay_create(int target_port, int *port);

/* Applies to the connections that are made from now on. */
void relay_set_harm(struct relay *relay, enum harm harm, size_t offset);

void relay_destroy(struct relay *relay);
