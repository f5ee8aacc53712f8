/* hostnet.h - one node's part in the host network check. */
#pragma once

#include <jansson.h>

enum { HOSTNET_KEY_BYTES = 32 };

struct hostnet;

/* Starts serving the step's other nodes on `listener`, a non-blocking TCP socket for IPv4 and
 * IPv6 that it takes over. A peer that does not hold `key` is dropped and delays nobody. Never
 * NULL: if it cannot serve, its answers say so. */
struct hostnet *hostnet_create(const unsigned char key[HOSTNET_KEY_BYTES], int node, int listener);

/* Carries out one order of host_level_run() and returns the answer. It blocks, within the
 * order's own deadline, so the agent calls it on a worker thread; one call at a time. */
json_t *hostnet_execute(struct hostnet *net, const json_t *order);

void hostnet_destroy(struct hostnet *net);
