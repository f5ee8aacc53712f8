/* session.h - the bytes on a control link: a proof of the key, then sealed JSON messages. */
#pragma once

#include "common/base/text.h"
#include "common/net/key.h"

#include <jansson.h>

enum { SESSION_NONCE_BYTES = 16, SESSION_MAX_MESSAGE = 1 << 20 };

enum session_state { SESSION_AWAITS_GREETING, SESSION_AWAITS_PROOF, SESSION_OPEN };

struct session {
    enum session_state state;
    bool server;
    struct key key, send_key, receive_key;
    unsigned char nonces[2 * SESSION_NONCE_BYTES]; /* the server's, then the client's */
    uint64_t sent, received;
    struct text input;  /* the owner appends what arrives */
    struct text output; /* the owner sends this, and calls session_sent() */
    size_t consumed;
};

enum session_step {
    SESSION_NEEDS_INPUT,
    SESSION_OPENED,
    SESSION_HEARTBEAT,
    SESSION_MESSAGE,
    SESSION_STRANGER, /* the peer does not hold the key */
    SESSION_DAMAGED,  /* an open session got bytes that the peer cannot have sent */
};

void session_start(struct session *session, const struct key *key, bool server);
void session_clear(struct session *session);

/* Takes one step through `input`. SESSION_MESSAGE comes with a new reference to an object. */
enum session_step session_read(struct session *session, json_t **message);

/* Adds a message to `output` of an open session; NULL is a heartbeat. False if it is too large. */
bool session_write(struct session *session, const json_t *message);

void session_sent(struct session *session, size_t bytes);
