/* server.c - the thread behind a node's data port.
 *
 * Whoever connects is a stranger until a valid greeting has come, and no more than a greeting is
 * read from a stranger. When there are too many, the oldest goes; a peer that is hit by that dials
 * again. A reach test is answered here. A stream is put aside for the thread that carries out
 * orders, which may get its own order a little later. Nothing here blocks but the one poll().
 *
 * This end never closes in the orderly way, which would leave its port in TIME_WAIT. */
#include "checks/host/greeting.h"
#include "checks/host/server.h"
#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/net/net.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

#define STRANGER_SECONDS 5.0
#define IDLE_SECONDS 600.0 /* for a peer, whose own patience normally ends first */
#define ACCEPT_PAUSE_SECONDS 0.05

enum {
    ACCEPTS_PER_TURN = 32,
    MAX_STREAMS = 32,
    READ_BYTES = 32768,
    POLL_STOP = 0,
    POLL_LISTENER,
    POLL_GUESTS,
};

struct guest {
    int fd; /* -1 once it is gone */
    bool proven, changed;
    size_t received; /* of the greeting, and then of the large message */
    double deadline;
    unsigned char greeting[GREETING_BYTES];
};

struct stream {
    int fd;
    uint32_t from, tag;
};

struct last_ticket {
    uint32_t node, ticket;
};

struct server {
    const unsigned char *key;
    const struct pattern *pattern;
    uint32_t node;
    int listener, stop;
    pthread_t thread;

    /* The thread's own. */
    struct guest guests[SERVER_MAX_GUESTS]; /* oldest first */
    size_t guest_count;
    struct last_ticket *tickets;
    size_t ticket_count;
    double accept_from;

    pthread_mutex_t lock;
    pthread_cond_t stream_came;
    struct stream streams[MAX_STREAMS]; /* oldest first; under `lock` */
    size_t stream_count;
};

static void drop(struct guest *guest)
{
    net_reset(guest->fd);
    guest->fd = -1;
}

static int remove_stream(struct server *server, size_t index)
{
    int fd = server->streams[index].fd;
    server->stream_count--;
    for (size_t i = index; i < server->stream_count; i++)
        server->streams[i] = server->streams[i + 1];
    return fd;
}

static void put_stream_aside(struct server *server, int fd, const struct greeting *greeting)
{
    pthread_mutex_lock(&server->lock);
    if (server->stream_count == MAX_STREAMS)
        net_reset(remove_stream(server, 0));
    server->streams[server->stream_count++] = (struct stream){fd, greeting->from, greeting->tag};
    pthread_mutex_unlock(&server->lock);
    pthread_cond_signal(&server->stream_came);
}

/* False for a greeting that was heard before, or that a later one has overtaken. */
static bool use_ticket(struct server *server, const struct greeting *greeting)
{
    for (size_t i = 0; i < server->ticket_count; i++) {
        struct last_ticket *last = &server->tickets[i];
        if (last->node != greeting->from)
            continue;
        if (greeting->ticket <= last->ticket)
            return false;
        last->ticket = greeting->ticket;
        return true;
    }
    server->tickets = must_grow(server->tickets, server->ticket_count, sizeof(*server->tickets));
    server->tickets[server->ticket_count++] =
        (struct last_ticket){greeting->from, greeting->ticket};
    return true;
}

/* Returns the number of bytes read, and drops the guest if it has closed or failed. */
static size_t read_from(struct guest *guest, void *bytes, size_t length)
{
    ssize_t got = recv(guest->fd, bytes, length, 0);
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
        drop(guest);
    return got > 0 ? (size_t)got : 0;
}

/* A few bytes always fit the socket's empty buffer. */
static bool reply(struct guest *guest, const void *bytes, size_t length)
{
    if (send(guest->fd, bytes, length, MSG_NOSIGNAL) != (ssize_t)length)
        drop(guest);
    return guest->fd >= 0;
}

static void hear_greeting(struct server *server, struct guest *guest)
{
    guest->received +=
        read_from(guest, guest->greeting + guest->received, GREETING_BYTES - guest->received);
    if (guest->fd < 0)
        return;
    struct greeting greeting;
    enum greeting_outcome outcome =
        greeting_parse(server->key, guest->greeting, guest->received, &greeting);
    if (outcome == GREETING_INCOMPLETE)
        return;
    if (outcome == GREETING_REFUSED || greeting.to != server->node ||
        !use_ticket(server, &greeting)) {
        drop(guest);
        return;
    }

    unsigned char welcome[WELCOME_BYTES];
    greeting_welcome(server->key, guest->greeting, welcome);
    if (!reply(guest, welcome, sizeof(welcome)))
        return;
    if (greeting.purpose == PURPOSE_STREAM) {
        put_stream_aside(server, guest->fd, &greeting);
        guest->fd = -1;
        return;
    }
    guest->proven = true;
    guest->received = 0;
    guest->deadline = clock_awake() + IDLE_SECONDS;
}

static void hear_large_message(struct server *server, struct guest *guest)
{
    unsigned char bytes[READ_BYTES];
    for (size_t got; guest->fd >= 0 && (got = read_from(guest, bytes, sizeof(bytes))) > 0;) {
        guest->changed |= !pattern_matches(server->pattern, guest->received, bytes, got);
        guest->received += got;
        unsigned char verdict = guest->changed ? PATTERN_CHANGED : PATTERN_INTACT;
        if (guest->received > PATTERN_PERIOD)
            drop(guest);
        else if (guest->received == PATTERN_PERIOD)
            reply(guest, &verdict, sizeof(verdict));
    }
}

