/* fleet.h - the head's connections to every node's leader, and its ways of asking them. */
#pragma once

#include "agent/coordinator/roster.h"
#include "common/base/worker.h"

typedef void fleet_watch_fn(void *context);
enum { FLEET_WATCHES = 2 };

struct fleet {
    struct roster roster;
    struct hub *hub;
    struct event_loop loop; /* runs fleet_pump(), for waiting on a worker */
    struct fleet_peer {
        struct connection *connection;
        enum message_kind awaited;
        struct message *answer; /* where that goes; NULL if into the roster */
    } * peers;                  /* by node */
    size_t awaited;

    /* Gets each probe's answer while it is set, and may take its reply. */
    void (*probe_answered)(void *context, struct probe_answer *answer);
    void *probe_context;

    struct {
        int fd;
        fleet_watch_fn *ready;
        void *context;
    } watches[FLEET_WATCHES];
};

/* Takes over `own_leader`, and `listener` unless that is -1. */
void fleet_init(struct fleet *fleet, const struct task *task, struct findings *findings,
                int own_leader, int listener);

/* Handles one event, or none by the deadline. */
void fleet_pump(struct fleet *fleet, double deadline);

/* Keeps the connections going for that long. */
void fleet_pause(struct fleet *fleet, double seconds);

/* True while no helper has been lost. Otherwise it reports the loss, once, having waited a moment
 * for others. */
bool fleet_is_whole(struct fleet *fleet);

/* Calls `ready` from fleet_pump() whenever `fd` is readable. */
void fleet_watch(struct fleet *fleet, int fd, fleet_watch_fn *ready, void *context);
void fleet_unwatch(struct fleet *fleet, int fd);

/* To every node that is there. */
void fleet_tell(struct fleet *fleet, const struct message *message);

/* Sends an order, unless it is NULL, and has the next fleet_wait() wait for a message of the kind
 * `awaited`. That goes to `answer`, which the caller clears, or else into the roster. */
void fleet_ask(struct fleet *fleet, size_t node, const struct message *order,
               enum message_kind awaited, struct message *answer);

/* False, with a finding, if a helper is lost or a node takes longer than `seconds`. */
bool fleet_wait(struct fleet *fleet, double seconds, const char *what);
