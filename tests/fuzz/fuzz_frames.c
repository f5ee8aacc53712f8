/* fuzz_frames.c - an open control link: the input as bytes on the wire, and as a sealed frame. */
#include "common/net/session.h"
#include "tests/fuzz/fuzz.h"

#include <arpa/inet.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

struct pair {
    struct session server, client;
};

static enum session_step carry(struct session *from, struct session *to, json_t **message)
{
    text_append(&to->input, from->output.data, from->output.length);
    session_sent(from, from->output.length);
    return session_read(to, message);
}

static void open_pair(struct pair *pair)
{
    static const struct key key = {{1}};
    session_start(&pair->server, &key, true);
    session_start(&pair->client, &key, false);
    carry(&pair->server, &pair->client, NULL);
    REQUIRE(carry(&pair->client, &pair->server, NULL) == SESSION_OPENED);
    REQUIRE(carry(&pair->server, &pair->client, NULL) == SESSION_OPENED);
}

static void close_pair(struct pair *pair)
{
    session_clear(&pair->server);
    session_clear(&pair->client);
}

static void try_unsealed(const uint8_t *data, size_t size)
{
    struct pair pair;
    json_t *message = NULL;
    open_pair(&pair);
    text_append(&pair.server.input, data, size);
    enum session_step step = session_read(&pair.server, &message);
    REQUIRE(!message && (step == SESSION_NEEDS_INPUT || step == SESSION_DAMAGED));
    if (size >= sizeof(uint32_t)) {
        uint32_t length;
        memcpy(&length, data, sizeof(length));
        REQUIRE(ntohl(length) <= SESSION_MAX_MESSAGE || step == SESSION_DAMAGED);
    }
    close_pair(&pair);
}

/* A link's first frame around any bytes, which session_write() would not take. */
static void send_first_frame(struct pair *pair, const uint8_t *data, size_t size)
{
    static const unsigned char nonce[crypto_secretbox_NONCEBYTES];
    uint32_t length = htonl((uint32_t)size);
    unsigned char *box = must_calloc(crypto_secretbox_MACBYTES + size, 1);
    crypto_secretbox_easy(box, data, size, nonce, pair->client.send_key.bytes);
    text_append(&pair->server.input, &length, sizeof(length));
    text_append(&pair->server.input, box, crypto_secretbox_MACBYTES + size);
    free(box);
}

static void try_sealed(const uint8_t *data, size_t size)
{
    struct pair pair;
    json_t *expected = json_loadb((const char *)data, size, 0, NULL), *got = NULL, *echo = NULL;
    open_pair(&pair);
    send_first_frame(&pair, data, size);
    enum session_step step = session_read(&pair.server, &got);
    if (json_is_object(expected)) {
        REQUIRE(step == SESSION_MESSAGE && json_equal(got, expected));
        REQUIRE(session_write(&pair.server, got));
        REQUIRE(carry(&pair.server, &pair.client, &echo) == SESSION_MESSAGE);
        REQUIRE(json_equal(echo, expected));
    } else {
        REQUIRE(!got && step == (size ? SESSION_DAMAGED : SESSION_HEARTBEAT));
    }

    /* The same frame again is a replay. */
    send_first_frame(&pair, data, size);
    REQUIRE(session_read(&pair.server, &got) == SESSION_DAMAGED);
    json_decref(expected);
    json_decref(got);
    json_decref(echo);
    close_pair(&pair);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_unsealed(data, size);
    try_sealed(data, size);
    return 0;
}
