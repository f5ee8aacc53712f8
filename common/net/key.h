/* key.h - the step's key, and what is derived from it. */
#pragma once

#include <stdint.h>

enum { KEY_BYTES = 32 };

struct key {
    unsigned char bytes[KEY_BYTES];
};

struct key key_from_secret(const char *secret);

/* Each `purpose` gives an unrelated result, which tells nothing about the key. */
struct key key_derive(const struct key *key, const char *purpose);
uint64_t key_number(const struct key *key, const char *purpose);
