/* hub.c - one thread's control links, on epoll.
 *
 * Everything that the hub knows is a `struct link`, listeners and watches too. Links with input
 * to parse or an end to report wait in a queue, and closed ones are freed only by the periodic
 * sweep, so an event costs the same however many links there are. */
#include "preflight/control/hub.h"
#include "common/clock.h"
#include "preflight/control/session.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/queue.h>
#include <unistd.h>

/* Control messages travel in small packets, so that a link which loses large ones can still carry
 * the diagnosis. MSG_EOR keeps TCP from joining the pieces. */
#define PIECE_BYTES 448
#define SWEEP_SECONDS 0.25
#define LONGEST_BEAT_SECONDS 1.0

enum role { ROLE_DIALLED, ROLE_ADOPTED, ROLE_ACCEPTED, ROLE_LISTENER, ROLE_WATCH };

struct link {
    struct hub *hub;
    enum role role;
    int fd, tag;
    bool local, connecting, wants_output, queued;
    bool stranger; /* accepted, and yet to prove the key */
    bool ended;    /* its loss is reported once its input is used up */
    bool closed;
    enum link_end end;
    int error;
    double heard, spoke;
    struct session session;
    TAILQ_ENTRY(link) all;
    STAILQ_ENTRY(link) next_ready;
};

struct hub {
    int epoll;
    struct key key;
    double silence, next_sweep;
    size_t strangers, max_strangers;
    TAILQ_HEAD(, link) links; /* oldest first */
    STAILQ_HEAD(, link) ready;
    json_t *message;
};

struct hub *hub_create(const struct key *key, double silence, size_t max_strangers)
{
    struct hub *hub = must_calloc(1, sizeof(*hub));
    hub->epoll = epoll_create1(EPOLL_CLOEXEC);
    hub->key = *key;
    hub->silence = silence;
    hub->max_strangers = max_strangers;
    TAILQ_INIT(&hub->links);
    STAILQ_INIT(&hub->ready);
    return hub;
}

static void enqueue(struct link *link)
{
    if (!link->queued)
        STAILQ_INSERT_TAIL(&link->hub->ready, link, next_ready);
    link->queued = true;
}

static void release_fd(struct link *link)
{
    if (link->fd < 0)
        return;
    epoll_ctl(link->hub->epoll, EPOLL_CTL_DEL, link->fd, NULL);
    if (link->role != ROLE_WATCH)
        close(link->fd);
    link->fd = -1;
}

void link_close(struct link *link)
{
    if (!link || link->closed)
        return;
    release_fd(link);
    session_clear(&link->session);
    link->hub->strangers -= link->stranger;
    link->stranger = false;
    link->closed = true;
}

static void end_link(struct link *link, enum link_end end, int error)
{
    if (link->ended || link->closed)
        return;
    release_fd(link);
    link->ended = true;
    link->end = end;
    link->error = error;
    enqueue(link);
}

static struct link *add(struct hub *hub, int fd, enum role role, int tag)
{
    struct link *link = must_calloc(1, sizeof(*link));
    *link = (struct link){.hub = hub, .role = role, .fd = fd, .tag = tag};
    link->heard = link->spoke = clock_awake();
    link->connecting = link->wants_output = role == ROLE_DIALLED;
    struct net_address own = {.length = sizeof(own.local)};
    link->local = getsockname(fd, &own.any, &own.length) == 0 && own.any.sa_family == AF_UNIX;
    TAILQ_INSERT_TAIL(&hub->links, link, all);
    struct epoll_event wanted = {link->connecting ? EPOLLOUT : EPOLLIN, {.ptr = link}};
    if (fd >= 0 && epoll_ctl(hub->epoll, EPOLL_CTL_ADD, fd, &wanted) < 0)
        end_link(link, END_UNREACHABLE, errno);
    return link;
}

