/* fuzz_note.c - a note to srun: the input as a stranger's bytes, and as the body of a true note. */
#include "common/findings/srun_note.h"
#include "tests/fuzz/fuzz.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

static const struct key key = {{1}}, other_key = {{2}};

/* A proof before any bytes, which srun_note_seal() would not take. */
static struct text seal(const uint8_t *data, size_t size)
{
    unsigned char proof[crypto_auth_BYTES];
    struct text bytes = {0};
    crypto_auth(proof, data, size, key_derive(&key, "note to srun").bytes);
    text_append(&bytes, proof, sizeof(proof));
    text_append(&bytes, data, size);
    return bytes;
}

static bool is_refused(const struct key *opener, const char *bytes, size_t length)
{
    struct srun_note note = srun_note_open(opener, bytes, length);
    bool refused = note.kind == NOTE_NONE && note.findings.count == 0;
    wire_clear(&srun_note_type, &note);
    return refused;
}

static void check_round_trip(const struct srun_note *note)
{
    struct text once = {0}, twice = {0};
    srun_note_seal(&key, note, &once);
    struct srun_note copy = srun_note_open(&key, once.data, once.length);
    srun_note_seal(&key, &copy, &twice);
    REQUIRE(copy.kind == note->kind && once.length == twice.length &&
            memcmp(once.data, twice.data, once.length) == 0);
    wire_clear(&srun_note_type, &copy);
    free(once.data);
    free(twice.data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    REQUIRE(is_refused(&key, (const char *)data, size));
    struct text bytes = seal(data, size);
    REQUIRE(is_refused(&other_key, bytes.data, bytes.length));
    struct srun_note note = srun_note_open(&key, bytes.data, bytes.length);
    check_round_trip(&note);
    REQUIRE(fuzz_prints_safely(&note.findings));
    wire_clear(&srun_note_type, &note);
    bytes.data[(size ? data[size / 2] * size : 0) % bytes.length] ^= 1;
    REQUIRE(is_refused(&key, bytes.data, bytes.length));
    free(bytes.data);
    return 0;
}
