/* fuzz_contact.c - the contact address: the input as what PMIx delivers, and as the content of a
 * true seal. */
#include "common/net/contact.h"
#include "tests/fuzz/fuzz.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

enum { OVERHEAD = crypto_secretbox_NONCEBYTES + crypto_secretbox_MACBYTES };

static const struct key key = {{1}}, other_key = {{2}};

/* A seal around any bytes, which contact_seal() would not take. */
static char *seal(const uint8_t *data, size_t size)
{
    unsigned char *sealed = must_calloc(OVERHEAD + size, 1);
    crypto_secretbox_easy(sealed + crypto_secretbox_NONCEBYTES, data, size, sealed,
                          key_derive(&key, "contact").bytes);
    size_t room = 2 * (OVERHEAD + size) + 1;
    char *text = sodium_bin2hex(must_calloc(room, 1), room, sealed, OVERHEAD + size);
    free(sealed);
    return text;
}

static void check_round_trip(const json_t *content)
{
    char *text = contact_seal(&key, content);
    json_t *copy = text ? contact_open(&key, text) : NULL;
    REQUIRE(!text || (strlen(text) <= CONTACT_MAX_TEXT && json_equal(copy, content)));
    json_decref(copy);
    free(text);
}

static void try_sealed(const uint8_t *data, size_t size)
{
    char *text = seal(data, size);
    json_t *expected = json_loadb((const char *)data, size, 0, NULL),
           *contact = contact_open(&key, text);
    if (json_is_object(expected) && strlen(text) <= CONTACT_MAX_TEXT) {
        REQUIRE(json_equal(contact, expected));
        check_round_trip(contact);
    } else {
        REQUIRE(!contact);
    }
    REQUIRE(!contact_open(&other_key, text));
    char *digit = &text[(size ? data[size / 2] * size : 0) % strlen(text)];
    *digit = *digit == '0' ? '1' : '0';
    REQUIRE(!contact_open(&key, text));
    json_decref(expected);
    json_decref(contact);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = fuzz_text(data, size);
    REQUIRE(!contact_open(&key, text));
    free(text);
    try_sealed(data, size);
    return 0;
}
