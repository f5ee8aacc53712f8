/* hub.c - one thread's control connections, on epoll.
 *
 * Everything that the hub knows is a `struct connection`, listeners and watches too. Those with
 * input to parse or an end to report wait in a queue, and closed ones are freed only by the
 * periodic sweep, so an event costs the same however many connections there are. */
#include "common/base/clock.h"
#include "common/base/debug.h"
#include "common/net/hub.h"
#include "common/net/session.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/queue.h>
#include <unistd.h>

/* Control messages travel in small packets, so that a connection which loses large ones can still
 * carry the diagnosis. MSG_EOR keeps TCP from joining the pieces. */
#define PIECE_BYTES 448
#define SWEEP_SECONDS 0.25
#define LONGEST_BEAT_SECONDS 1.0
#define NAP_MS 20

enum role { ROLE_DIALLED, ROLE_ADOPTED, ROLE_ACCEPTED, ROLE_LISTENER, ROLE_WATCH };

struct connection {
    struct hub *hub;
    enum role role;
    int fd, tag;
    bool local, connecting, wants_output, queued;
    bool stranger; /* accepted, and yet to prove the key */
    bool ended;    /* its loss is reported once its input is used up */
    bool closed, acknowledged;
    enum connection_end end;
    int error;
    double heard, spoke;
    char peer[NET_TEXT_SIZE]; /* for the debug log; "" on this node */
    struct session session;
    TAILQ_ENTRY(connection) all;
    STAILQ_ENTRY(connection) next_ready;
};

struct hub {
    int epoll;
    struct key key;
    double silence, beat, next_sweep;
    bool lasting, heard_beat;
    size_t strangers, max_strangers;
    TAILQ_HEAD(, connection) connections; /* oldest first */
    STAILQ_HEAD(, connection) ready;
    json_t *message;
};

struct hub *hub_create(const struct key *key, double silence, size_t max_strangers)
{
    struct hub *hub = must_calloc(1, sizeof(*hub));
    hub->epoll = epoll_create1(EPOLL_CLOEXEC);
    hub->key = *key;
    hub->silence = silence;
    hub->beat = silence / 4 < LONGEST_BEAT_SECONDS ? silence / 4 : LONGEST_BEAT_SECONDS;
    hub->max_strangers = max_strangers;
    TAILQ_INIT(&hub->connections);
    STAILQ_INIT(&hub->ready);
    return hub;
}

void hub_set_beat(struct hub *hub, double seconds)
{
    hub->beat = seconds;
    hub->lasting = true;
}

static void enqueue(struct connection *connection)
{
    if (!connection->queued)
        STAILQ_INSERT_TAIL(&connection->hub->ready, connection, next_ready);
    connection->queued = true;
}

static void release_fd(struct connection *connection)
{
    if (connection->fd < 0)
        return;
    epoll_ctl(connection->hub->epoll, EPOLL_CTL_DEL, connection->fd, NULL);
    if (connection->role != ROLE_WATCH)
        close(connection->fd);
    connection->fd = -1;
}

void connection_close(struct connection *connection)
{
    if (!connection || connection->closed)
        return;
    release_fd(connection);
    session_clear(&connection->session);
    connection->hub->strangers -= connection->stranger;
    connection->stranger = false;
    connection->closed = true;
}

static void end_connection(struct connection *connection, enum connection_end end, int error)
{
    if (connection->ended || connection->closed)
        return;
    release_fd(connection);
    connection->ended = true;
    connection->end = end;
    connection->error = error;
    enqueue(connection);
}

static struct connection *add(struct hub *hub, int fd, enum role role, int tag)
{
    struct connection *connection = must_calloc(1, sizeof(*connection));
    *connection = (struct connection){.hub = hub, .role = role, .fd = fd, .tag = tag};
    connection->heard = connection->spoke = clock_awake();
    connection->connecting = connection->wants_output = role == ROLE_DIALLED;
    struct net_address own = {.length = sizeof(own.local)};
    connection->local = getsockname(fd, &own.any, &own.length) == 0 && own.any.sa_family == AF_UNIX;
    TAILQ_INSERT_TAIL(&hub->connections, connection, all);
    struct epoll_event wanted = {connection->connecting ? EPOLLOUT : EPOLLIN, {.ptr = connection}};
    if (fd >= 0 && epoll_ctl(hub->epoll, EPOLL_CTL_ADD, fd, &wanted) < 0)
        end_connection(connection, END_UNREACHABLE, errno);
    return connection;
}

