/* state.h - the leader's state, for the files of this folder. */
#ifndef DDP_PREFLIGHT_LEADER_STATE_H
#define DDP_PREFLIGHT_LEADER_STATE_H

#include "net/hub.h"
#include "findings/findings.h"
#include "wire/job.h"
#include "preflight/task/task.h"

/* A member's link is tagged with its local id. */
enum { TAG_NEWCOMER = -1, TAG_HEAD = -2, TAG_JOB = -3, TAG_DIALER = -4 };

struct local_task {
    struct connection *link;
    json_t *hello; /* NULL until it has come */
    bool asked_for_list;
    json_t *list; /* its probe's reply */
};

struct leader {
    const struct task *task;
    struct hub *hub;
    struct dialer *dialer;
    struct hostnet *hostnet;
    int data_port;

    struct connection *head; /* NULL until it is open, and after it is lost */
    char head_name[256];
    json_t *outbox; /* what waits for that link */
    json_t *order;  /* what the head wants next, if that takes time */

    struct local_task *tasks;
    long present, reported;
    double next_report;

    json_t *memo, *inventory, *contact, *gpu_list;
    bool planned;
    bool finished;
    struct findings trouble; /* why the head was given up */
    bool stranded, head_lost;
    enum connection_end head_end;
    int status;
};

/* Handles one event, or none by the deadline. False once the leader's work is over. */
bool leader_pump(struct leader *leader, double deadline);

/* Keeps the links going until the job is done or the deadline passes, and then finishes it. */
json_t *leader_await(struct leader *leader, struct job *job, double deadline);

/* Has a task's probe list its GPUs, unless it was asked before. */
void leader_ask_for_list(struct leader *leader, long local_id);

#endif
