/* net.c - numeric addresses and non-blocking stream sockets. */
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/net/net.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define BACKLOG 8192

bool net_parse(const char *numeric, int port, struct net_address *out)
{
    memset(out, 0, sizeof(*out));
    if (port < 0 || port > 65535)
        return false;
    if (inet_pton(AF_INET, numeric, &out->v4.sin_addr) == 1) {
        out->v4.sin_family = AF_INET;
        out->v4.sin_port = htons((uint16_t)port);
        out->length = sizeof(out->v4);
    } else if (inet_pton(AF_INET6, numeric, &out->v6.sin6_addr) == 1) {
        out->v6.sin6_family = AF_INET6;
        out->v6.sin6_port = htons((uint16_t)port);
        out->length = sizeof(out->v6);
    }
    return out->length > 0;
}

struct net_address net_abstract(const char *name)
{
    struct net_address address = {.local.sun_family = AF_UNIX};
    char *path = address.local.sun_path + 1;
    snprintf(path, sizeof(address.local.sun_path) - 1, "%s", name);
    address.length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(path));
    return address;
}

void net_format(const struct sockaddr *address, char text[NET_TEXT_SIZE])
{
    text[0] = '\0';
    if (address->sa_family == AF_INET) {
        inet_ntop(AF_INET, &((const struct sockaddr_in *)address)->sin_addr, text, NET_TEXT_SIZE);
    } else if (address->sa_family == AF_INET6) {
        const struct in6_addr *v6 = &((const struct sockaddr_in6 *)address)->sin6_addr;
        if (IN6_IS_ADDR_V4MAPPED(v6))
            inet_ntop(AF_INET, &v6->s6_addr[12], text, NET_TEXT_SIZE);
        else
            inet_ntop(AF_INET6, v6, text, NET_TEXT_SIZE);
    }
}

void net_own_address(int fd, char text[NET_TEXT_SIZE])
{
    struct net_address address = {.length = sizeof(address.local)};
    if (getsockname(fd, &address.any, &address.length) < 0)
        address.any.sa_family = AF_UNSPEC;
    net_format(&address.any, text);
}

void net_peer_address(int fd, char text[NET_TEXT_SIZE])
{
    struct net_address address = {.length = sizeof(address.local)};
    if (getpeername(fd, &address.any, &address.length) < 0)
        address.any.sa_family = AF_UNSPEC;
    net_format(&address.any, text);
}

void net_source_address(const char *numeric, char text[NET_TEXT_SIZE])
{
    struct net_address address;
    text[0] = '\0';
    int fd = net_parse(numeric, 1, &address)
                 ? socket(address.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0)
                 : -1;
    if (fd < 0)
        return;
    if (connect(fd, &address.any, address.length) == 0)
        net_own_address(fd, text);
    close(fd);
}

bool net_is_loopback(const char *numeric)
{
    return text_after(numeric, "127.") || strcmp(numeric, "::1") == 0;
}

static int set_flag(int fd, int level, int option, int value)
{
    return setsockopt(fd, level, option, &value, sizeof(value));
}

static int new_socket(int family)
{
    return socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static int fail_and_close(int fd)
{
    int error = errno;
    close(fd);
    errno = error;
    return -1;
}

int net_connect(const struct net_address *address)
{
    int fd = new_socket(address->any.sa_family);
    if (fd < 0)
        return -1;
    set_flag(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    if (connect(fd, &address->any, address->length) < 0 && errno != EINPROGRESS)
        return fail_and_close(fd);
    return fd;
}

int net_accept(int listener)
{
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0)
        set_flag(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    return fd;
}

static int listen_with(const struct net_address *address, bool reuse)
{
    int fd = new_socket(address->any.sa_family);
    if (fd < 0)
        return -1;
    if (address->any.sa_family == AF_INET6)
        set_flag(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (reuse)
        set_flag(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (bind(fd, &address->any, address->length) < 0 || listen(fd, BACKLOG) < 0)
        return fail_and_close(fd);
    return fd;
}

int net_listen_at(const struct net_address *address)
{
    return listen_with(address, false);
}

int net_listen(int port, bool reuse)
{
    struct net_address address;
    net_parse("::", port, &address);
    int fd = listen_with(&address, reuse);
    if (fd >= 0 || errno == EADDRINUSE)
        return fd;
    net_parse("0.0.0.0", port, &address);
    return listen_with(&address, reuse);
}

int net_connect_error(int fd)
{
    int error = 0;
    socklen_t size = sizeof(error);
    return getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size) < 0 ? errno : error;
}

bool net_acknowledged_within(int fd, double seconds)
{
    struct tcp_info info = {0};
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)});
    return info.tcpi_last_ack_recv <= seconds * 1000;
}

bool net_is_acknowledged(int fd)
{
    struct tcp_info info = {0};
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)});
    /* A peer that is stopped has no room for more, and is then only probed. */
    return info.tcpi_state == TCP_ESTABLISHED && info.tcpi_unacked == 0 && info.tcpi_probes < 2;
}

int net_reach(const char *numeric, int port, double seconds)
{
    struct net_address address;
    if (!net_parse(numeric, port, &address))
        return EINVAL;
    struct pollfd outcome = {.fd = net_connect(&address), .events = POLLOUT};
    int error = outcome.fd < 0 ? errno : ETIMEDOUT;
    if (outcome.fd >= 0) {
        double deadline = clock_awake() + seconds;
        for (int ms; !outcome.revents && (ms = clock_poll_ms(deadline)) > 0;)
            poll(&outcome, 1, ms);
        if (outcome.revents)
            error = net_connect_error(outcome.fd);
        close(outcome.fd);
    }
    /* Only a connection that was made can be reset; a closed port is "refused". */
    return error == ECONNRESET ? 0 : error;
}

void net_reset(int fd)
{
    struct linger at_once = {.l_onoff = 1};
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
    close(fd);
}
