/* key.c - the step's key, and what is derived from it, by BLAKE2b. */
#include "common/net/key.h"

#include <sodium.h>
#include <string.h>

struct key key_from_secret(const char *secret)
{
    struct key key;
    crypto_generichash(key.bytes, KEY_BYTES, (const unsigned char *)secret, strlen(secret), NULL,
                       0);
    return key;
}

struct key key_derive(const struct key *key, const char *purpose)
{
    struct key derived;
    crypto_generichash(derived.bytes, KEY_BYTES, (const unsigned char *)purpose, strlen(purpose),
                       key->bytes, KEY_BYTES);
    return derived;
}

uint64_t key_number(const struct key *key, const char *purpose)
{
    struct key derived = key_derive(key, purpose);
    uint64_t number = 0;
    for (size_t i = 0; i < sizeof(number); i++)
        number = number << 8 | derived.bytes[i];
    return number;
}
