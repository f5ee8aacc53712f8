/* sockets.h - what /proc tells of the sockets of this host's processes. */
#pragma once

#include "common/base/strlist.h"
#include "common/net/net.h"

struct tcp_socket {
    char inode[24];
    char address[NET_TEXT_SIZE], peer[NET_TEXT_SIZE];
    int port;
    bool listens;
    long tries; /* how often it has sent again since the peer last answered */
};

struct tcp_sockets {
    struct tcp_socket *items; /* the caller frees them */
    size_t count;
};

/* Only those that listen, or that are trying again. */
struct tcp_sockets sockets_read_tcp(void);

/* Appends the inodes of the sockets that the process has open. */
void sockets_list(pid_t pid, struct strlist *inodes);

bool sockets_has_any(pid_t pid);
