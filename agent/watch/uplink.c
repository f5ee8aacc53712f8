/* uplink.c - an agent's connection to the step's supervisor. */
#include "agent/watch/uplink.h"

#include "common/base/clock.h"
#include "common/wire/json.h"

#include <math.h>

#define VERDICT_SECONDS 2
#define FIRST_PAUSE 1
#define LONGEST_PAUSE 15

static struct connection *dial(const struct request_rendezvous *rendezvous, struct hub *hub,
                               int tag)
{
    struct net_address address;
    if (!rendezvous->supervisor_port ||
        !net_parse(rendezvous->supervisor_host, (int)rendezvous->supervisor_port, &address))
        return NULL;
    return hub_dial(hub, &address, tag);
}

static void hang_up(struct uplink *uplink)
{
    connection_close(uplink->connection);
    uplink->connection = NULL;
    uplink->open = false;
}

/* With a reset, which is lost in the outage. A close would arrive after it, as if we had been
 * killed. */
static void give_up_connection(struct uplink *uplink)
{
    setsockopt(connection_fd(uplink->connection), SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
               sizeof(struct linger));
    hang_up(uplink);
}

static void test_contact(struct uplink *uplink, double now)
{
    if (!uplink->connection)
        return;
    if (net_is_acknowledged(connection_fd(uplink->connection)))
        uplink->contact = now;
    else if (uplink->open ? now > uplink->contact + 2 * uplink->fence.beat
                          : now > uplink->dial_time + uplink->fence.redial)
        give_up_connection(uplink);
}

void uplink_keep(struct uplink *uplink, double now)
{
    if (uplink->heard.fences)
        test_contact(uplink, now);
    else
        uplink->contact = now;
    if (uplink->connection || now < uplink->dial_time)
        return;
    uplink->connection = dial(uplink->rendezvous, uplink->hub, uplink->tag);
    uplink->dial_time = now;
}

bool uplink_event(struct uplink *uplink, const struct hub_event *event, double now)
{
    if (event->kind == HUB_OPENED) {
        uplink->open = true;
        uplink->pause = 0;
        return true;
    }
    if (event->kind == HUB_LOST) {
        /* A supervisor that has ended in our sight starts nothing again without this node. */
        if (uplink->open && event->end == END_CLOSED)
            uplink->heard.fences = false;
        hang_up(uplink);
        uplink->pause = fmin(fmax(2 * uplink->pause, FIRST_PAUSE), LONGEST_PAUSE);
        uplink->dial_time = now + (uplink->heard.fences ? uplink->fence.redial : uplink->pause);
        return false;
    }
    struct step_status before = uplink->heard;
    wire_decode(&step_status_type, event->message, &uplink->heard);
    uplink->heard.writes_outcome |= before.writes_outcome;
    bool is_asked = uplink->heard.asks && !before.asks;
    wire_clear(&step_status_type, &before);
    return is_asked;
}

bool uplink_send(const struct uplink *uplink, const struct node_status *status)
{
    if (!uplink->open)
        return false;
    json_t *json = wire_encode(&agent_message_type, &(struct agent_message){.status = *status});
    json_debug("this node's status is", json_object_get(json, "status"));
    connection_give(uplink->connection, json);
    return true;
}

void uplink_send_verdict(const struct request *request, const struct step_verdict *verdict)
{
    struct hub *hub = step_hub_create(request, VERDICT_SECONDS, 0);
    struct connection *connection = dial(&request->rendezvous, hub, 0);
    struct agent_message message = {*verdict, .status.node = -1};
    for (double deadline = clock_awake() + VERDICT_SECONDS;
         connection && clock_awake() < deadline;) {
        struct hub_event event = hub_next(hub, deadline);
        if (event.kind == HUB_OPENED)
            connection_give(connection, wire_encode(&agent_message_type, &message));
        else if (event.kind == HUB_LOST)
            break;
    }
    hub_destroy(hub);
}
