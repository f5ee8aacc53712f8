/* head.h - the one watcher that hears all others, speaks for them, and ends the grace. */
#pragma once

#include "agent/watch/deeds.h"
#include "agent/watch/links.h"

/* A connection is tagged with its node, once it has said which that is. */
enum { HEAD_TAG_NEWCOMER = -1 };

struct watch_head {
    const struct node *node;
    struct hub *hub;
    struct judge judge;
    struct connection **peers; /* by node */
    struct ruling ruling;
    bool successor;
    bool holds;   /* a failure is withheld from srun */
    bool hurried; /* srun is about to kill the step, and will then drop its output */
    double next_ruling, next_print;
    size_t printed;       /* of the judge's findings */
    long failed_at_first; /* how many tasks had failed when the first was named */
    bool shown;           /* the first failure is not hidden from the user */
    bool ending, concluded;
    struct report_outcome outcome;
    struct deeds deeds;
};

/* Takes over from the contacts that `uplink` has passed over, if any. */
void watch_head_open(struct watch_head *head, const struct uplink *uplink, double now);

void watch_head_event(struct watch_head *head, const struct hub_event *event, double now);

/* Takes a copy of this node's own news. */
void watch_head_hear(struct watch_head *head, const struct news *news, double now);

/* Does what is due. If this node is `leaving`, it returns false once nothing is left to do. */
bool watch_head_work(struct watch_head *head, bool leaving, double now);

/* Sends the others to the next contact. */
void watch_head_leave(struct watch_head *head);
