/* pattern.h - the endless stream of test bytes that both ends of a link know. */
#pragma once

#include "checks/host/hostnet.h"

#include <stdbool.h>
#include <sys/types.h>

/* Above the largest MTU, that of IP over InfiniBand, and a prime, so that data shifted by whole
 * packets or pages does not match. One period is the large message of the reach test. */
enum { PATTERN_PERIOD = 69997 };

/* The one-byte reply to the large message. Every bit differs. */
enum { PATTERN_INTACT = 0x5a, PATTERN_CHANGED = 0xa5 };

struct pattern {
    unsigned char bytes[PATTERN_PERIOD];
};

/* The bytes follow from the key and do not reveal it. */
void pattern_init(struct pattern *pattern, const unsigned char key[HOSTNET_KEY_BYTES]);

/* Sends up to `length` bytes of the stream from `offset` on. Returns as send() does. */
ssize_t pattern_send(const struct pattern *pattern, int fd, size_t offset, size_t length);

bool pattern_matches(const struct pattern *pattern, size_t offset, const unsigned char *bytes,
                     size_t length);
