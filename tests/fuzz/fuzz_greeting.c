/* fuzz_greeting.c - the first bytes on a data connection: as they come, and with a true proof. */
#include "checks/host/greeting.h"
#include "tests/fuzz/fuzz.h"

#include <sodium.h>
#include <string.h>

enum { PROOF_BYTES = 32, BODY_BYTES = GREETING_BYTES - PROOF_BYTES };

static const unsigned char key[HOSTNET_KEY_BYTES] = {1}, other_key[HOSTNET_KEY_BYTES] = {2};

static void try_proved(const uint8_t *body)
{
    unsigned char bytes[GREETING_BYTES], again[GREETING_BYTES];
    struct greeting greeting, unused;
    memcpy(bytes, body, BODY_BYTES);
    crypto_generichash(bytes + BODY_BYTES, PROOF_BYTES, body, BODY_BYTES, key, sizeof(key));
    REQUIRE(greeting_parse(other_key, bytes, sizeof(bytes), &unused) == GREETING_REFUSED);
    if (greeting_parse(key, bytes, sizeof(bytes), &greeting) != GREETING_VALID)
        return;
    REQUIRE(greeting.purpose < PURPOSE_COUNT);
    REQUIRE(greeting.from < GREETING_MAX_NODES && greeting.to < GREETING_MAX_NODES);
    REQUIRE(greeting_parse(key, bytes, greeting.tag % GREETING_BYTES, &unused) ==
            GREETING_INCOMPLETE);
    greeting_write(key, &greeting, again);
    REQUIRE(memcmp(bytes, again, sizeof(bytes)) == 0);
    bytes[greeting.ticket % GREETING_BYTES] ^= 1;
    REQUIRE(greeting_parse(key, bytes, sizeof(bytes), &unused) == GREETING_REFUSED);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* libFuzzer learns from comparisons, but sodium_memcmp() shows it nothing of the proof. */
    struct greeting greeting;
    enum greeting_outcome outcome = greeting_parse(other_key, data, size, &greeting);
    REQUIRE(outcome == GREETING_REFUSED ||
            (outcome == GREETING_INCOMPLETE && size < GREETING_BYTES));
    if (size >= BODY_BYTES)
        try_proved(data);
    return 0;
}
