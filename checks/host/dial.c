/* dial.c - connect to all the peers of an order at once.
 *
 * Each call goes through its stages on its own, so a dead peer holds up no other. The greeting and
 * its welcome are the small message. In a reach test the large one follows, and the peer says in
 * one byte whether it came intact: only small packets travel back, so a loss or change of large
 * ones belongs to the direction tested. A link is stalled only while the peer acknowledges
 * nothing, which tells it from a slow one. */
#include "checks/host/dial.h"
#include "checks/host/greeting.h"
#include "common/net/net.h"

#include <linux/sockios.h>
#include <math.h>
#include <poll.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

/* A server that is crowded with strangers may drop a peer before its greeting. */
enum { MOST_ATTEMPTS = 4 };

enum stage { STAGE_CONNECT, STAGE_WELCOME, STAGE_SEND, STAGE_VERDICT, STAGE_DONE };

struct call {
    const struct peer *peer;
    enum purpose purpose;
    enum stage stage;
    int fd, attempts;
    double deadline;
    size_t received, sent, acknowledged;
    unsigned char expected[WELCOME_BYTES], welcome[WELCOME_BYTES];
};

static void hang_up(struct call *call)
{
    if (call->fd >= 0)
        net_reset(call->fd);
    call->fd = -1;
    call->stage = STAGE_DONE;
}

static void fail(struct execution *execution, struct call *call, enum link_status status,
                 const char *reason)
{
    answer_add_trouble(&execution->answer, execution->net->node, call->peer->node, status,
                       "port %d: %s", call->peer->port, reason);
    hang_up(call);
}

static void start(struct execution *execution, struct call *call)
{
    struct net_address address;
    call->attempts++;
    call->stage = STAGE_CONNECT;
    call->received = 0;
    if (!net_parse(call->peer->address, call->peer->port, &address))
        fail(execution, call, LINK_UNREACHABLE, "the node has no numeric address");
    else if ((call->fd = net_connect(&address)) < 0)
        fail(execution, call, LINK_UNREACHABLE, strerror(errno));
}

static void turned_away(struct execution *execution, struct call *call)
{
    if (call->attempts == MOST_ATTEMPTS) {
        fail(execution, call, LINK_UNREACHABLE, "the connection was closed at the first message");
        return;
    }
    hang_up(call);
    start(execution, call);
}

static void send_greeting(struct execution *execution, struct call *call)
{
    int error = net_connect_error(call->fd);
    if (error && error != ECONNRESET) {
        fail(execution, call, LINK_UNREACHABLE, strerror(error));
        return;
    }
    struct hostnet *net = execution->net;
    struct greeting greeting = {.purpose = call->purpose,
                                .from = (uint32_t)net->node,
                                .to = (uint32_t)call->peer->node,
                                .tag = (uint32_t)execution->order.tag,
                                .ticket = ++net->last_ticket};
    unsigned char bytes[GREETING_BYTES];
    greeting_write(net->key, &greeting, bytes);
    greeting_welcome(net->key, bytes, call->expected);
    if (send(call->fd, bytes, sizeof(bytes), MSG_NOSIGNAL) == (ssize_t)sizeof(bytes))
        call->stage = STAGE_WELCOME;
    else
        turned_away(execution, call);
}

static void hear_welcome(struct execution *execution, struct call *call)
{
    ssize_t got = recv(call->fd, call->welcome + call->received, WELCOME_BYTES - call->received, 0);
    if (execution_transfer_error(got)) {
        turned_away(execution, call);
        return;
    }
    if (got < 0 || (call->received += (size_t)got) < WELCOME_BYTES)
        return;
    if (sodium_memcmp(call->welcome, call->expected, WELCOME_BYTES) != 0) {
        fail(execution, call, LINK_UNREACHABLE, "the reply did not prove the step's key");
        return;
    }
    call->stage = call->purpose == PURPOSE_REACH ? STAGE_SEND : STAGE_DONE;
    call->deadline = clock_awake() + execution->order.patience;
}

