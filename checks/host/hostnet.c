/* hostnet.c - one node's part in the host network check: its server, and the orders it gets. */
#include "checks/host/allreduce.h"
#include "checks/host/dial.h"
#include "checks/host/execution.h"
#include "checks/host/hostnet.h"
#include "common/base/cpu_wait.h"
#include "common/net/net.h"
#include "common/wire/json.h"

#include <sodium.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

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

/* Both nodes call this. Each answers with the rate at which it received. */
static void timed_run(struct execution *execution)
{
    bool sends_first = execution->net->node < execution->order.peers[0].node;
    if (sends_first)
        send_stream(execution);
    receive_stream(execution);
    if (!sends_first)
        send_stream(execution);
}

struct hostnet *hostnet_create(const unsigned char key[HOSTNET_KEY_BYTES], int node, int listener)
{
    struct hostnet *net = must_calloc(1, sizeof(*net));
    memcpy(net->key, key, sizeof(net->key));
    net->node = node;
    if (sodium_init() < 0) {
        net->server_error = ENOSYS;
        close(listener);
        return net;
    }
    pattern_init(&net->pattern, key);
    net->server = server_create(net->key, &net->pattern, node, listener);
    net->server_error = net->server ? 0 : errno;
    return net;
}

static bool carry_out(struct execution *execution)
{
    execution->deadline = clock_awake() + execution->order.seconds;
    if (execution->order.task == TASK_ALLREDUCE)
        return allreduce_run(execution);
    if (execution->order.task == TASK_TIME)
        timed_run(execution);
    else
        dial_reach(execution);
    return true;
}

json_t *hostnet_execute(struct hostnet *net, const json_t *order)
{
    if (!net->server)
        return json_pack("{so}", "error", json_of_text(strerror(net->server_error)));

    struct execution execution = {.net = net};
    bool understood = order_from_json(order, &execution.order) && carry_out(&execution);
    json_t *answer = understood ? answer_to_json(&execution.answer)
                                : json_pack("{ss}", "error", "the order is malformed");
    free(execution.order.peers);
    free(execution.answer.troubles.items);
    return answer;
}

void hostnet_destroy(struct hostnet *net)
{
    if (!net)
        return;
    server_destroy(net->server);
    sodium_memzero(net->key, sizeof(net->key));
    free(net);
}
