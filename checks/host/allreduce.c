/* allreduce.c - a verified all-reduce over TCP, among any number of nodes.
 *
 * A reduce-scatter and then an all-gather, each in ceil(log2 n) steps, which together send the
 * least that an all-reduce can: 2(n-1)/n of the buffer from each node. So the bus bandwidth reads
 * as the rate of the slowest link, as it does for a ring.
 *
 * The buffer has n blocks, and node r keeps them rotated, its own block r first. While it still
 * holds h blocks, it keeps the first k = ceil(h/2) and sends the rest to node r+k, for which they
 * are the first ones; what comes from node r-k it adds to its own. In the end its one block is the
 * full sum, and the same steps backwards spread the sums.
 *
 * The buffer never exists as a whole. Each chunk is made, reduced and verified while it is in the
 * cache, and the kernel sends one chunk's end while the next one is made. */
#include "checks/host/addends.h"
#include "checks/host/allreduce.h"
#include "checks/host/dial.h"
#include "common/net/net.h"

#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

struct channel {
    int fd, peer;
};

struct step {
    size_t kept, moved; /* blocks */
    struct channel ahead, behind;
};

struct reduction {
    struct execution *execution;
    size_t node, node_count, step_count;
    struct step steps[ALLREDUCE_MAX_STEPS];
    struct addends own, all;
    uint32_t *words, *incoming;
    size_t wrong;
};

static size_t plan_steps(int node, int node_count, struct step steps[ALLREDUCE_MAX_STEPS])
{
    size_t count = 0;
    for (int held = node_count, kept; held > 1 && count < ALLREDUCE_MAX_STEPS; held = kept) {
        kept = (held + 1) / 2;
        steps[count++] = (struct step){.kept = (size_t)kept,
                                       .moved = (size_t)(held - kept),
                                       .ahead = {-1, (node + kept) % node_count},
                                       .behind = {-1, (node - kept + node_count) % node_count}};
    }
    return count;
}

size_t allreduce_peers(int place, int node_count, int peers[2 * ALLREDUCE_MAX_STEPS])
{
    struct step steps[ALLREDUCE_MAX_STEPS];
    size_t count = plan_steps(place, node_count, steps);
    for (size_t i = 0; i < count; i++) {
        peers[i] = steps[i].ahead.peer;
        peers[count + i] = steps[i].behind.peer;
    }
    return count;
}

size_t allreduce_grain_bytes(int node_count)
{
    return (size_t)node_count * ADDENDS_LANES * sizeof(uint32_t);
}

static bool fail(struct execution *execution, int from, int to, const char *reason)
{
    enum link_status status = clock_awake() < execution->deadline ? LINK_STALLED : LINK_UNMEASURED;
    answer_add_trouble(&execution->answer, from, to, status, "in the all-reduce: %s", reason);
    return false;
}

/* Sends `count` words on one channel while it receives as many on another. */
static bool exchange(struct execution *execution, struct channel to, const uint32_t *out,
                     struct channel from, uint32_t *in, size_t count)
{
    size_t length = count * sizeof(*out), sent = 0, received = 0;
    int node = execution->net->node, error;
    double deadline = execution_patience_ends(execution);
    while (sent < length || received < length) {
        size_t before = sent + received;
        if (sent < length) {
            ssize_t moved = send(to.fd, (const char *)out + sent, length - sent, MSG_NOSIGNAL);
            if ((error = execution_transfer_error(moved)) != 0)
                return fail(execution, node, to.peer, strerror(error));
            sent += moved > 0 ? (size_t)moved : 0;
        }
        if (received < length) {
            ssize_t moved = recv(from.fd, (char *)in + received, length - received, 0);
            if ((error = execution_transfer_error(moved)) != 0)
                return fail(execution, from.peer, node, strerror(error));
            received += moved > 0 ? (size_t)moved : 0;
        }

        if (sent + received > before) {
            deadline = execution_patience_ends(execution);
            if (clock_awake() < execution->deadline)
                continue;
        }
        int ms = clock_poll_ms(deadline);
        if (ms == 0)
            return received < length ? fail(execution, from.peer, node, "no progress")
                                     : fail(execution, node, to.peer, "no progress");
        struct pollfd ready[] = {{.fd = sent < length ? to.fd : -1, .events = POLLOUT},
                                 {.fd = received < length ? from.fd : -1, .events = POLLIN}};
        poll(ready, COUNT_OF(ready), ms);
    }
    return true;
}