static void flush(struct connection *connection)
{
    const struct text *output = &connection->session.output;
    size_t done = 0;
    while (connection->fd >= 0 && done < output->length) {
        size_t piece = output->length - done;
        if (!connection->local && piece > PIECE_BYTES)
            piece = PIECE_BYTES;
        ssize_t sent = send(connection->fd, output->data + done, piece, MSG_NOSIGNAL | MSG_EOR);
        if (sent < 0 && errno == EAGAIN)
            break;
        /* After an error the output is dropped; reading finds the end, after any last words. */
        done = sent < 0 ? output->length : done + (size_t)sent;
    }
    session_sent(&connection->session, done);
    bool wants_output = output->length > 0;
    if (connection->fd >= 0 && wants_output != connection->wants_output) {
        struct epoll_event wanted = {EPOLLIN | (wants_output ? EPOLLOUT : 0), {.ptr = connection}};
        epoll_ctl(connection->hub->epoll, EPOLL_CTL_MOD, connection->fd, &wanted);
        connection->wants_output = wants_output;
    }
}

static struct connection *add_session(struct hub *hub, int fd, enum role role, bool server, int tag)
{
    struct connection *connection = add(hub, fd, role, tag);
    session_start(&connection->session, &hub->key, server);
    if (server)
        flush(connection);
    return connection;
}

void hub_listen(struct hub *hub, int fd, int tag)
{
    add(hub, fd, ROLE_LISTENER, tag);
}

void hub_stop_listening(struct hub *hub)
{
    for (struct connection *connection = TAILQ_FIRST(&hub->connections); connection;
         connection = TAILQ_NEXT(connection, all))
        if (connection->role == ROLE_LISTENER)
            connection_close(connection);
}

void hub_watch(struct hub *hub, int fd, int tag)
{
    add(hub, fd, ROLE_WATCH, tag);
}

void hub_wake_on(struct hub *hub, int fd)
{
    struct epoll_event once = {EPOLLIN | EPOLLONESHOT, {NULL}};
    if (epoll_ctl(hub->epoll, EPOLL_CTL_ADD, fd, &once) != 0) /* it has been waited for before */
        epoll_ctl(hub->epoll, EPOLL_CTL_MOD, fd, &once);
}

void hub_unwatch(struct hub *hub, int fd)
{
    for (struct connection *connection = TAILQ_FIRST(&hub->connections); connection;
         connection = TAILQ_NEXT(connection, all))
        if (connection->role == ROLE_WATCH && connection->fd == fd)
            connection_close(connection);
}

struct connection *hub_adopt(struct hub *hub, int fd, bool server, int tag)
{
    return add_session(hub, fd, ROLE_ADOPTED, server, tag);
}

struct connection *hub_dial(struct hub *hub, const struct net_address *address, int tag)
{
    int fd = net_connect(address), error = errno;
    struct connection *connection = add_session(hub, fd, ROLE_DIALLED, false, tag);
    if (debug_is_on() && address->any.sa_family != AF_UNIX) {
        net_format(&address->any, connection->peer);
        debug_log("connecting to %s, port %d", connection->peer, ntohs(address->v4.sin_port));
    }
    if (fd < 0)
        end_connection(connection, END_UNREACHABLE, error);
    return connection;
}

static void drop_oldest_stranger(struct hub *hub)
{
    struct connection *connection = TAILQ_FIRST(&hub->connections);
    while (connection && !connection->stranger)
        connection = TAILQ_NEXT(connection, all);
    connection_close(connection);
}