static void send_large(struct execution *execution, struct call *call)
{
    ssize_t sent =
        pattern_send(&execution->net->pattern, call->fd, call->sent, PATTERN_PERIOD - call->sent);
    int error = execution_transfer_error(sent);
    if (error)
        fail(execution, call, LINK_STALLED, strerror(error));
    else if (sent > 0 && (call->sent += (size_t)sent) == PATTERN_PERIOD)
        call->stage = STAGE_VERDICT;
}

static void hear_verdict(struct execution *execution, struct call *call)
{
    unsigned char verdict = 0;
    ssize_t got = recv(call->fd, &verdict, sizeof(verdict), 0);
    int error = execution_transfer_error(got);
    if (error)
        fail(execution, call, LINK_STALLED, strerror(error));
    else if (got > 0 && verdict == PATTERN_INTACT)
        hang_up(call);
    else if (got > 0)
        fail(execution, call, LINK_CORRUPT, "a large message arrived changed");
}

static void advance(struct execution *execution, struct call *call)
{
    if (call->stage == STAGE_CONNECT)
        send_greeting(execution, call);
    else if (call->stage == STAGE_WELCOME)
        hear_welcome(execution, call);
    else if (call->stage == STAGE_SEND)
        send_large(execution, call);
    else
        hear_verdict(execution, call);
}

static void note_acknowledgements(struct execution *execution, struct call *call)
{
    int waiting;
    if (ioctl(call->fd, SIOCOUTQ, &waiting) < 0 ||
        call->sent <= call->acknowledged + (size_t)waiting)
        return;
    call->acknowledged = call->sent - (size_t)waiting;
    call->deadline = clock_awake() + execution->order.patience;
}

/* For a call on which nothing happened in a poll() that began at `now`. */
static void check_patience(struct execution *execution, struct call *call, double now)
{
    if (call->stage >= STAGE_SEND)
        note_acknowledgements(execution, call);
    if (now >= call->deadline && call->stage == STAGE_CONNECT)
        fail(execution, call, LINK_UNREACHABLE, strerror(ETIMEDOUT));
    else if (now >= call->deadline && call->stage == STAGE_WELCOME)
        fail(execution, call, LINK_UNREACHABLE, "connected, but no reply came");
    else if (now >= call->deadline)
        fail(execution, call, LINK_STALLED, "a large message made no progress");
    else if (now >= execution->deadline)
        fail(execution, call, LINK_UNMEASURED, "still under way when time ran out");
}

static struct call *dial(struct execution *execution, enum purpose purpose)
{
    size_t count = execution->order.peer_count;
    struct call *calls = must_calloc(count, sizeof(*calls));
    struct pollfd *polls = must_calloc(count, sizeof(*polls));
    for (size_t i = 0; i < count; i++) {
        calls[i] = (struct call){.peer = &execution->order.peers[i],
                                 .purpose = purpose,
                                 .fd = -1,
                                 .deadline = clock_awake() + execution->order.patience};
        start(execution, &calls[i]);
    }

    for (;;) {
        double soonest = execution->deadline, now = clock_awake();
        bool busy = false;
        for (size_t i = 0; i < count; i++) {
            polls[i] = (struct pollfd){.fd = -1};
            if (calls[i].stage == STAGE_DONE)
                continue;
            bool sending = calls[i].stage == STAGE_CONNECT || calls[i].stage == STAGE_SEND;
            polls[i] = (struct pollfd){.fd = calls[i].fd, .events = sending ? POLLOUT : POLLIN};
            soonest = fmin(soonest, calls[i].deadline);
            busy = true;
        }
        if (!busy)
            break;
        poll(polls, count, clock_poll_ms(soonest));
        for (size_t i = 0; i < count; i++) {
            if (polls[i].revents)
                advance(execution, &calls[i]);
            else if (calls[i].stage != STAGE_DONE)
                check_patience(execution, &calls[i], now);
        }
    }
    free(polls);
    return calls;
}

void dial_reach(struct execution *execution)
{
    free(dial(execution, PURPOSE_REACH));
}

bool dial_streams(struct execution *execution, int *fds)
{
    struct call *calls = dial(execution, PURPOSE_STREAM);
    bool all = true;
    for (size_t i = 0; i < execution->order.peer_count; i++) {
        fds[i] = calls[i].fd;
        all &= fds[i] >= 0;
    }
    free(calls);
    return all;
}
