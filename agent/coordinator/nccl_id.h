/* nccl_id.h - send NCCL's unique IDs to the other nodes through PMIx. */
#pragma once

#include "agent/coordinator/connections.h"
#include "pmix_glue/bridge.h"

/* Stores by node whether it has them now, and returns whether all but rank 0's do. PMIx must never
 * fail a step, so the rest get the IDs with their calls. The number must be new and positive. */
bool nccl_id_share(struct connections *connections, struct bridge *bridge,
                   const struct nccl_ids *ids, bool *fetched);
