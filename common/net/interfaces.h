/* interfaces.h - this node's network addresses, and names. */
#pragma once

#include "common/base/strlist.h"
#include "common/base/worker.h"

/* Parallel lists: each address that other nodes might reach, IPv4 first, and its interface. */
struct interfaces {
    struct strlist addresses, names;
};

/* `only` is the site's comma list of interfaces, in order of preference, or "". */
struct interfaces interfaces_read(const char *only);
void interfaces_clear(struct interfaces *interfaces);

/* NULL if `only` is empty, or one of those interfaces has an address. Otherwise a new string, with
 * the names of those that have one. */
char *interfaces_instead_of(const char *only);

/* The interface that has this address, or "". */
const char *interfaces_name_of(const struct interfaces *interfaces, const char *address);

/* The address that NCCL bootstraps on when it is told nothing, or "". */
const char *interfaces_nccl_default(const struct interfaces *interfaces);

/* Appends a host's numeric addresses, in the order that a client tries them. It can block. */
void interfaces_resolve(const char *host, struct strlist *addresses);

/* The same on a worker, for `seconds` at most. `loop` runs meanwhile, and may be NULL. */
void interfaces_resolve_within(const char *host, double seconds, const struct event_loop *loop,
                               struct strlist *addresses);

/* A new string. */
char *interfaces_host_name(void);
