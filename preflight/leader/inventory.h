/* inventory.h - find a node's GPUs and topology, and place its tasks. */
#ifndef DDP_PREFLIGHT_LEADER_INVENTORY_H
#define DDP_PREFLIGHT_LEADER_INVENTORY_H

#include "preflight/leader/state.h"

/* Once all of the node's tasks are present. Returns what binding_decide() gives, and also
 * gpus (their count), gpu_name, cpus, foreign and findings. */
json_t *inventory_take(struct leader *leader);

#endif