static void flush(struct link *link)
{
    const struct text *output = &link->session.output;
    size_t done = 0;
    while (link->fd >= 0 && done < output->length) {
        size_t piece = output->length - done;
        if (!link->local && piece > PIECE_BYTES)
            piece = PIECE_BYTES;
        ssize_t sent = send(link->fd, output->data + done, piece, MSG_NOSIGNAL | MSG_EOR);
        if (sent < 0 && errno == EAGAIN)
            break;
        /* After an error the output is dropped; reading finds the end, after any last words. */
        done = sent < 0 ? output->length : done + (size_t)sent;
    }
    session_sent(&link->session, done);
    bool wants_output = output->length > 0;
    if (link->fd >= 0 && wants_output != link->wants_output) {
        struct epoll_event wanted = {EPOLLIN | (wants_output ? EPOLLOUT : 0), {.ptr = link}};
        epoll_ctl(link->hub->epoll, EPOLL_CTL_MOD, link->fd, &wanted);
        link->wants_output = wants_output;
    }
}

static struct link *add_session(struct hub *hub, int fd, enum role role, bool server, int tag)
{
    struct link *link = add(hub, fd, role, tag);
    session_start(&link->session, &hub->key, server);
    if (server)
        flush(link);
    return link;
}

void hub_listen(struct hub *hub, int fd, int tag)
{
    add(hub, fd, ROLE_LISTENER, tag);
}

void hub_stop_listening(struct hub *hub)
{
    for (struct link *link = TAILQ_FIRST(&hub->links); link; link = TAILQ_NEXT(link, all))
        if (link->role == ROLE_LISTENER)
            link_close(link);
}

void hub_watch(struct hub *hub, int fd, int tag)
{
    add(hub, fd, ROLE_WATCH, tag);
}

void hub_unwatch(struct hub *hub, int fd)
{
    for (struct link *link = TAILQ_FIRST(&hub->links); link; link = TAILQ_NEXT(link, all))
        if (link->role == ROLE_WATCH && link->fd == fd)
            link_close(link);
}

struct link *hub_adopt(struct hub *hub, int fd, bool server, int tag)
{
    return add_session(hub, fd, ROLE_ADOPTED, server, tag);
}

struct link *hub_dial(struct hub *hub, const struct net_address *address, int tag)
{
    int fd = net_connect(address), error = errno;
    struct link *link = add_session(hub, fd, ROLE_DIALLED, false, tag);
    if (fd < 0)
        end_link(link, END_UNREACHABLE, error);
    return link;
}

static void drop_oldest_stranger(struct hub *hub)
{
    struct link *link = TAILQ_FIRST(&hub->links);
    while (link && !link->stranger)
        link = TAILQ_NEXT(link, all);
    link_close(link);
}

static void accept_some(struct link *listener)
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

static void receive(struct link *link)
{
    char chunk[65536];
    size_t most = link->session.state == SESSION_OPEN ? sizeof(chunk) : 256;
    ssize_t got = recv(link->fd, chunk, most, 0);
    if (got > 0) {
        text_append(&link->session.input, chunk, (size_t)got);
        enqueue(link);
    } else if (got == 0 || errno != EAGAIN) {
        end_link(link, END_CLOSED, got ? errno : ECONNRESET);
    }
}

static void serve(struct link *link, uint32_t events)
{
    if (link->fd < 0)
        return;
    if (link->role == ROLE_WATCH) {
        enqueue(link);
    } else if (link->role == ROLE_LISTENER) {
        accept_some(link);
    } else if (link->connecting) {
        int error = net_connect_error(link->fd);
        link->connecting = false;
        if (error)
            end_link(link, END_UNREACHABLE, error);
        flush(link);
    } else {
        if (events & EPOLLOUT)
            flush(link);
        if (events & ~(uint32_t)EPOLLOUT)
            receive(link);
    }
}

