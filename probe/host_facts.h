/* host_facts.h - what the node offers NCCL, as the program will find it. */
#ifndef DDP_PROBE_HOST_FACTS_H
#define DDP_PROBE_HOST_FACTS_H

#include "common/strlist.h"
#include "probe/facts.h"

/* The caller clears them, as a host_facts_type. */
struct host_facts host_facts_read(void);

/* Names a few RDMA error counters that have risen since the last call. The first names none. */
struct strlist host_facts_rdma_errors(void);

/* The node has no NVIDIA GPU, and has another vendor's. */
bool host_facts_foreign_gpus(void);

#endif
