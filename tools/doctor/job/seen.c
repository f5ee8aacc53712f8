/* seen.c - what ddp-doctor job has seen of a step on one node, as JSON. */
#include "tools/doctor/job/seen.h"

#define WIRE_OWNER struct seen_lag
static WIRE_TYPE(lag_type, WIRE(communicator), WIRE(collective), WIRE(launched), WIRE(most),
                 WIRE(count), WIRE(members));
#undef WIRE_OWNER

#define WIRE_OWNER struct seen_lags
WIRE_TYPE(seen_lags_type, WIRE(answered), WIRE_NESTED_ARRAY(items, count, lag_type));
#undef WIRE_OWNER

#define WIRE_OWNER struct seen_node
WIRE_TYPE(seen_node_type, WIRE(name), WIRE(error), WIRE_ARRAY(tasks, task_count),
          WIRE_NESTED(sight, node_sight_type), WIRE_NESTED(lags, seen_lags_type),
          WIRE_NESTED(findings, findings_type));
#undef WIRE_OWNER
