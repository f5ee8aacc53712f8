/* connections.h - the coordinator's connections to every node's agent, and its ways of asking them.
 */
#pragma once

#include "agent/coordinator/node_table.h"
#include "common/base/worker.h"

typedef void connections_watch_fn(void *context);
enum { CONNECTIONS_WATCHES = 2 };

struct connections {
    struct node_table node_table;
    struct hub *hub;
    struct event_loop loop; /* runs connections_pump(), for waiting on a worker */
    struct connections_peer {
        struct connection *connection;
        enum message_kind awaited;
        struct message *answer; /* where that goes; NULL if into the node table */
    } * peers;                  /* by node */
    size_t awaited;

    /* Gets each probe's answer while it is set, and may take its reply. */
    void (*probe_answered)(void *context, struct probe_answer *answer);
    void *probe_context;

    struct {
        int fd;
        connections_watch_fn *ready;
        void *context;
    } watches[CONNECTIONS_WATCHES];
};

/* Takes over `own_agent`, and `listener` unless that is -1. */
void connections_init(struct connections *connections, const struct task *task,
                      struct findings *findings, int own_agent, int listener);

/* Handles one event, or none by the deadline. */
void connections_pump(struct connections *connections, double deadline);

/* Keeps the connections going for that long. */
void connections_pause(struct connections *connections, double seconds);

/* True while no agent has been lost. Otherwise it reports the loss, once, having waited a moment
 * for others. */
bool connections_is_whole(struct connections *connections);

/* Calls `ready` from connections_pump() whenever `fd` is readable. */
void connections_watch(struct connections *connections, int fd, connections_watch_fn *ready,
                       void *context);
void connections_unwatch(struct connections *connections, int fd);

/* To every node that is there. */
void connections_tell(struct connections *connections, const struct message *message);

/* Sends an order, unless it is NULL, and has the next connections_wait() wait for a message of the
 * kind `awaited`. That goes to `answer`, which the caller clears, or else into the node table. */
void connections_ask(struct connections *connections, size_t node, const struct message *order,
                     enum message_kind awaited, struct message *answer);

/* False, with a finding, if an agent is lost or a node takes longer than `seconds`. */
bool connections_wait(struct connections *connections, double seconds, const char *what);
