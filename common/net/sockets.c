/* sockets.c - what /proc tells of the sockets of this host's processes. */
#include "common/net/sockets.h"

#include "common/base/text.h"

#include <dirent.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The fields of a line of /proc/net/tcp, split at spaces and colons. */
enum {
    TCP_ADDRESS = 1,
    TCP_PORT,
    TCP_PEER,
    TCP_STATE = 5,
    TCP_RETRANSMISSIONS = 10,
    TCP_PROBES = 12,
    TCP_INODE
};

/* The kernel prints an address as words in the host's byte order. */
static void parse_address(const char *hex, char text[NET_TEXT_SIZE])
{
    bool v4 = strlen(hex) == 8;
    struct net_address address = {.v6.sin6_family = v4 ? AF_INET : AF_INET6};
    char *bytes = v4 ? (char *)&address.v4.sin_addr : (char *)&address.v6.sin6_addr;
    for (size_t i = 0; i < 4 && i < strlen(hex) / 8; i++) {
        char digits[9];
        snprintf(digits, sizeof(digits), "%.8s", hex + 8 * i);
        uint32_t word = (uint32_t)strtoul(digits, NULL, 16);
        memcpy(bytes + i * sizeof(word), &word, sizeof(word));
    }
    net_format(&address.any, text);
}

static void add_socket(char *const *fields, struct tcp_sockets *all)
{
    struct tcp_socket tcp = {
        .port = (int)strtol(fields[TCP_PORT], NULL, 16),
        .listens = strcmp(fields[TCP_STATE], "0A") == 0,
        .tries =
            strtol(fields[TCP_RETRANSMISSIONS], NULL, 16) + strtol(fields[TCP_PROBES], NULL, 10),
    };
    if (!tcp.listens && tcp.tries == 0)
        return;
    snprintf(tcp.inode, sizeof(tcp.inode), "%s", fields[TCP_INODE]);
    parse_address(fields[TCP_ADDRESS], tcp.address);
    parse_address(fields[TCP_PEER], tcp.peer);
    all->items = must_grow(all->items, all->count, sizeof(*all->items));
    all->items[all->count++] = tcp;
}

struct tcp_sockets sockets_read_tcp(void)
{
    static const char *const tables[] = {"/proc/net/tcp", "/proc/net/tcp6"};
    struct tcp_sockets all = {0};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        FILE *table = fopen(tables[i], "re");
        for (char line[512]; table && fgets(line, sizeof(line), table);) {
            struct strlist fields = {0};
            strlist_split(&fields, line, " :");
            if (fields.count > TCP_INODE)
                add_socket(fields.items, &all);
            strlist_clear(&fields);
        }
        if (table)
            fclose(table);
    }
    return all;
}

static void list_up_to(pid_t pid, size_t most, struct strlist *inodes)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d/fd", (int)pid);
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (struct dirent *entry; inodes->count < most && (entry = readdir(folder));) {
        char target[40] = "";
        if (readlinkat(dirfd(folder), entry->d_name, target, sizeof(target) - 1) > 0 &&
            text_after(target, "socket:["))
            strlist_addf(inodes, "%lu", strtoul(target + strlen("socket:["), NULL, 10));
    }
    closedir(folder);
}

void sockets_list(pid_t pid, struct strlist *inodes)
{
    list_up_to(pid, SIZE_MAX, inodes);
}

bool sockets_has_any(pid_t pid)
{
    struct strlist first = {0};
    list_up_to(pid, 1, &first);
    bool found = first.count > 0;
    strlist_clear(&first);
    return found;
}
