/* contact.h - try, from this node, the ways in which the program might reach rank 0. */
#ifndef DDP_PREFLIGHT_LEADER_CONTACT_H
#define DDP_PREFLIGHT_LEADER_CONTACT_H

#include "preflight/leader/state.h"

/* Carries out a "master" order: address and port, to connect to; names[], which may or may not
 * lead there; addresses[], all of rank 0's; and nccl_address, the one that NCCL would pick.
 *
 * Returns error (errno of the connection), names[] (booleans), nccl (whether that address works),
 * and for this node alone: interface (towards rank 0) and gloo (whether gloo must be told it). */
json_t *contact_try(struct leader *leader, const json_t *order);

#endif
