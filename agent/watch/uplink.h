/* uplink.h - an agent's connection to the step's supervisor. */
#pragma once

#include "common/launch/request.h"
#include "common/step/messages.h"

/* Starts zeroed, but for the first four. */
struct uplink {
    const struct request_rendezvous *rendezvous;
    struct hub *hub;
    int tag;
    struct fence fence;
    double contact; /* when the supervisor's kernel last answered; always now unless it fences */
    struct connection *connection;
    bool open;
    double dial_time, pause;
    struct step_status heard; /* all that the supervisor has said */
};

/* Notes the contact, and dials if there is no connection and it is time to try again. */
void uplink_keep(struct uplink *uplink, double now);

/* Takes an event with its tag. True if the supervisor now wants the node's status. */
bool uplink_event(struct uplink *uplink, const struct hub_event *event, double now);

/* False unless the connection is open. */
bool uplink_send(const struct uplink *uplink, const struct node_status *status);

/* Sends the check's verdict, if the step has a supervisor. It blocks for two seconds at most. */
void uplink_send_verdict(const struct request *request, const struct step_verdict *verdict);
