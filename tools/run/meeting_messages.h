/* meeting_messages.h - what the machines of a run without Slurm say to each other. */
#pragma once

#include "common/net/hub.h"

enum meeting_op {
    MEETING_NOTHING,
    MEETING_HELLO,  /* to machine 0 */
    MEETING_WORLD,  /* its answer */
    MEETING_CANCEL, /* or this */
    MEETING_FAILED, /* later, either way; machine 0 passes it on */
};

struct meeting_message {
    enum meeting_op op;

    /* Hello */
    const char *terms, *name;
    int node, ranks;

    /* World */
    const char *secret, *names;
    int size, first_rank;
    bool even;

    /* Cancel and failed */
    int status;
    const char *text, *cure;
};

/* Does nothing on a NULL connection. */
void meeting_message_send(struct connection *connection, const struct meeting_message *message);

/* MEETING_NOTHING if the event holds no message. The caller clears it. */
struct meeting_message meeting_message_read(const struct hub_event *event);
void meeting_message_clear(struct meeting_message *message);
