/* net.c - TCP for the NCCL stand-in, on the interface that NCCL would choose. */
#include "common/base/strlist.h"
#include "common/base/text.h"
#include "tests/sim/net.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static char interface[IF_NAMESIZE];
static struct net_address own_address;

static struct net_address pack(const struct sockaddr *any)
{
    struct net_address packed = {.family = any->sa_family};
    union socket_address address;

    memcpy(&address, any, packed.family == AF_INET ? sizeof(address.v4) : sizeof(address.v6));
    if (packed.family == AF_INET) {
        memcpy(packed.ip, &address.v4.sin_addr, sizeof(address.v4.sin_addr));
        packed.port = address.v4.sin_port;
    } else {
        memcpy(packed.ip, &address.v6.sin6_addr, sizeof(address.v6.sin6_addr));
        packed.port = address.v6.sin6_port;
    }
    return packed;
}

static union socket_address unpack(const struct net_address *packed)
{
    union socket_address address = {.v6 = {.sin6_family = packed->family}};

    if (packed->family == AF_INET) {
        memcpy(&address.v4.sin_addr, packed->ip, sizeof(address.v4.sin_addr));
        address.v4.sin_port = packed->port;
    } else {
        memcpy(&address.v6.sin6_addr, packed->ip, sizeof(address.v6.sin6_addr));
        address.v6.sin6_port = packed->port;
    }
    return address;
}

/* NCCL_SOCKET_IFNAME's syntax: a list of prefixes; "^" negates it, and "=" asks for whole names. */
static bool is_selected(const char *name, const char *filter)
{
    bool negated = *filter == '^';
    bool exact = filter[negated] == '=';
    struct strlist entries = {0};
    bool listed = false;

    strlist_split(&entries, filter + negated + exact, ",");
    for (size_t i = 0; i < entries.count; i++) {
        const char *rest = text_after(name, entries.items[i]);

        listed |= rest && (!exact || *rest == '\0');
    }
    strlist_clear(&entries);
    return listed != negated;
}

static bool is_usable(const struct ifaddrs *entry)
{
    const char *wanted = getenv("NCCL_SOCKET_FAMILY");
    int family = entry->ifa_addr ? entry->ifa_addr->sa_family : AF_UNSPEC;

    if ((family != AF_INET && family != AF_INET6) || !(entry->ifa_flags & IFF_RUNNING))
        return false;
    if (wanted && strcmp(wanted, family == AF_INET ? "AF_INET6" : "AF_INET") == 0)
        return false;
    struct net_address packed = pack(entry->ifa_addr);
    union socket_address address = unpack(&packed);

    return family == AF_INET || !(IN6_IS_ADDR_LOOPBACK(&address.v6.sin6_addr) ||
                                  IN6_IS_ADDR_LINKLOCAL(&address.v6.sin6_addr));
}

static bool choose_among(const struct ifaddrs *entries, const char *filter)
{
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
        if (is_usable(entry) && is_selected(entry->ifa_name, filter)) {
            snprintf(interface, sizeof(interface), "%s", entry->ifa_name);
            own_address = pack(entry->ifa_addr);
            return true;
        }
    return false;
}

static void choose_interface(void)
{
    static const char *const preferences[] = {"ib", "^docker,lo,virbr", "docker", "lo", "virbr"};
    const char *given = getenv("NCCL_SOCKET_IFNAME");
    struct ifaddrs *entries;

    if (getifaddrs(&entries) != 0)
        return;
    if (given && *given)
        choose_among(entries, given);
    else
        for (size_t i = 0; i < COUNT_OF(preferences); i++)
            if (choose_among(entries, preferences[i]))
                break;
    freeifaddrs(entries);
}

const char *net_interface(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, choose_interface);
    return *interface ? interface : NULL;
}

static int give_up(int fd)
{
    int error = errno;

    close(fd);
    errno = error;
    return -1;
}

