/* links.h - a watcher's connection to the head, and how it finds the next when that one is gone. */
#pragma once

#include "agent/watch/judge.h"
#include "agent/watch/node.h"
#include "common/net/hub.h"

/* A former head, or a contact that was passed over. */
struct lost_contact {
    enum node_state state;
    double quiet_since; /* negative if it was never heard */
};

struct uplink {
    const struct node *node;
    struct hub *hub;
    int tag;
    size_t contact; /* which is tried, or is the head */
    struct lost_contact lost[WATCH_CONTACTS];
    struct connection *connection;
    bool open;
    double dial_time;
    struct ruling ruling;
};

struct hub *links_create_hub(const struct node *node);

/* What became of the node at the other end of a connection that was open. */
struct lost_contact links_explain_loss(const struct hub_event *event, double now);

/* Dials if that is due, and at once if `urgent`. False if this watcher is to be the head. */
bool uplink_keep(struct uplink *uplink, bool urgent, double now);

/* Takes an event with its tag. True if the connection has opened, and wants the news. */
bool uplink_event(struct uplink *uplink, const struct hub_event *event, double now);
