/* host_facts.h - what the node offers NCCL, as the program will find it. */
#pragma once

#include "common/base/strlist.h"
#include "gpu/facts.h"

/* The caller clears them, as a host_facts_type. */
struct host_facts host_facts_read(void);

/* Names a few RDMA error counters that have risen since the last call. The first names none. */
struct strlist host_facts_rdma_errors(void);

/* Adds a phrase for each port that was up at the last call and has failed since, such as "mlx5_0:1
 * went down" or "link_downed of mlx5_0:1 rose". `seen` starts empty, and keeps the readings. Each
 * goes to the adapter's firmware, so every half minute is often enough. */
void host_facts_rdma_failures(struct strlist *seen, struct strlist *failures);

/* The node has no NVIDIA GPU, and has another vendor's. */
bool host_facts_foreign_gpus(void);
