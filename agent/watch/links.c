/* links.c - a watcher's connection to the head.
 *
 * A watcher ends with its node's tasks, and a node can die, so no head is sure to last. All have
 * the same short list of contacts, and go down it until one answers or they come to themselves. */
#include "agent/watch/links.h"

#include <errno.h>

#define SPARE_STRANGERS 64
/* A node may have been well for up to a heartbeat after it was last heard. */
#define UNHEARD_SECONDS (WATCH_SILENT_SECONDS + WATCH_LOOK_SECONDS)
/* A head that leaves is mostly the first of many, and those need no other. */
#define REDIAL_SECONDS 1

struct hub *links_create_hub(const struct node *node)
{
    struct key key = key_derive(&node->key, "watchers");
    struct hub *hub = hub_create(&key, UNHEARD_SECONDS,
                                 (size_t)node->request.layout.node_count + SPARE_STRANGERS);
    hub_set_beat(hub, WATCH_LOOK_SECONDS);
    return hub;
}

struct lost_contact links_explain_loss(const struct hub_event *event, double now)
{
    if (event->end != END_SILENT)
        return (struct lost_contact){NODE_UNWATCHED, now};
    return (struct lost_contact){event->acknowledged ? NODE_UNWATCHED : NODE_SILENT,
                                 now > WATCH_SILENT_SECONDS ? now - WATCH_SILENT_SECONDS : 0};
}

static void pass_over(struct uplink *uplink, struct lost_contact lost, double dial_time)
{
    connection_close(uplink->connection);
    uplink->connection = NULL;
    uplink->open = uplink->ruling.heard = false;
    uplink->lost[uplink->contact++] = lost;
    uplink->dial_time = dial_time;
}

bool uplink_keep(struct uplink *uplink, bool urgent, double now)
{
    const struct watch_plan *plan = &uplink->node->orders.plan;
    if (uplink->contact >= plan->contact_count || uplink->contact >= WATCH_CONTACTS)
        return false;
    const struct contact *contact = &plan->contacts[uplink->contact];
    if (contact->node == uplink->node->request.layout.node)
        return false;
    if (uplink->connection || (!urgent && now < uplink->dial_time))
        return true;
    struct net_address address;
    if (net_parse(contact->address, contact->port, &address))
        uplink->connection = hub_dial(uplink->hub, &address, uplink->tag);
    else
        pass_over(uplink, (struct lost_contact){NODE_UNWATCHED, -1}, now);
    return true;
}

static void take_ruling(struct uplink *uplink, const json_t *json, double now)
{
    struct ruling ruling;
    wire_decode(&ruling_type, json, &ruling);
    uplink->ruling.heard |= ruling.heard;
    uplink->ruling.asks |= ruling.asks;
    uplink->ruling.named |= ruling.named;
    uplink->ruling.over |= ruling.over;
    if (ruling.leaving)
        pass_over(uplink, (struct lost_contact){NODE_LEFT, -1}, now + REDIAL_SECONDS);
}

bool uplink_event(struct uplink *uplink, const struct hub_event *event, double now)
{
    if (event->kind == HUB_OPENED)
        uplink->open = true;
    else if (event->kind == HUB_MESSAGE)
        take_ruling(uplink, event->message, now);
    else if (uplink->open)
        pass_over(uplink, links_explain_loss(event, now), now);
    else if (event->error == ECONNREFUSED || event->error == ECONNRESET)
        pass_over(uplink, (struct lost_contact){NODE_LEFT, -1}, now);
    else
        pass_over(uplink, (struct lost_contact){NODE_UNWATCHED, -1}, now);
    return event->kind == HUB_OPENED;
}
