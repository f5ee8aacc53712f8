/* timed.c - time the link between two nodes, one direction after the other.
 *
 * The sender streams until the receiver resets the connection, which also discards what is still
 * queued. The receiver verifies as it reads. It lets a warm-up pass, which holds TCP's slow start
 * and the burst that a traffic shaper allows, and then times a window. Both end after a fixed
 * time, or sooner once enough has come for a sound reading. Their edges fall on arrivals, and count
 * what waits in the socket too, so neither packet size nor a late reader flatters a slow link. */
#include "checks/host/dial.h"
#include "checks/host/timed.h"
#include "common/base/cpu_wait.h"
#include "common/net/net.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

enum { READ_BYTES = 256 << 10, UNSENT_BYTES = 512 << 10 };

struct span {
    double least_seconds, most_seconds;
    size_t enough_bytes;
};

static const struct span WARM_UP = {0, 0.010, 3 << 19};
static const struct span WINDOW = {0.001, 0.030, 3 << 20};

struct mark {
    double time;
    size_t arrived;
};

struct reader {
    struct execution *execution;
    int fd;
    unsigned char *buffer;
    size_t received;
};

static bool wait_for(int fd, short events, double deadline)
{
    struct pollfd ready = {.fd = fd, .events = events};
    for (int ms = 1; ms > 0 && !ready.revents;)
        poll(&ready, 1, ms = clock_poll_ms(deadline));
    return ready.revents != 0;
}

/* Only the receiver knows how it went, so all that this reports is a failure to connect. */
static void send_stream(struct execution *execution)
{
    int fd, unsent = UNSENT_BYTES;
    if (!dial_streams(execution, &fd))
        return;
    struct cpu_wait wait = cpu_wait_start();
    setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &unsent, sizeof(unsent));
    for (size_t offset = 0; clock_awake() < execution->deadline;) {
        ssize_t sent = pattern_send(&execution->net->pattern, fd, offset, SIZE_MAX);
        if (sent > 0)
            offset += (size_t)sent;
        else if (execution_transfer_error(sent) ||
                 !wait_for(fd, POLLOUT, execution_patience_ends(execution)))
            break;
    }
    execution->answer.sender_starved = cpu_wait_share(&wait);
    net_reset(fd);
}

static bool fail(struct reader *reader, enum link_status status, const char *reason)
{
    struct execution *execution = reader->execution;
    answer_add_trouble(&execution->answer, execution->order.peers[0].node, execution->net->node,
                       status, "after %zu bytes: %s", reader->received, reason);
    return false;
}

/* Waits for more of the stream, verifies it, and marks how much has arrived by now. */
static bool read_more(struct reader *reader, struct mark *mark)
{
    struct execution *execution = reader->execution;
    ssize_t got;
    while ((got = recv(reader->fd, reader->buffer, READ_BYTES, 0)) <= 0) {
        int error = execution_transfer_error(got);
        if (error)
            return fail(reader, LINK_STALLED, strerror(error));
        double deadline = execution_patience_ends(execution);
        if (!wait_for(reader->fd, POLLIN, deadline))
            return fail(reader, deadline < execution->deadline ? LINK_STALLED : LINK_UNMEASURED,
                        "no more came");
    }
    int waiting = 0;
    ioctl(reader->fd, FIONREAD, &waiting);
    *mark = (struct mark){clock_now(), reader->received + (size_t)got + (size_t)waiting};

    if (!pattern_matches(&execution->net->pattern, reader->received, reader->buffer, (size_t)got))
        return fail(reader, LINK_CORRUPT, "the stream arrived changed");
    reader->received += (size_t)got;
    return true;
}

static bool read_span(struct reader *reader, const struct span *span, const struct mark *start,
                      struct mark *end)
{
    while (read_more(reader, end)) {
        double seconds = end->time - start->time;
        if (end->arrived <= start->arrived || seconds < span->least_seconds)
            continue;
        if (seconds >= span->most_seconds || end->arrived - start->arrived >= span->enough_bytes)
            return true;
    }
    return false;
}

/* If no stream comes, the sender has the reason and reports it. */
static void receive_stream(struct execution *execution)
{
    int fd = server_take_stream(execution->net->server, execution->order.peers[0].node,
                                execution->order.tag, execution_patience_ends(execution));
    if (fd < 0)
        return;
    struct reader reader = {
        .execution = execution, .fd = fd, .buffer = must_resize(NULL, READ_BYTES, 1)};
    struct mark first, start, end;
    struct cpu_wait wait = cpu_wait_start();
    if (read_more(&reader, &first) && read_span(&reader, &WARM_UP, &first, &start) &&
        read_span(&reader, &WINDOW, &start, &end))
        execution->answer.gbps =
            (double)(end.arrived - start.arrived) / (end.time - start.time) / 1e9;
    execution->answer.receiver_starved = cpu_wait_share(&wait);
    net_reset(fd);
    free(reader.buffer);
}

void timed_run(struct execution *execution)
{
    bool sends_first = execution->net->node < execution->order.peers[0].node;
    if (sends_first)
        send_stream(execution);
    receive_stream(execution);
    if (!sends_first)
        send_stream(execution);
}