static void accept_some(struct connection *listener)
{
    struct hub *hub = listener->hub;
    for (int turn = 0; turn < 32; turn++) {
        int fd = net_accept(listener->fd);
        if (fd < 0 ? errno == EMFILE : hub->strangers >= hub->max_strangers)
            drop_oldest_stranger(hub);
        if (fd < 0)
            return;
        add_session(hub, fd, ROLE_ACCEPTED, true, listener->tag)->stranger = true;
        hub->strangers++;
    }
}

static void receive(struct connection *connection)
{
    char chunk[65536];
    size_t most = connection->session.state == SESSION_OPEN ? sizeof(chunk) : 256;
    ssize_t got = recv(connection->fd, chunk, most, 0);
    if (got > 0) {
        text_append(&connection->session.input, chunk, (size_t)got);
        enqueue(connection);
    } else if (got == 0 || errno != EAGAIN) {
        int error = got ? errno : ECONNRESET;
        connection->acknowledged =
            got == 0 || net_acknowledged_within(connection->fd, 2 * connection->hub->beat);
        end_connection(connection, END_CLOSED, error);
    }
}

static void serve(struct connection *connection, uint32_t events)
{
    if (connection->fd < 0)
        return;
    if (connection->role == ROLE_WATCH) {
        enqueue(connection);
    } else if (connection->role == ROLE_LISTENER) {
        accept_some(connection);
    } else if (connection->connecting) {
        int error = net_connect_error(connection->fd);
        connection->connecting = false;
        if (error)
            end_connection(connection, END_UNREACHABLE, error);
        flush(connection);
    } else {
        if (events & EPOLLOUT)
            flush(connection);
        if (events & ~(uint32_t)EPOLLOUT)
            receive(connection);
    }
}

static void sweep(struct hub *hub, double now)
{
    for (struct connection *connection = TAILQ_FIRST(&hub->connections), *next; connection;
         connection = next) {
        next = TAILQ_NEXT(connection, all);
        if (connection->closed && !connection->queued) {
            TAILQ_REMOVE(&hub->connections, connection, all);
            free(connection);
        } else if (connection->fd < 0 || connection->role == ROLE_LISTENER ||
                   connection->role == ROLE_WATCH) {
            continue;
        } else if (now - connection->heard > hub->silence) {
            /* A thread that was itself kept waiting must not blame a peer whose word is there. */
            if (!connection->connecting && !connection->queued)
                receive(connection);
            connection->acknowledged = net_acknowledged_within(connection->fd, hub->silence / 2);
            if (!connection->queued)
                end_connection(connection, END_SILENT, ETIMEDOUT);
        } else if (connection->session.state == SESSION_OPEN &&
                   now - connection->spoke > hub->beat) {
            connection_send(connection, NULL);
        }
    }
    hub->next_sweep = now + SWEEP_SECONDS;
}

static const char *peer_of(const struct connection *connection)
{
    return *connection->peer ? connection->peer : "this node";
}

/* A message may hold a secret, so only its kind is logged. */
static void log_message(const char *verb, const struct connection *connection,
                        const json_t *message)
{
    const char *kind = debug_is_on() ? json_string_value(json_object_get(message, "op")) : NULL;
    if (kind)
        debug_log("message %s %s %s", kind, verb, peer_of(connection));
}

static bool report_end(struct connection *connection, struct hub_event *event)
{
    bool opened = connection->session.state == SESSION_OPEN, stranger = connection->stranger;
    bool proof_sent = connection->session.state == SESSION_AWAITS_PROOF;
    event->kind = HUB_LOST;
    event->end = connection->end;
    event->error = connection->error;
    event->acknowledged = connection->acknowledged;
    if (!opened && connection->role == ROLE_DIALLED)
        event->end = proof_sent && connection->end == END_CLOSED ? END_REJECTED : END_UNREACHABLE;
    static const char *const ends[] = {[END_CLOSED] = "was closed",
                                       [END_SILENT] = "has fallen silent",
                                       [END_DAMAGED] = "has damaged data",
                                       [END_REJECTED] = "was refused for its key"};
    if (!stranger && event->end == END_UNREACHABLE)
        debug_log("a connection with %s has failed: %s", peer_of(connection),
                  strerror(event->error));
    else if (!stranger)
        debug_log("a connection with %s %s", peer_of(connection), ends[event->end]);
    connection_close(connection);
    return !stranger;
}

