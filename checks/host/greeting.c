/* greeting.c - the first bytes each way on a data connection, which prove the key.
 *
 * A greeting is a magic word, five big-endian numbers and a keyed BLAKE2b hash of all that. The
 * welcome is the keyed hash of the whole greeting. The client speaks first, so the server tells a
 * stranger nothing. */
#include "checks/host/greeting.h"

#include <arpa/inet.h>
#include <sodium.h>
#include <string.h>

static const unsigned char MAGIC[] = {'d', 'd', 'n', 1};

enum { FIELD_COUNT = 5, PROOF_BYTES = 32, BODY_BYTES = sizeof(MAGIC) + FIELD_COUNT * 4 };

_Static_assert(BODY_BYTES + PROOF_BYTES == GREETING_BYTES, "a greeting is its body and a proof");

void greeting_write(const unsigned char key[HOSTNET_KEY_BYTES], const struct greeting *greeting,
                    unsigned char bytes[GREETING_BYTES])
{
    uint32_t fields[FIELD_COUNT] = {htonl(greeting->purpose), htonl(greeting->from),
                                    htonl(greeting->to), htonl(greeting->tag),
                                    htonl(greeting->ticket)};
    memcpy(bytes, MAGIC, sizeof(MAGIC));
    memcpy(bytes + sizeof(MAGIC), fields, sizeof(fields));
    crypto_generichash(bytes + BODY_BYTES, PROOF_BYTES, bytes, BODY_BYTES, key, HOSTNET_KEY_BYTES);
}

enum greeting_outcome greeting_parse(const unsigned char key[HOSTNET_KEY_BYTES],
                                     const unsigned char *bytes, size_t length,
                                     struct greeting *out)
{
    if (length && memcmp(bytes, MAGIC, length < sizeof(MAGIC) ? length : sizeof(MAGIC)) != 0)
        return GREETING_REFUSED;
    if (length < GREETING_BYTES)
        return GREETING_INCOMPLETE;

    unsigned char proof[PROOF_BYTES];
    crypto_generichash(proof, sizeof(proof), bytes, BODY_BYTES, key, HOSTNET_KEY_BYTES);
    if (sodium_memcmp(proof, bytes + BODY_BYTES, sizeof(proof)) != 0)
        return GREETING_REFUSED;

    uint32_t fields[FIELD_COUNT];
    memcpy(fields, bytes + sizeof(MAGIC), sizeof(fields));
    for (size_t i = 0; i < FIELD_COUNT; i++)
        fields[i] = ntohl(fields[i]);
    if (fields[0] >= PURPOSE_COUNT || fields[1] >= GREETING_MAX_NODES ||
        fields[2] >= GREETING_MAX_NODES)
        return GREETING_REFUSED;
    *out = (struct greeting){(enum purpose)fields[0], fields[1], fields[2], fields[3], fields[4]};
    return GREETING_VALID;
}

void greeting_welcome(const unsigned char key[HOSTNET_KEY_BYTES],
                      const unsigned char greeting[GREETING_BYTES],
                      unsigned char welcome[WELCOME_BYTES])
{
    crypto_generichash(welcome, WELCOME_BYTES, greeting, GREETING_BYTES, key, HOSTNET_KEY_BYTES);
}
