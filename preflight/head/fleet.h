/* fleet.h - the head's links to every node's leader, and its ways of asking them. */
#ifndef DDP_PREFLIGHT_HEAD_FLEET_H
#define DDP_PREFLIGHT_HEAD_FLEET_H

#include "net/hub.h"
#include "findings/findings.h"
#include "checks/gpu/levels.h"
#include "wire/job.h"
#include "preflight/task/task.h"

struct fleet_node {
    const char *name;
    struct connection *link;
    json_t *hello, *missing, *inventory; /* NULL until each has come */
    char address[NET_TEXT_SIZE];         /* its own, on the master's network */
    char via[NET_TEXT_SIZE];             /* the head's, by which it came */
    bool has_ids;                        /* PMIx has brought it the latest NCCL IDs */
    bool awaited;
    json_t **answer;
    bool lost;
    long lost_rank; /* the member that was lost, or -1 for the leader */
    enum connection_end end;
};

typedef void fleet_watch_fn(void *context);
enum { FLEET_WATCHES = 3 };

struct fleet {
    const struct task *task;
    struct findings *findings;
    struct hub *hub;
    struct fleet_node *nodes;
    size_t count;
    int *node_of_rank;       /* -1 until the rank's leader has come */
    size_t complete;         /* nodes with all their tasks present */
    struct bridge *bridge;   /* NULL unless the nodes have met through PMIx */
    const char *nccl_id_via; /* NULL until a communicator is started */

    size_t losses;
    bool broken;    /* a loss or a timeout has been reported */
    bool must_kill; /* some task may never hear the verdict */
    bool mixed;     /* some node has another version, so nothing but the roll call is safe */

    size_t awaited;
    struct probe_round *round;
    int round_number;
    struct {
        int fd;
        fleet_watch_fn *ready;
        void *context;
    } watches[FLEET_WATCHES];
};

/* Takes over `own_leader`, and `listener` unless that is -1. */
void fleet_init(struct fleet *fleet, const struct task *task, struct findings *findings,
                int own_leader, int listener);
void fleet_clear(struct fleet *fleet);

/* Handles one event, or none by the deadline. */
void fleet_pump(struct fleet *fleet, double deadline);

/* True while no helper has been lost. Otherwise it reports the loss, once, having waited a moment
 * for others. */
bool fleet_is_whole(struct fleet *fleet);

/* Calls `ready` from fleet_pump() whenever `fd` is readable. `ready` may be NULL. */
void fleet_watch(struct fleet *fleet, int fd, fleet_watch_fn *ready, void *context);
void fleet_unwatch(struct fleet *fleet, int fd);

/* Keeps the links going until the job is done or `seconds` have passed, and then finishes it. */
json_t *fleet_await(struct fleet *fleet, struct job *job, double seconds);

/* To every node that is there. Consumes the message. */
void fleet_tell(struct fleet *fleet, json_t *message);

/* Sends messages[n], unless it is NULL, to node n, and stores the answers. False, with a finding,
 * if a helper is lost or a node takes longer than `seconds`. */
bool fleet_ask(struct fleet *fleet, json_t *const *messages, json_t **answers, double seconds,
               const char *what);

/* Waits in the same way for the nodes whose `awaited` the caller has set and counted. */
bool fleet_wait(struct fleet *fleet, double seconds, const char *what);

/* A probe_ask_fn, with the fleet as its context. */
bool fleet_ask_probes(void *fleet, struct probe_call *calls, size_t count, double seconds,
                      double grace, const char *what);

/* For fleet.c: takes a "probed" message. */
void fleet_take_probe_reply(struct fleet *fleet, json_t *message);

#endif
