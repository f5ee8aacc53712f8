/* host_facts.h - what the node offers NCCL, as the program will find it. */
#ifndef DDP_PROBE_HOST_FACTS_H
#define DDP_PROBE_HOST_FACTS_H

#include <jansson.h>
#include <stdbool.h>

/* A new object: "shm_mib" free, "memlock_kib" (each left out if unlimited), the counts "rdma_up"
 * and "rdma_down" of RDMA ports, and the names of the latter as "rdma_down_ports". */
json_t *host_facts_read(void);

/* The node has no NVIDIA GPU, and has another vendor's. */
bool host_facts_foreign_gpus(void);

#endif