static void sweep(struct hub *hub, double now)
{
    double beat = hub->silence / 4 < LONGEST_BEAT_SECONDS ? hub->silence / 4 : LONGEST_BEAT_SECONDS;
    for (struct link *link = TAILQ_FIRST(&hub->links), *next; link; link = next) {
        next = TAILQ_NEXT(link, all);
        if (link->closed && !link->queued) {
            TAILQ_REMOVE(&hub->links, link, all);
            free(link);
        } else if (link->fd < 0 || link->role == ROLE_LISTENER || link->role == ROLE_WATCH) {
            continue;
        } else if (now - link->heard > hub->silence) {
            /* A thread that was itself kept waiting must not blame a peer whose word is there. */
            if (!link->connecting && !link->queued)
                receive(link);
            if (!link->queued)
                end_link(link, END_SILENT, ETIMEDOUT);
        } else if (link->session.state == SESSION_OPEN && now - link->spoke > beat) {
            link_send(link, NULL);
        }
    }
    hub->next_sweep = now + SWEEP_SECONDS;
}

static bool report_end(struct link *link, struct hub_event *event)
{
    bool opened = link->session.state == SESSION_OPEN, stranger = link->stranger;
    bool proof_sent = link->session.state == SESSION_AWAITS_PROOF;
    event->kind = HUB_LOST;
    event->end = link->end;
    event->error = link->error;
    if (!opened && link->role == ROLE_DIALLED)
        event->end = proof_sent && link->end == END_CLOSED ? END_REJECTED : END_UNREACHABLE;
    link_close(link);
    return !stranger;
}

/* Whether the link has an event. If it has none, it is done until more input comes. */
static bool next_event_of(struct link *link, struct hub_event *event)
{
    struct hub *hub = link->hub;
    *event = (struct hub_event){.kind = HUB_READABLE, .tag = link->tag, .link = link};
    if (link->role == ROLE_WATCH)
        return true;
    for (;;) {
        enum session_step step = session_read(&link->session, &hub->message);
        flush(link);
        if (step == SESSION_NEEDS_INPUT)
            return link->ended && report_end(link, event);
        if (step == SESSION_STRANGER || step == SESSION_DAMAGED) {
            link->end = END_DAMAGED;
            link->error = EPROTO;
            return report_end(link, event);
        }
        link->heard = clock_awake();
        hub->strangers -= link->stranger;
        link->stranger = false;
        if (step != SESSION_HEARTBEAT) {
            event->kind = step == SESSION_OPENED ? HUB_OPENED : HUB_MESSAGE;
            event->message = hub->message;
            enqueue(link);
            return true;
        }
    }
}

static bool next_queued_event(struct hub *hub, struct hub_event *event)
{
    for (struct link *link; (link = STAILQ_FIRST(&hub->ready));) {
        STAILQ_REMOVE_HEAD(&hub->ready, next_ready);
        link->queued = false;
        if (!link->closed && next_event_of(link, event))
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
    for (bool waited = false; !next_queued_event(hub, &event); waited = true) {
        struct epoll_event events[64];
        int ms = clock_poll_ms(deadline);
        if (waited && ms == 0)
            return (struct hub_event){.kind = HUB_IDLE};
        int count = epoll_wait(hub->epoll, events, COUNT_OF(events), ms);
        for (int i = 0; i < count; i++)
            serve(events[i].data.ptr, events[i].events);
    }
    return event;
}

void hub_destroy(struct hub *hub)
{
    if (!hub)
        return;
    for (struct link *link = TAILQ_FIRST(&hub->links), *next; link; link = next) {
        next = TAILQ_NEXT(link, all);
        link_close(link);
        free(link);
    }
    json_decref(hub->message);
    close(hub->epoll);
    free(hub);
}

void link_send(struct link *link, const json_t *message)
{
    if (!link || link->fd < 0)
        return;
    if (!session_write(&link->session, message))
        end_link(link, END_DAMAGED, EMSGSIZE);
    link->spoke = clock_awake();
    flush(link);
}

void link_give(struct link *link, json_t *message)
{
    link_send(link, message);
    json_decref(message);
}

void link_set_tag(struct link *link, int tag)
{
    link->tag = tag;
}

int link_fd(const struct link *link)
{
    return link->fd;
}
