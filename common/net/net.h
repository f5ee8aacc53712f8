/* net.h - numeric addresses and non-blocking stream sockets. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { NET_TEXT_SIZE = INET6_ADDRSTRLEN };

struct net_address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
    };
    socklen_t length;
};

/* An IPv4 or IPv6 address in numbers; no name is looked up. */
bool net_parse(const char *numeric, int port, struct net_address *out);

/* A name in the abstract namespace of Unix sockets: no file, and gone with its socket. */
struct net_address net_abstract(const char *name);

/* IPv4 addresses come out as such, also from an IPv6 socket. "" for any other family. */
void net_format(const struct sockaddr *address, char text[NET_TEXT_SIZE]);
void net_own_address(int fd, char text[NET_TEXT_SIZE]);
void net_peer_address(int fd, char text[NET_TEXT_SIZE]);

bool net_is_loopback(const char *numeric);

/* The address from which this host would send to `numeric`, or "". Nothing is sent. */
void net_source_address(const char *numeric, char text[NET_TEXT_SIZE]);

/* These return a non-blocking, close-on-exec socket, or -1 with errno set. */
int net_connect(const struct net_address *address); /* writable once it has an outcome */
int net_accept(int listener);
int net_listen_at(const struct net_address *address);

/* On every address, IPv4 and IPv6. Without `reuse` it fails wherever a plain bind() would. */
int net_listen(int port, bool reuse);

/* The outcome of net_connect(): 0 or an errno value. */
int net_connect_error(int fd);

/* Whether the peer's kernel has acknowledged something in that time; true if that is unknown. */
bool net_acknowledged_within(int fd, double seconds);

/* Whether the connection stands, and the peer's kernel has acknowledged all that was sent. */
bool net_is_acknowledged(int fd);

/* Connects and closes again. Returns 0 or an errno value. */
int net_reach(const char *numeric, int port, double seconds);

/* Closes with a reset, which leaves no TIME_WAIT on this end's port. */
void net_reset(int fd);
