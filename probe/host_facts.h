/* host_facts.h - what the node offers NCCL, as the program will find it. */
#ifndef DDP_PROBE_HOST_FACTS_H
#define DDP_PROBE_HOST_FACTS_H

#include <jansson.h>
#include <stdbool.h>

enum port_state {
    PORT_DOWN,
    PORT_INACTIVE, /* it has a link, but no subnet manager has brought it up */
    PORT_UP,
};

/* A new object: "shm_mib" free, "memlock_kib" (each left out if unlimited), "installed_gpus", and
 * "rdma_ports": [{"name", "model", "state", "gbps"}]. */
json_t *host_facts_read(void);

/* A new array that names a few RDMA error counters that have risen since the last call. */
json_t *host_facts_rdma_errors(void);

/* The node has no NVIDIA GPU, and has another vendor's. */
bool host_facts_foreign_gpus(void);

#endif
