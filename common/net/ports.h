/* ports.h - choose TCP ports from the site's range.
 *
 * The lower three quarters go to programs and the top quarter to the agents, so an agent never
 * takes, or dials, a port that another step's program is about to bind. */
#pragma once

#include "common/base/options.h"
#include "common/net/key.h"

/* Rank 0 listens on the first of these many that is free; the direct route tries them all. */
enum { PORTS_CONTROL_CHOICES = 8 };

/* NCCL's usual RAS port is never chosen, nor from now on the one that the program's `env` names.
 * Call it before any thread chooses a port. */
void ports_avoid_ras(char *const *env);

int ports_control(struct port_range range, const struct key *key, int choice);

/* What ports_listen_for_program() tries first. */
int ports_first_for_program(struct port_range range, const struct key *key);

/* These return a listener and set `port`, or return -1. */
int ports_listen_for_control(struct port_range range, const struct key *key, int *port);
int ports_listen_for_data(struct port_range range, const struct key *key, int *port);
int ports_listen_for_supervisor(struct port_range range, const struct key *key, int *port);
int ports_listen_for_program(struct port_range range, const struct key *key, int claim, int *port);

/* Listens on `port` if bind() can, with SO_REUSEADDR or without, and no other live step has claimed
 * it. It then binds the Unix socket `claim` to a name for the port, which is taken for as long as
 * that socket lives; -1 claims nothing. */
int ports_listen_and_claim(int port, bool reuse, int claim);

/* The kernel's range for outgoing connections; 0-0 if it cannot be read. */
struct port_range ports_ephemeral(void);
