/* closer.c - a closer look at ranks that stand still.
 *
 * No link is tested by sending anything. Where one is cut, some rank has data for it that the other
 * end never acknowledges, and the kernel counts its tries. */
#include "agent/watch/closer.h"

#include "agent/watch/stacks.h"
#include "common/base/clock.h"
#include "common/net/interfaces.h"
#include "common/net/sockets.h"

#include <stdlib.h>

#define AFTERWARDS_SECONDS 60 /* for which each sight tells of the connections */

enum { MOST_STACKS = 32, MOST_ADDRESSES = 64, TRIES_IN_VAIN = 4 };

void closer_start(struct closer *closer, const struct ranks *ranks, double deadline)
{
    if (closer->stacks)
        return;
    strlist_clear(&closer->notes);
    *closer = (struct closer){must_calloc(ranks->count + 1, sizeof(struct worker *)), ranks->count,
                              .deadline = deadline};
    for (size_t i = 0, started = 0; i < ranks->count && started < MOST_STACKS; i++) {
        const struct rank *rank = &ranks->items[i];
        if (!rank->python || rank->seen.state == PROC_GONE || !ranks_shows(ranks, rank))
            continue;
        struct stack_watch watch = {rank->main, .deadline = deadline};
        closer->stacks[i] = worker_start(stack_watch, &watch, sizeof(watch));
        started++;
    }
}

bool closer_collect(struct closer *closer, struct ranks *ranks)
{
    bool is_late = clock_awake() > closer->deadline + 0.5, is_done = true;
    for (size_t i = 0; closer->stacks && i < closer->count; i++) {
        struct stack_watch watch = {.error = "no Python stacks from py-spy: it does not end"};
        if (closer->stacks[i] && (is_late || worker_done(closer->stacks[i]))) {
            worker_finish(closer->stacks[i], &watch);
            closer->stacks[i] = NULL;
            wire_clear(&seen_stack_type, &ranks->items[i].stack);
            ranks->items[i].stack = watch.stack;
            if (!watch.stack.where && !strlist_has(&closer->notes, watch.error))
                strlist_add(&closer->notes, watch.error);
        }
        is_done &= !closer->stacks[i];
    }
    if (is_done) {
        free(closer->stacks);
        closer->stacks = NULL;
    }
    return is_done;
}

static void find_unanswered(const struct members *members, struct strlist *addresses)
{
    struct tcp_sockets all = sockets_read_tcp();
    struct strlist ours = {0};
    bool listed = false;
    for (const struct tcp_socket *tcp = all.items; tcp < all.items + all.count; tcp++) {
        if (tcp->tries < TRIES_IN_VAIN || addresses->count == MOST_ADDRESSES)
            continue;
        for (size_t i = 0; !listed && i < members->count; i++)
            sockets_list(members->items[i].proc.pid, &ours);
        listed = true;
        if (strlist_has(&ours, tcp->inode) && !strlist_has(addresses, tcp->peer))
            strlist_add(addresses, tcp->peer);
    }
    strlist_clear(&ours);
    free(all.items);
}

void closer_describe(const struct closer *closer, const struct ranks *ranks,
                     struct node_sight *sight)
{
    if (closer->deadline == 0 || clock_awake() > closer->deadline + AFTERWARDS_SECONDS)
        return;
    struct interfaces own = interfaces_read("");
    strlist_add_all(&sight->addresses, &own.addresses);
    interfaces_clear(&own);
    find_unanswered(&ranks->members, &sight->unanswered);
    strlist_add_all(&sight->notes, &closer->notes);
    sight->looking = closer->stacks != NULL;
}
