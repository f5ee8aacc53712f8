/* master.h - choose MASTER_ADDR and MASTER_PORT, and prove that every node reaches them. */
#pragma once

#include "agent/coordinator/connections.h"
#include "common/net/interfaces.h"

/* Why the step did not get the user's MASTER_PORT. */
enum port_trouble { PORT_FINE, PORT_INVALID, PORT_TAKEN, PORT_BLOCKED };

struct master {
    struct connections *connections;
    struct interfaces interfaces;
    int listener; /* on the master port, until master_release() */
    int port, jax_port;
    bool port_is_users;
    enum port_trouble port_trouble;
    bool users_address_fails;     /* it does not lead every node to rank 0 */
    char verified[NET_TEXT_SIZE]; /* the address by which all have reached rank 0, or "" */
    int claims_used;
    char *address;   /* MASTER_ADDR */
    bool steer_nccl; /* NCCL's own choice of interface would not do */
};

/* Reserves the ports, and makes a first guess at the address. False, with a finding, if no port is
 * free. */
bool master_reserve(struct master *master, struct connections *connections);

/* Once all nodes are there. False, with a finding, if some cannot connect. */
bool master_verify(struct master *master);

/* Once the master is verified and released: whether some node cannot connect to that other port of
 * rank 0's. False if the port is in use, so that it cannot be tried. */
bool master_port_is_blocked(struct master *master, int port);

/* The user's MASTER_ADDR or MASTER_PORT; NULL if it is unset, or the step gets neither. */
const char *master_users_setting(const struct master *master, const char *variable);

/* Frees the port for the program. */
void master_release(struct master *master);

void master_clear(struct master *master);
