/* meeting_messages.c - what the machines of a run without Slurm say to each other. */
#include "common/wire/wire.h"
#include "tools/run/meeting_messages.h"

static const char *const ops[] = {"", "hello", "world", "cancel", "failed", NULL};

#define WIRE_OWNER struct meeting_message
static WIRE_TYPE(message_type, WIRE(op, .names = ops), WIRE(terms), WIRE(name), WIRE(node),
                 WIRE(ranks), WIRE(secret), WIRE(names), WIRE(size), WIRE(first_rank), WIRE(even),
                 WIRE(status), WIRE(text), WIRE(cure));
#undef WIRE_OWNER

void meeting_message_send(struct connection *connection, const struct meeting_message *message)
{
    connection_give(connection, wire_encode(&message_type, message));
}

struct meeting_message meeting_message_read(const struct hub_event *event)
{
    struct meeting_message message;
    wire_decode(&message_type, event->message, &message);
    return message;
}

void meeting_message_clear(struct meeting_message *message)
{
    wire_clear(&message_type, message);
}
