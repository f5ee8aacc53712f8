/* ras.c - ask NCCL's RAS service which ranks are behind.
 *
 * It reads the answer in text, since JSON came only with 2.28.7. These lines are alike from 2.24 to
 * 2.30, and the lone one comes in place of a heading and its list:
 *
 *     #0-0 (27a079b828ff1a75) MISMATCH
 *       Communicator ranks have different AllReduce operation counts
 *       5 ranks have launched up to operation 12
 *       2 ranks have not launched any operations
 *       Rank 6 -- GPU 2 managed by process 4711 on node 10.0.0.2
 *       ...
 *       Rank 3 has launched up to operation 11 -- GPU 3 managed by process 815 on node 10.0.0.1 */
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/net/ras_port.h"
#include "common/net/sockets.h"
#include "tools/doctor/job/ras.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_BYTES = 16 << 20, MOST_LAGS = 64, MOST_MEMBERS = 64 };

enum ras_owner ras_find(const struct members *members, char *const *env,
                        struct net_address *address)
{
    struct strlist ours = {0};
    struct tcp_sockets all = sockets_read_tcp();
    int port = ras_port(env);
    for (size_t i = 0; i < members->count; i++)
        sockets_list(members->items[i].proc.pid, &ours);
    bool found = false, foreign = false;
    for (const struct tcp_socket *tcp = all.items; tcp < all.items + all.count; tcp++) {
        if (!tcp->listens || tcp->port != port)
            continue;
        if (strlist_has(&ours, tcp->inode))
            found = true;
        else
            foreign = true;
        net_parse(tcp->address, port, address); /* Linux takes one of zeros for this host */
    }
    strlist_clear(&ours);
    free(all.items);
    if (!found)
        return RAS_ABSENT;
    return foreign ? RAS_SHARED : RAS_OURS;
}

/* What follows `part` in `line`, or NULL. */
static const char *behind(const char *line, const char *part)
{
    const char *at = strstr(line, part);
    return at ? at + strlen(part) : NULL;
}

/* Takes in a line below a lag's heading. `*launched` is that of the ranks which are being listed.
 */
static void parse_ranks(const char *line, struct seen_lag *lag, long *launched)
{
    const char *number = behind(line, " launched up to operation ");
    const char *pid = behind(line, " managed by process "), *node = behind(line, " on node ");
    if (number || strstr(line, " not launched any ")) {
        *launched = number ? strtol(number, NULL, 10) : 0;
        if (*launched > lag->most)
            lag->most = *launched;
        if (*launched < lag->launched) {
            lag->launched = *launched;
            lag->count = text_after(line, "  Rank ") ? 1 : strtol(line, NULL, 10);
            strlist_clear(&lag->members);
        }
    }
    if (pid && node && *launched == lag->launched && lag->members.count < MOST_MEMBERS)
        strlist_addf(&lag->members, "%ld %s", strtol(pid, NULL, 10), node);
}

struct seen_lags ras_parse(const char *status)
{
    struct seen_lags lags = {.answered = strstr(status, "\nWarnings\n") != NULL};
    struct strlist lines = {0};
    struct seen_lag *lag = NULL;
    const char *hash = "";
    long launched = -1;
    strlist_split(&lines, status, "\n");
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i];
        const char *kind = text_after(line, "  Communicator ranks have different ");
        if (*line == '#' && strchr(line, '('))
            hash = strchr(line, '(') + 1;
        if (*line != ' ' || kind)
            lag = NULL;
        if (lag)
            parse_ranks(line, lag, &launched);
        if (kind && strstr(kind, " operation counts") && lags.count < MOST_LAGS) {
            lags.items = must_grow(lags.items, lags.count, sizeof(*lags.items));
            lag = &lags.items[lags.count++];
            *lag = (struct seen_lag){.launched = LONG_MAX};
            snprintf(lag->communicator, sizeof(lag->communicator), "%.*s", (int)strcspn(hash, ")"),
                     hash);
            snprintf(lag->collective, sizeof(lag->collective), "%.*s", (int)strcspn(kind, " "),
                     kind);
        }
    }
    strlist_clear(&lines);
    return lags;
}

static bool await(int fd, short events, double deadline)
{
    for (int ms; (ms = clock_poll_ms(deadline)) > 0;)
        if (poll(&(struct pollfd){.fd = fd, .events = events}, 1, ms) > 0)
            return true;
    return false;
}

/* The service closes the connection after its answer. */
static struct seen_lags ask(const struct ras_watch *watch)
{
    static const char request[] = "CLIENT PROTOCOL 2\nTIMEOUT 1\nVERBOSE STATUS\n";
    struct text answer = {0};
    int fd = net_connect(&watch->address);
    bool open = fd >= 0 && await(fd, POLLOUT, watch->deadline) &&
                send(fd, request, strlen(request), MSG_NOSIGNAL) > 0;
    bool whole = false;
    while (open && !whole && answer.length < MOST_BYTES && await(fd, POLLIN, watch->deadline)) {
        whole = text_read_fd(fd, MOST_BYTES, &answer);
        open = whole || errno == EAGAIN;
    }
    if (fd >= 0)
        close(fd);
    struct seen_lags lags = ras_parse(whole && answer.data ? answer.data : "");
    free(answer.data);
    return lags;
}

static bool has_lag(const struct seen_lags *lags, const struct seen_lag *lag)
{
    for (const struct seen_lag *other = lags->items; other < lags->items + lags->count; other++)
        if (strcmp(other->communicator, lag->communicator) == 0 &&
            strcmp(other->collective, lag->collective) == 0 && other->launched == lag->launched &&
            other->most == lag->most)
            return true;
    return false;
}

void ras_watch(void *data)
{
    struct ras_watch *watch = data;
    struct seen_lags first = ask(watch), *lags = &watch->lags;
    lags->answered = first.answered;
    if (first.count > 0) {
        clock_sleep(WATCH_SECONDS);
        *lags = ask(watch);
    }
    size_t kept = 0;
    for (size_t i = 0; i < lags->count; i++) {
        if (lags->items[i].count > 0 && has_lag(&first, &lags->items[i]))
            lags->items[kept++] = lags->items[i];
        else
            strlist_clear(&lags->items[i].members);
    }
    lags->count = kept;
    wire_clear(&seen_lags_type, &first);
}
