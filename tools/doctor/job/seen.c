/* seen.c - what ddp-doctor job has seen of a step on one node, as JSON. */
#include "tools/doctor/job/seen.h"

static const char *const state_names[] = {"ended", "alive", "stuck", "traced", "stopped", NULL};

#define WIRE_OWNER struct seen_stack
static WIRE_TYPE(stack_type, WIRE(known), WIRE(steady), WIRE(in_collective), WIRE(hash),
                 WIRE(where));
#undef WIRE_OWNER

#define WIRE_OWNER struct seen_rank
WIRE_TYPE(seen_rank_type, WIRE(rank, .if_default = WIRE_KEEP), WIRE_ARRAY(pids, pid_count),
          WIRE(state, .names = state_names, .if_default = WIRE_KEEP), WIRE(pid), WIRE(name),
          WIRE(cpu, .if_default = WIRE_KEEP), WIRE(gpu, .unset = -1), WIRE(woke), WIRE(wchan),
          WIRE_NESTED(stack, stack_type));
#undef WIRE_OWNER

#define WIRE_OWNER struct seen_lag
static WIRE_TYPE(lag_type, WIRE(communicator), WIRE(collective), WIRE(launched), WIRE(most),
                 WIRE(count), WIRE(members));
#undef WIRE_OWNER

#define WIRE_OWNER struct seen_lags
WIRE_TYPE(seen_lags_type, WIRE(answered), WIRE_NESTED_ARRAY(items, count, lag_type));
#undef WIRE_OWNER

#define WIRE_OWNER struct seen_node
WIRE_TYPE(seen_node_type, WIRE(name), WIRE(error), WIRE(addresses), WIRE_ARRAY(tasks, task_count),
          WIRE_NESTED_ARRAY(ranks, rank_count, seen_rank_type), WIRE_NESTED(lags, seen_lags_type),
          WIRE_NESTED(findings, findings_type), WIRE(notes));
#undef WIRE_OWNER
