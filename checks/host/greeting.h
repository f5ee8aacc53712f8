/* greeting.h - the first bytes each way on a data connection, which prove the key. */
#pragma once

#include "checks/host/hostnet.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { GREETING_BYTES = 56, WELCOME_BYTES = 32, GREETING_MAX_NODES = 65536 };

enum purpose { PURPOSE_REACH, PURPOSE_STREAM, PURPOSE_COUNT };

struct greeting {
    enum purpose purpose;
    uint32_t from, to; /* nodes */
    uint32_t tag;      /* of the order that the connection serves */
    uint32_t ticket;   /* rises with each connection of a node, so that a replay shows */
};

enum greeting_outcome { GREETING_INCOMPLETE, GREETING_REFUSED, GREETING_VALID };

void greeting_write(const unsigned char key[HOSTNET_KEY_BYTES], const struct greeting *greeting,
                    unsigned char bytes[GREETING_BYTES]);

/* Judges the first `length` bytes that anyone sent; it reads at most GREETING_BYTES of them. */
enum greeting_outcome greeting_parse(const unsigned char key[HOSTNET_KEY_BYTES],
                                     const unsigned char *bytes, size_t length,
                                     struct greeting *out);

/* The server's reply to a valid greeting. */
void greeting_welcome(const unsigned char key[HOSTNET_KEY_BYTES],
                      const unsigned char greeting[GREETING_BYTES],
                      unsigned char welcome[WELCOME_BYTES]);
