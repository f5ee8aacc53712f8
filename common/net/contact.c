/* contact.c - sealing for PMIx, whose server gives its data to any local process that asks. */
#include "common/base/alloc.h"
#include "common/net/contact.h"

#include <sodium.h>
#include <string.h>

enum {
    MAX_BYTES = CONTACT_MAX_TEXT / 2,
    NONCE_BYTES = crypto_secretbox_NONCEBYTES,
    OVERHEAD = NONCE_BYTES + crypto_secretbox_MACBYTES,
};

char *contact_seal(const struct key *key, const json_t *content)
{
    unsigned char plain[MAX_BYTES - OVERHEAD], sealed[MAX_BYTES];
    size_t length = json_dumpb(content, (char *)plain, sizeof(plain), JSON_COMPACT);
    if (length == 0 || length > sizeof(plain))
        return NULL;
    struct key contact_key = key_derive(key, "contact");
    randombytes_buf(sealed, NONCE_BYTES);
    crypto_secretbox_easy(sealed + NONCE_BYTES, plain, length, sealed, contact_key.bytes);
    size_t size = 2 * (OVERHEAD + length) + 1;
    return sodium_bin2hex(must_calloc(size, 1), size, sealed, OVERHEAD + length);
}

json_t *contact_open(const struct key *key, const char *text)
{
    unsigned char plain[MAX_BYTES - OVERHEAD], sealed[MAX_BYTES];
    size_t length;
    struct key contact_key = key_derive(key, "contact");
    if (sodium_hex2bin(sealed, sizeof(sealed), text, strlen(text), NULL, &length, NULL) != 0 ||
        length < OVERHEAD ||
        crypto_secretbox_open_easy(plain, sealed + NONCE_BYTES, length - NONCE_BYTES, sealed,
                                   contact_key.bytes) != 0)
        return NULL;
    json_t *content = json_loadb((const char *)plain, length - OVERHEAD, 0, NULL);
    if (json_is_object(content))
        return content;
    json_decref(content);
    return NULL;
}
