/* hub.h - one thread's control connections, and whatever else it waits for, as a stream of events.
 */
#pragma once

#include "common/net/key.h"
#include "common/net/net.h"

#include <jansson.h>

struct hub;
struct connection;

enum hub_event_kind {
    HUB_IDLE,     /* nothing happened for a moment; look at the clock */
    HUB_OPENED,   /* a connection's peer has proved that it holds the key */
    HUB_MESSAGE,  /* `message` is valid until the next event */
    HUB_LOST,     /* `connection` is valid until the next event */
    HUB_READABLE, /* a watched descriptor */
};

enum connection_end {
    END_CLOSED,      /* the peer went away */
    END_SILENT,      /* it stopped answering */
    END_DAMAGED,     /* its bytes arrived changed */
    END_UNREACHABLE, /* a dialled connection got no connection, or not to one of us; see `error` */
    END_REJECTED,    /* a dialled connection found one of us with another key */
};

struct hub_event {
    enum hub_event_kind kind;
    int tag; /* the connection's or the watch's */
    struct connection *connection;
    json_t *message;
    enum connection_end end;
    int error;
    bool acknowledged; /* with END_SILENT or END_CLOSED: the peer's kernel answered to the end */
};

/* A connection whose peer is not heard for `silence` seconds is lost; heartbeats keep idle ones
 * alive, provided that both owners keep calling hub_next(). Of the peers that come to a listener
 * and have not proved the key, `max_strangers` are kept, and none of them ever causes an event. */
struct hub *hub_create(const struct key *key, double silence, size_t max_strangers);

/* For links that last: heartbeats go every `seconds`, and not at least once a second. An
 * event that follows one may be 20 ms late. */
void hub_set_beat(struct hub *hub, double seconds);

/* Closes all connections and listeners. Watched descriptors stay their owners'. */
void hub_destroy(struct hub *hub);

/* These take over `fd`. Connections that come from a listener start with its tag. */
void hub_listen(struct hub *hub, int fd, int tag);
struct connection *hub_adopt(struct hub *hub, int fd, bool server, int tag);

/* Closes all listeners; the connections that came from them stay. */
void hub_stop_listening(struct hub *hub);

/* Never NULL: a failure comes as HUB_LOST. */
struct connection *hub_dial(struct hub *hub, const struct net_address *address, int tag);

void hub_watch(struct hub *hub, int fd, int tag);
void hub_unwatch(struct hub *hub, int fd);

/* Has hub_next() return once when `fd` becomes readable. Closing `fd` undoes it. */
void hub_wake_on(struct hub *hub, int fd);

/* Returns by the clock_awake() `deadline`, and in any case within a quarter of a second. */
struct hub_event hub_next(struct hub *hub, double deadline);

/* Queues a message on an open connection. It borrows the message; connection_give() consumes it.
 * Both do nothing on a NULL connection. */
void connection_send(struct connection *connection, const json_t *message);
void connection_give(struct connection *connection, json_t *message);

/* Closes a connection, with no further event. Safe on NULL. */
void connection_close(struct connection *connection);

void connection_set_tag(struct connection *connection, int tag);
int connection_fd(const struct connection *connection);

/* For how many seconds nothing has come. */
double connection_quiet(const struct connection *connection);
