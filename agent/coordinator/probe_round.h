/* probe_round.h - rounds of calls from the coordinator to the tasks' GPU probes. */
#pragma once

#include "agent/coordinator/nccl_id.h"
#include "checks/gpu/levels.h"

struct probe_rounds {
    struct connections *connections;
    struct bridge *bridge; /* NULL unless the nodes have met through PMIx */
    int number;            /* of the latest round */
    enum report_id_route nccl_id_via;
};

/* Its context is a struct probe_rounds. */
probe_ask_fn probe_round_ask;
