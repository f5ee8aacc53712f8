/* net.h - TCP for the NCCL stand-in. No call has a deadline, since NCCL's have none; each gives up
 * with ECANCELED once its `stop` descriptor (or -1) is readable. Failures set errno. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Small, so that the table of a test's ranks passes a link that only drops large packets. */
struct net_address {
    unsigned char ip[16];
    uint16_t port; /* in network order */
    uint16_t family;
};

enum { NET_TEXT_SIZE = 64 };

/* The interface that NCCL would choose, or NULL. The first call fixes it. */
const char *net_interface(void);

/* These return a socket, or -1. */
int net_listen(struct net_address *address);
int net_accept(int listener, int stop);
int net_connect(const struct net_address *address, int stop);

bool net_send(int fd, const void *bytes, size_t length, int stop);
bool net_receive(int fd, void *bytes, size_t length, int stop);

struct net_flow {
    int fd;
    bool sending;
    char *bytes;
    size_t left;
};

/* Moves all flows at once, those on one socket in their order. Returns one that failed, or NULL. */
struct net_flow *net_move(struct net_flow *flows, size_t count, int stop);

/* Writes "10.0.0.1<4000>" and returns `text`. */
const char *net_describe(const struct net_address *address, char text[NET_TEXT_SIZE]);
