/* beacon.c - tell nodes that know no address of ours where we are, by IPv4 broadcast. */
#include "common/base/strlist.h"
#include "common/net/beacon.h"
#include "common/net/contact.h"
#include "common/net/net.h"

#include <ifaddrs.h>
#include <string.h>
#include <unistd.h>

static int open_with(int option)
{
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0)
        setsockopt(fd, SOL_SOCKET, option, &(int){1}, sizeof(int));
    return fd;
}

static void send_on(int fd, const struct ifaddrs *entry, int port, const char *text)
{
    struct sockaddr_in all, mask;
    memcpy(&all, entry->ifa_addr, sizeof(all));
    memcpy(&mask, entry->ifa_netmask, sizeof(mask));
    all.sin_addr.s_addr |= ~mask.sin_addr.s_addr;
    all.sin_port = htons((uint16_t)port);
    sendto(fd, text, strlen(text), 0, (struct sockaddr *)&all, sizeof(all));
}

void beacon_send(const char *interfaces, int port, const char *text)
{
    struct strlist names = {0};
    struct ifaddrs *all;
    if (getifaddrs(&all) != 0)
        return;
    int fd = open_with(SO_BROADCAST);
    strlist_split(&names, interfaces, ",");
    for (const struct ifaddrs *entry = all; entry && fd >= 0; entry = entry->ifa_next)
        if (entry->ifa_addr && entry->ifa_addr->sa_family == AF_INET && entry->ifa_netmask &&
            strlist_has(&names, entry->ifa_name))
            send_on(fd, entry, port, text);
    if (fd >= 0)
        close(fd);
    strlist_clear(&names);
    freeifaddrs(all);
}

int beacon_listen(int port)
{
    struct net_address address;
    int fd = net_parse("0.0.0.0", port, &address) ? open_with(SO_REUSEADDR) : -1;
    if (fd < 0 || bind(fd, &address.any, address.length) == 0)
        return fd;
    close(fd);
    return -1;
}

char *beacon_receive(int fd)
{
    char text[CONTACT_MAX_TEXT];
    ssize_t got = recv(fd, text, sizeof(text), 0);
    return got < 0 ? NULL : must_format("%.*s", (int)got, text);
}