/* Closes the gaps in the list, and returns how many strangers remain. */
static size_t sweep(struct server *server)
{
    size_t kept = 0, strangers = 0;
    double now = clock_awake();
    for (size_t i = 0; i < server->guest_count; i++) {
        struct guest *guest = &server->guests[i];
        if (guest->fd >= 0 && now >= guest->deadline)
            drop(guest);
        if (guest->fd < 0)
            continue;
        strangers += !guest->proven;
        server->guests[kept++] = *guest;
    }
    server->guest_count = kept;
    return strangers;
}

static bool drop_oldest_stranger(struct server *server)
{
    for (size_t i = 0; i < server->guest_count; i++) {
        if (!server->guests[i].proven) {
            drop(&server->guests[i]);
            sweep(server);
            return true;
        }
    }
    return false;
}

static void accept_guests(struct server *server)
{
    for (int turn = 0; turn < ACCEPTS_PER_TURN; turn++) {
        size_t strangers = sweep(server);
        struct guest guest = {.fd = net_accept(server->listener),
                              .deadline = clock_awake() + STRANGER_SECONDS};
        if (guest.fd < 0) {
            /* Out of descriptors or memory, the listener stays readable: do not spin on it. */
            if (errno != EAGAIN && errno != ECONNABORTED && !drop_oldest_stranger(server))
                server->accept_from = clock_awake() + ACCEPT_PAUSE_SECONDS;
            return;
        }
        hear_greeting(server, &guest);
        if (guest.fd < 0)
            continue;
        bool full = server->guest_count == SERVER_MAX_GUESTS ||
                    (!guest.proven && strangers >= SERVER_MAX_STRANGERS);
        if (full && !drop_oldest_stranger(server))
            drop(&guest);
        else
            server->guests[server->guest_count++] = guest;
    }
}

static void *serve(void *argument)
{
    struct server *server = argument;
    struct pollfd polls[POLL_GUESTS + SERVER_MAX_GUESTS];
    for (;;) {
        sweep(server);
        double now = clock_awake();
        bool paused = now < server->accept_from;
        polls[POLL_STOP] = (struct pollfd){.fd = server->stop, .events = POLLIN};
        polls[POLL_LISTENER] = (struct pollfd){paused ? -1 : server->listener, POLLIN, 0};
        for (size_t i = 0; i < server->guest_count; i++)
            polls[POLL_GUESTS + i] = (struct pollfd){.fd = server->guests[i].fd, .events = POLLIN};

        int ms = clock_poll_ms(paused ? server->accept_from : now + STRANGER_SECONDS);
        poll(polls, POLL_GUESTS + server->guest_count, paused || server->guest_count ? ms : -1);
        if (polls[POLL_STOP].revents)
            return NULL;
        for (size_t i = 0; i < server->guest_count; i++) {
            struct guest *guest = &server->guests[i];
            if (polls[POLL_GUESTS + i].revents)
                (guest->proven ? hear_large_message : hear_greeting)(server, guest);
        }
        if (polls[POLL_LISTENER].revents)
            accept_guests(server);
    }
}

/* Signals are for the threads that expect them. Returns 0 or an errno value. */
static int start_thread(struct server *server)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&server->thread, NULL, serve, server);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

static void release(struct server *server)
{
    for (size_t i = 0; i < server->guest_count; i++)
        if (server->guests[i].fd >= 0)
            drop(&server->guests[i]);
    for (size_t i = 0; i < server->stream_count; i++)
        net_reset(server->streams[i].fd);
    if (server->stop >= 0)
        close(server->stop);
    if (server->listener >= 0)
        close(server->listener);
    pthread_cond_destroy(&server->stream_came);
    pthread_mutex_destroy(&server->lock);
    free(server->tickets);
    free(server);
}

struct server *server_create(const unsigned char key[HOSTNET_KEY_BYTES],
                             const struct pattern *pattern, int node, int listener)
{
    struct server *server = must_calloc(1, sizeof(*server));
    server->key = key;
    server->pattern = pattern;
    server->node = (uint32_t)node;
    server->listener = listener;

    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&server->stream_came, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_mutex_init(&server->lock, NULL);

    server->stop = eventfd(0, EFD_CLOEXEC);
    int error;
    if (listener < 0)
        error = EBADF;
    else if (server->stop < 0)
        error = errno;
    else
        error = start_thread(server);
    if (!error)
        return server;
    release(server);
    errno = error;
    return NULL;
}

static int find_stream(struct server *server, int from, int tag)
{
    for (size_t i = 0; i < server->stream_count; i++)
        if (server->streams[i].from == (uint32_t)from && server->streams[i].tag == (uint32_t)tag)
            return remove_stream(server, i);
    return -1;
}

int server_take_stream(struct server *server, int from, int tag, double deadline)
{
    pthread_mutex_lock(&server->lock);
    int fd, ms;
    while ((fd = find_stream(server, from, tag)) < 0 && (ms = clock_poll_ms(deadline)) > 0) {
        double until = clock_now() + ms / 1e3;
        struct timespec when = {.tv_sec = (time_t)until};
        when.tv_nsec = (long)((until - (double)when.tv_sec) * 1e9);
        pthread_cond_timedwait(&server->stream_came, &server->lock, &when);
    }
    pthread_mutex_unlock(&server->lock);
    return fd;
}

void server_destroy(struct server *server)
{
    if (!server)
        return;
    eventfd_write(server->stop, 1);
    pthread_join(server->thread, NULL);
    release(server);
}