static int new_socket(int family)
{
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd >= 0)
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return fd;
}

/* `polls` has room for one more than `count`. */
static bool wait_for_any(struct pollfd *polls, size_t count, int stop)
{
    polls[count] = (struct pollfd){stop, POLLIN, 0};
    while (poll(polls, count + 1, -1) < 0)
        if (errno != EINTR)
            return false;
    errno = ECANCELED;
    return polls[count].revents == 0;
}

static bool wait_for(int fd, short events, int stop)
{
    struct pollfd polls[2] = {{fd, events, 0}};

    return wait_for_any(polls, 1, stop);
}

int net_listen(struct net_address *packed)
{
    if (!net_interface()) {
        errno = ENODEV;
        return -1;
    }
    union socket_address address = unpack(&own_address);
    socklen_t size = sizeof(address);
    int fd = new_socket(own_address.family);

    if (fd < 0)
        return -1;
    if (bind(fd, &address.any, size) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, &address.any, &size) != 0)
        return give_up(fd);
    *packed = pack(&address.any);
    return fd;
}

int net_accept(int listener, int stop)
{
    while (wait_for(listener, POLLIN, stop)) {
        int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

        if (fd >= 0 || (errno != EAGAIN && errno != ECONNABORTED))
            return fd;
    }
    return -1;
}

int net_connect(const struct net_address *packed, int stop)
{
    union socket_address address = unpack(packed);
    int fd = new_socket(packed->family);
    int error = 0;

    if (fd < 0)
        return -1;
    if ((connect(fd, &address.any, sizeof(address)) != 0 && errno != EINPROGRESS) ||
        !wait_for(fd, POLLOUT, stop))
        return give_up(fd);
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof(error)});
    errno = error;
    return error ? give_up(fd) : fd;
}

static bool advance(struct net_flow *flow)
{
    ssize_t moved = flow->sending ? send(flow->fd, flow->bytes, flow->left, MSG_NOSIGNAL)
                                  : recv(flow->fd, flow->bytes, flow->left, 0);

    if (moved == 0)
        errno = ECONNRESET;
    if (moved <= 0)
        return errno == EAGAIN || errno == EINTR;
    flow->bytes += moved;
    flow->left -= moved;
    return true;
}

static bool has_turn(const struct net_flow *flows, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (flows[i].left > 0 && flows[i].fd == flows[index].fd)
            return false;
    return flows[index].left > 0;
}

struct net_flow *net_move(struct net_flow *flows, size_t count, int stop)
{
    struct pollfd *polls = must_calloc(count + 1, sizeof(*polls));
    struct net_flow *failed = NULL;

    for (size_t waiting = 1; waiting > 0 && !failed;) {
        waiting = 0;
        for (size_t i = 0; i < count && !failed; i++) {
            if (has_turn(flows, i) && !advance(&flows[i]))
                failed = &flows[i];
            else if (has_turn(flows, i))
                polls[waiting++] =
                    (struct pollfd){flows[i].fd, flows[i].sending ? POLLOUT : POLLIN, 0};
        }
        if (waiting > 0 && !failed && !wait_for_any(polls, waiting, stop))
            failed = flows;
    }
    free(polls);
    return failed;
}

bool net_send(int fd, const void *bytes, size_t length, int stop)
{
    struct net_flow flow = {fd, true, (char *)bytes, length};

    return !net_move(&flow, 1, stop);
}

bool net_receive(int fd, void *bytes, size_t length, int stop)
{
    struct net_flow flow = {fd, false, bytes, length};

    return !net_move(&flow, 1, stop);
}

const char *net_describe(const struct net_address *address, char text[NET_TEXT_SIZE])
{
    char ip[INET6_ADDRSTRLEN] = "?";

    inet_ntop(address->family, address->ip, ip, sizeof(ip));
    snprintf(text, NET_TEXT_SIZE, "%s<%d>", ip, ntohs(address->port));
    return text;
}
