/* fuzz_handshake.c - a control link before the key is proved.
 *
 * The input is used twice: as all that a stranger sends, and as the bits that someone on the path
 * flips in a true handshake. */
#include "common/net/session.h"
#include "tests/fuzz/fuzz.h"

enum { LONGEST_STEP = SESSION_NONCE_BYTES + KEY_BYTES };

static const struct key key = {{1}};

static void hear_stranger(bool server, const uint8_t *data, size_t size)
{
    struct session session;
    json_t *message = NULL;
    enum session_step step = SESSION_NEEDS_INPUT;
    session_start(&session, &key, server);
    size_t greeting = session.output.length, piece = size ? 1 + data[size - 1] : 1;
    for (size_t at = 0; at < size && step == SESSION_NEEDS_INPUT; at += piece) {
        REQUIRE(session.input.length < LONGEST_STEP);
        text_append(&session.input, data + at, piece < size - at ? piece : size - at);
        step = session_read(&session, &message);
    }
    REQUIRE(step == SESSION_NEEDS_INPUT || step == SESSION_STRANGER);
    REQUIRE(session.state != SESSION_OPEN && !message);
    REQUIRE(!server || session.output.length == greeting);
    session_clear(&session);
}

struct path {
    const uint8_t *flips;
    size_t left;
    bool changed;
};

static enum session_step carry(struct path *path, struct session *from, struct session *to)
{
    for (size_t i = 0; i < from->output.length; i++) {
        uint8_t flip = path->left ? (path->left--, *path->flips++) : 0;
        uint8_t byte = (uint8_t)from->output.data[i] ^ flip;
        path->changed |= flip != 0;
        text_append(&to->input, &byte, 1);
    }
    session_sent(from, from->output.length);
    json_t *message = NULL;
    return session_read(to, &message);
}

static void meet_over(struct path path)
{
    struct session server, client;
    session_start(&server, &key, true);
    session_start(&client, &key, false);
    carry(&path, &server, &client);
    REQUIRE((carry(&path, &client, &server) == SESSION_OPENED) == !path.changed);
    REQUIRE((carry(&path, &server, &client) == SESSION_OPENED) == !path.changed);
    session_clear(&server);
    session_clear(&client);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    hear_stranger(true, data, size);
    hear_stranger(false, data, size);
    meet_over((struct path){data, size, false});
    return 0;
}