/* Whether the connection has an event. If it has none, it is done until more input comes. */
static bool next_event_of(struct connection *connection, struct hub_event *event)
{
    struct hub *hub = connection->hub;
    *event =
        (struct hub_event){.kind = HUB_READABLE, .tag = connection->tag, .connection = connection};
    if (connection->role == ROLE_WATCH)
        return true;
    for (;;) {
        enum session_step step = session_read(&connection->session, &hub->message);
        flush(connection);
        if (step == SESSION_NEEDS_INPUT)
            return connection->ended && report_end(connection, event);
        if (step == SESSION_STRANGER || step == SESSION_DAMAGED) {
            connection->end = END_DAMAGED;
            connection->error = EPROTO;
            return report_end(connection, event);
        }
        connection->heard = clock_awake();
        hub->strangers -= connection->stranger;
        connection->stranger = false;
        hub->heard_beat = step == SESSION_HEARTBEAT;
        if (step == SESSION_OPENED && debug_is_on() && !*connection->peer)
            net_peer_address(connection->fd, connection->peer);
        if (step == SESSION_MESSAGE)
            log_message("from", connection, hub->message);
        if (step != SESSION_HEARTBEAT) {
            event->kind = step == SESSION_OPENED ? HUB_OPENED : HUB_MESSAGE;
            event->message = hub->message;
            enqueue(connection);
            return true;
        }
    }
}

static bool next_queued_event(struct hub *hub, struct hub_event *event)
{
    for (struct connection *connection; (connection = STAILQ_FIRST(&hub->ready));) {
        STAILQ_REMOVE_HEAD(&hub->ready, next_ready);
        connection->queued = false;
        if (!connection->closed && next_event_of(connection, event))
            return true;
    }
    return false;
}

struct hub_event hub_next(struct hub *hub, double deadline)
{
    json_decref(hub->message);
    hub->message = NULL;
    double now = clock_awake();
    if (now >= hub->next_sweep)
        sweep(hub, now);
    if (deadline > hub->next_sweep)
        deadline = hub->next_sweep;

    struct hub_event event;
    int count = 0;
    for (bool waited = false; !next_queued_event(hub, &event); waited = true) {
        struct epoll_event events[64];
        int ms = clock_poll_ms(deadline);
        if (waited && ms == 0)
            return (struct hub_event){.kind = HUB_IDLE};
        /* Waking for each of thousands of heartbeats would cost more than reading them. */
        if (hub->lasting && hub->heard_beat && count < (int)COUNT_OF(events))
            poll(NULL, 0, ms < NAP_MS ? ms : NAP_MS);
        hub->heard_beat = false;
        count = epoll_wait(hub->epoll, events, COUNT_OF(events), clock_poll_ms(deadline));
        for (int i = 0; i < count; i++) {
            if (events[i].data.ptr)
                serve(events[i].data.ptr, events[i].events);
            else
                deadline = now;
        }
    }
    return event;
}

void hub_destroy(struct hub *hub)
{
    if (!hub)
        return;
    for (struct connection *connection = TAILQ_FIRST(&hub->connections), *next; connection;
         connection = next) {
        next = TAILQ_NEXT(connection, all);
        connection_close(connection);
        free(connection);
    }
    json_decref(hub->message);
    close(hub->epoll);
    free(hub);
}

void connection_send(struct connection *connection, const json_t *message)
{
    if (!connection || connection->fd < 0)
        return;
    log_message("to", connection, message);
    if (!session_write(&connection->session, message))
        end_connection(connection, END_DAMAGED, EMSGSIZE);
    connection->spoke = clock_awake();
    flush(connection);
}

void connection_give(struct connection *connection, json_t *message)
{
    connection_send(connection, message);
    json_decref(message);
}

void connection_set_tag(struct connection *connection, int tag)
{
    connection->tag = tag;
}

int connection_fd(const struct connection *connection)
{
    return connection->fd;
}

double connection_quiet(const struct connection *connection)
{
    return clock_awake() - connection->heard;
}
