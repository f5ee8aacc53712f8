/* interfaces.c - this node's network addresses, and names. */
#include "common/base/text.h"
#include "common/net/interfaces.h"
#include "common/net/net.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MAX_RESOLVED 8

static void add_matching(struct interfaces *out, const struct ifaddrs *entry, int family,
                         const char *name)
{
    for (; entry; entry = entry->ifa_next) {
        const struct sockaddr *address = entry->ifa_addr;
        if (!address || address->sa_family != family || !(entry->ifa_flags & IFF_UP) ||
            (entry->ifa_flags & IFF_LOOPBACK) || (name && strcmp(name, entry->ifa_name) != 0))
            continue;
        char text[NET_TEXT_SIZE];
        net_format(address, text);
        if (!text_after(text, "fe80:")) {
            strlist_add(&out->addresses, text);
            strlist_add(&out->names, entry->ifa_name);
        }
    }
}

struct interfaces interfaces_read(const char *only)
{
    static const int families[] = {AF_INET, AF_INET6};
    struct interfaces interfaces = {0};
    struct strlist wanted = {0};
    struct ifaddrs *all;
    if (getifaddrs(&all) != 0)
        return interfaces;
    strlist_split(&wanted, only, ",");
    for (size_t f = 0; f < COUNT_OF(families); f++) {
        if (wanted.count == 0)
            add_matching(&interfaces, all, families[f], NULL);
        for (size_t i = 0; i < wanted.count; i++)
            add_matching(&interfaces, all, families[f], wanted.items[i]);
    }
    strlist_clear(&wanted);
    freeifaddrs(all);
    return interfaces;
}

void interfaces_clear(struct interfaces *interfaces)
{
    strlist_clear(&interfaces->addresses);
    strlist_clear(&interfaces->names);
}

char *interfaces_instead_of(const char *only)
{
    if (!*only)
        return NULL;
    struct interfaces all = interfaces_read("");
    struct strlist wanted = {0}, names = {0};
    bool found = false;
    strlist_split(&wanted, only, ",");
    for (size_t i = 0; i < all.names.count; i++) {
        found |= strlist_has(&wanted, all.names.items[i]);
        if (!strlist_has(&names, all.names.items[i]))
            strlist_add(&names, all.names.items[i]);
    }
    char *list;
    if (found)
        list = NULL;
    else if (names.count)
        list = strlist_join(&names, ", ");
    else
        list = must_strdup("only lo");
    strlist_clear(&wanted);
    strlist_clear(&names);
    interfaces_clear(&all);
    return list;
}

const char *interfaces_name_of(const struct interfaces *interfaces, const char *address)
{
    for (size_t i = 0; i < interfaces->addresses.count; i++)
        if (strcmp(interfaces->addresses.items[i], address) == 0)
            return interfaces->names.items[i];
    return "";
}

const char *interfaces_nccl_default(const struct interfaces *interfaces)
{
    /* InfiniBand, then anything but a well-known bridge, then those. */
    const char *best = "";
    int best_rating = 0;
    for (size_t i = 0; i < interfaces->names.count; i++) {
        const char *name = interfaces->names.items[i];
        bool bridge = text_after(name, "docker") || text_after(name, "virbr");
        int rating = 2;
        if (text_after(name, "ib"))
            rating = 3;
        else if (bridge)
            rating = 1;
        if (rating > best_rating) {
            best = interfaces->addresses.items[i];
            best_rating = rating;
        }
    }
    return best;
}

void interfaces_resolve(const char *host, struct strlist *addresses)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
    if (getaddrinfo(host, NULL, &hints, &found) != 0)
        return;
    int taken = 0;
    for (const struct addrinfo *at = found; at && taken < MAX_RESOLVED; at = at->ai_next, taken++) {
        char text[NET_TEXT_SIZE];
        net_format(at->ai_addr, text);
        if (*text && !strlist_has(addresses, text))
            strlist_add(addresses, text);
    }
    freeaddrinfo(found);
}

struct lookup {
    char host[NI_MAXHOST];
    struct strlist addresses;
};

static void look_up(void *data)
{
    struct lookup *lookup = data;
    interfaces_resolve(lookup->host, &lookup->addresses);
}

void interfaces_resolve_within(const char *host, double seconds, const struct event_loop *loop,
                               struct strlist *addresses)
{
    struct lookup lookup = {0};
    snprintf(lookup.host, sizeof(lookup.host), "%s", host);
    worker_await(worker_start(look_up, &lookup, sizeof(lookup)), seconds, loop, &lookup);
    strlist_add_all(addresses, &lookup.addresses);
    strlist_clear(&lookup.addresses);
}

char *interfaces_host_name(void)
{
    char name[256] = "";
    gethostname(name, sizeof(name) - 1);
    return must_strdup(name);
}