/* Reduces the n blocks of `block` words each that start at position `first`. */
static bool reduce_chunk(struct reduction *run, uint32_t first, size_t block)
{
    /* In the rotated buffer, the `tail` words that come before this node's block lie last. */
    size_t tail = run->node * block, head = run->node_count * block - tail;
    addends_fill(&run->own, first + (uint32_t)tail, run->words, head);
    addends_fill(&run->own, first, run->words + head, tail);

    for (size_t i = 0; i < run->step_count; i++) {
        const struct step *step = &run->steps[i];
        if (!exchange(run->execution, step->ahead, run->words + step->kept * block, step->behind,
                      run->incoming, step->moved * block))
            return false;
        addends_add(run->words, run->incoming, step->moved * block);
    }
    for (size_t i = run->step_count; i-- > 0;) {
        const struct step *step = &run->steps[i];
        if (!exchange(run->execution, step->behind, run->words, step->ahead,
                      run->words + step->kept * block, step->moved * block))
            return false;
    }

    run->wrong += addends_count_wrong(&run->all, first + (uint32_t)tail, run->words, head);
    run->wrong += addends_count_wrong(&run->all, first, run->words + head, tail);
    return true;
}

static bool open_channels(struct reduction *run)
{
    struct execution *execution = run->execution;
    int fds[ALLREDUCE_MAX_STEPS];
    double deadline = execution_patience_ends(execution);
    bool open = dial_streams(execution, fds);
    for (size_t i = 0; i < run->step_count; i++)
        run->steps[i].ahead.fd = fds[i];
    for (size_t i = 0; open && i < run->step_count; i++) {
        struct channel *behind = &run->steps[i].behind;
        behind->fd = server_take_stream(execution->net->server, behind->peer, execution->order.tag,
                                        deadline);
        if (behind->fd < 0)
            open = fail(execution, behind->peer, execution->net->node, "no connection came");
    }
    return open;
}

/* A reset discards what is still on its way, so each channel is reset by the end that reads from
 * it last, `ahead`. The other end waits for that. */
static void close_channels(struct reduction *run, bool finished)
{
    for (size_t i = 0; i < run->step_count; i++)
        if (run->steps[i].ahead.fd >= 0)
            net_reset(run->steps[i].ahead.fd);

    double deadline = execution_patience_ends(run->execution);
    for (size_t i = 0; i < run->step_count; i++) {
        struct pollfd reset = {.fd = run->steps[i].behind.fd, .events = POLLIN};
        for (int ms; finished && !reset.revents && (ms = clock_poll_ms(deadline)) > 0;)
            poll(&reset, 1, ms);
        if (reset.fd >= 0)
            net_reset(reset.fd);
    }
}

static bool reduce_all(struct reduction *run)
{
    const struct order *order = &run->execution->order;
    size_t chunk_words = (size_t)order->chunk_bytes / sizeof(uint32_t);

    /* No node ends the smallest chunk before all have begun it, so they start the clock together.
     * It takes the positions after the last chunk's. */
    if (!reduce_chunk(run, (uint32_t)(chunk_words * (size_t)order->chunks), ADDENDS_LANES))
        return false;
    double started = clock_now();
    for (size_t chunk = 0; chunk < (size_t)order->chunks; chunk++)
        if (!reduce_chunk(run, (uint32_t)(chunk * chunk_words), chunk_words / run->node_count))
            return false;
    run->execution->answer.seconds = clock_now() - started;
    return true;
}

bool allreduce_run(struct execution *execution)
{
    struct order *order = &execution->order;
    struct reduction run = {.execution = execution,
                            .node = (size_t)order->place,
                            .node_count = (size_t)order->node_count,
                            .own = addends_of_node((uint32_t)order->tag, (uint32_t)order->place),
                            .all =
                                addends_of_all((uint32_t)order->tag, (uint32_t)order->node_count)};
    run.step_count = plan_steps(order->place, order->node_count, run.steps);
    if (order->peer_count != 2 * run.step_count ||
        (size_t)order->chunk_bytes % allreduce_grain_bytes(order->node_count))
        return false;
    for (size_t i = 0; i < run.step_count; i++) {
        run.steps[i].ahead.peer = order->peers[i].node;
        run.steps[i].behind.peer = order->peers[run.step_count + i].node;
    }
    order->peer_count = run.step_count; /* only those ahead are dialled */

    run.words = must_resize(NULL, (size_t)order->chunk_bytes, 1);
    run.incoming = must_resize(NULL, (size_t)order->chunk_bytes / 2, 1);
    close_channels(&run, open_channels(&run) && reduce_all(&run));
    execution->answer.wrong = run.wrong < INT_MAX ? (int)run.wrong : INT_MAX;
    free(run.words);
    free(run.incoming);
    return true;
}
