/* session.c - the bytes on a control link.
 *
 *     server: "DDP1", nonce
 *     client: nonce, proof
 *     server: proof
 *     both:   frames: a 4-byte big-endian length, then a secretbox of that many bytes of JSON
 *
 * Proofs and the keys of the two directions are keyed hashes of both nonces, so nothing recorded
 * can be replayed or reflected. The server speaks first, so that a client which dials some other
 * program's port sends it nothing. Until a peer has proved the key, only fixed sizes are read. */
#include "common/net/session.h"

#include <arpa/inet.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "DDP1"
#define MAGIC_BYTES 4
#define LENGTH_BYTES 4

enum purpose { CLIENT_PROOF = 1, SERVER_PROOF, CLIENT_FRAMES, SERVER_FRAMES };

static struct key derive(const struct session *session, enum purpose purpose)
{
    unsigned char input[1 + sizeof(session->nonces)] = {(unsigned char)purpose};
    memcpy(input + 1, session->nonces, sizeof(session->nonces));
    struct key key;
    crypto_generichash(key.bytes, KEY_BYTES, input, sizeof(input), session->key.bytes, KEY_BYTES);
    return key;
}

static void send_proof(struct session *session)
{
    struct key proof = derive(session, session->server ? SERVER_PROOF : CLIENT_PROOF);
    text_append(&session->output, proof.bytes, KEY_BYTES);
}

void session_start(struct session *session, const struct key *key, bool server)
{
    *session = (struct session){.server = server, .key = *key};
    randombytes_buf(session->nonces, sizeof(session->nonces));
    if (server) {
        text_append(&session->output, MAGIC, MAGIC_BYTES);
        text_append(&session->output, session->nonces, SESSION_NONCE_BYTES);
        session->state = SESSION_AWAITS_PROOF;
    }
}

void session_clear(struct session *session)
{
    free(session->input.data);
    free(session->output.data);
    sodium_memzero(session, sizeof(*session));
}

static void drop_front(struct text *text, size_t bytes)
{
    text->length -= bytes;
    if (text->length)
        memmove(text->data, text->data + bytes, text->length);
    else
        free(text_take(text));
}

/* The next `bytes` of input, or NULL until they have come. */
static unsigned char *peek(struct session *session, size_t bytes)
{
    if (session->input.length - session->consumed >= bytes)
        return (unsigned char *)session->input.data + session->consumed;
    if (session->consumed)
        drop_front(&session->input, session->consumed);
    session->consumed = 0;
    return NULL;
}

static enum session_step read_proof(struct session *session)
{
    size_t nonce_bytes = session->server ? SESSION_NONCE_BYTES : 0;
    const unsigned char *bytes = peek(session, nonce_bytes + KEY_BYTES);
    if (!bytes)
        return SESSION_NEEDS_INPUT;
    memcpy(session->nonces + SESSION_NONCE_BYTES, bytes, nonce_bytes);
    struct key expected = derive(session, session->server ? CLIENT_PROOF : SERVER_PROOF);
    if (sodium_memcmp(expected.bytes, bytes + nonce_bytes, KEY_BYTES) != 0)
        return SESSION_STRANGER;
    session->consumed += nonce_bytes + KEY_BYTES;
    if (session->server)
        send_proof(session);
    session->send_key = derive(session, session->server ? SERVER_FRAMES : CLIENT_FRAMES);
    session->receive_key = derive(session, session->server ? CLIENT_FRAMES : SERVER_FRAMES);
    session->state = SESSION_OPEN;
    return SESSION_OPENED;
}

static enum session_step read_greeting(struct session *session)
{
    const unsigned char *bytes = peek(session, MAGIC_BYTES + SESSION_NONCE_BYTES);
    if (!bytes)
        return SESSION_NEEDS_INPUT;
    if (memcmp(bytes, MAGIC, MAGIC_BYTES) != 0)
        return SESSION_STRANGER;
    memcpy(session->nonces, bytes + MAGIC_BYTES, SESSION_NONCE_BYTES);
    session->consumed += MAGIC_BYTES + SESSION_NONCE_BYTES;
    text_append(&session->output, session->nonces + SESSION_NONCE_BYTES, SESSION_NONCE_BYTES);
    send_proof(session);
    session->state = SESSION_AWAITS_PROOF;
    return read_proof(session);
}

static void frame_nonce(uint64_t number, unsigned char nonce[crypto_secretbox_NONCEBYTES])
{
    for (size_t i = 0; i < crypto_secretbox_NONCEBYTES; i++, number >>= 8)
        nonce[i] = (unsigned char)number;
}

static enum session_step read_frame(struct session *session, json_t **message)
{
    unsigned char *bytes = peek(session, LENGTH_BYTES), nonce[crypto_secretbox_NONCEBYTES];
    if (!bytes)
        return SESSION_NEEDS_INPUT;
    uint32_t length;
    memcpy(&length, bytes, LENGTH_BYTES);
    length = ntohl(length);
    if (length > SESSION_MAX_MESSAGE)
        return SESSION_DAMAGED;
    size_t sealed = crypto_secretbox_MACBYTES + length;
    if (!(bytes = peek(session, LENGTH_BYTES + sealed)))
        return SESSION_NEEDS_INPUT;
    session->consumed += LENGTH_BYTES + sealed;

    unsigned char *box = bytes + LENGTH_BYTES, *plain = box + crypto_secretbox_MACBYTES;
    frame_nonce(session->received++, nonce);
    if (crypto_secretbox_open_detached(plain, plain, box, length, nonce,
                                       session->receive_key.bytes))
        return SESSION_DAMAGED;
    if (length == 0)
        return SESSION_HEARTBEAT;
    json_t *parsed = json_loadb((const char *)plain, length, 0, NULL);
    if (!json_is_object(parsed)) {
        json_decref(parsed);
        return SESSION_DAMAGED;
    }
    *message = parsed;
    return SESSION_MESSAGE;
}

enum session_step session_read(struct session *session, json_t **message)
{
    switch (session->state) {
    case SESSION_AWAITS_GREETING:
        return read_greeting(session);
    case SESSION_AWAITS_PROOF:
        return read_proof(session);
    default:
        return read_frame(session, message);
    }
}

static int append_json(const char *bytes, size_t length, void *output)
{
    text_append(output, bytes, length);
    return 0;
}

bool session_write(struct session *session, const json_t *message)
{
    static const unsigned char header[LENGTH_BYTES + crypto_secretbox_MACBYTES];
    struct text *output = &session->output;
    size_t start = output->length;
    text_append(output, header, sizeof(header));
    bool dumped = !message || json_dump_callback(message, append_json, output, JSON_COMPACT) == 0;
    size_t length = output->length - start - sizeof(header);
    if (!dumped || length > SESSION_MAX_MESSAGE) {
        output->length = start;
        return false;
    }

    unsigned char *frame = (unsigned char *)output->data + start, *plain = frame + sizeof(header);
    unsigned char nonce[crypto_secretbox_NONCEBYTES];
    uint32_t prefix = htonl((uint32_t)length);
    memcpy(frame, &prefix, LENGTH_BYTES);
    frame_nonce(session->sent++, nonce);
    crypto_secretbox_detached(plain, frame + LENGTH_BYTES, plain, length, nonce,
                              session->send_key.bytes);
    return true;
}

void session_sent(struct session *session, size_t bytes)
{
    if (bytes)
        drop_front(&session->output, bytes);
}
