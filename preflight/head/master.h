/* master.h - choose MASTER_ADDR and MASTER_PORT, and prove that every node reaches them. */
#ifndef DDP_PREFLIGHT_HEAD_MASTER_H
#define DDP_PREFLIGHT_HEAD_MASTER_H

#include "preflight/head/fleet.h"
#include "net/interfaces.h"

struct master {
    struct fleet *fleet;
    struct interfaces interfaces;
    int listener; /* on the master port, until master_release() */
    int port, jax_port;
    bool port_is_users;
    int claims_used;
    char *address;   /* MASTER_ADDR */
    bool steer_nccl; /* NCCL's own choice of interface would not do */
};

/* Reserves the ports, and makes a first guess at the address. False, with a finding, if no port is
 * free. */
bool master_reserve(struct master *master, struct fleet *fleet);

/* Once all nodes are there. False, with a finding, if some cannot connect. */
bool master_verify(struct master *master);

/* Frees the port for the program. */
void master_release(struct master *master);

void master_clear(struct master *master);

#endif
