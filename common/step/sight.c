/* sight.c - what is seen of a node's ranks, as JSON. */
#include "common/step/sight.h"

#define WIRE_OWNER struct seen_stack
WIRE_TYPE(seen_stack_type, WIRE(steady), WIRE(in_collective), WIRE(hash), WIRE(where));
#undef WIRE_OWNER

#define WIRE_OWNER struct seen_peer
static WIRE_ROW_TYPE(peer_type, WIRE(rank), WIRE(sent), WIRE(received));
#undef WIRE_OWNER

#define WIRE_OWNER struct seen_comm
static WIRE_ROW_TYPE(comm_type, WIRE(hash), WIRE(rank), WIRE(size), WIRE(closed), WIRE(graphed),
                     WIRE(crowded), WIRE(count), WIRE(digest), WIRE_ARRAY(history, history_count),
                     WIRE_NESTED_ARRAY(peers, peer_count, peer_type));
#undef WIRE_OWNER

#define WIRE_OWNER struct seen_rank
static WIRE_ROW_TYPE(seen_rank_type, WIRE(rank), WIRE(state), WIRE(pid), WIRE(name), WIRE(activity),
                     WIRE(cpu), WIRE(gpu, .unset = -1), WIRE(idle), WIRE(blocked), WIRE(still),
                     WIRE(connected), WIRE(wchan), WIRE_NESTED(stack, seen_stack_type),
                     WIRE_NESTED_ARRAY(comms, comm_count, comm_type));
#undef WIRE_OWNER

#define WIRE_OWNER struct arrival
static WIRE_ROW_TYPE(arrival_type, WIRE(last), WIRE(next_to_last), WIRE(rank), WIRE(digest));
#undef WIRE_OWNER

#define WIRE_OWNER struct arrivals
static WIRE_TYPE(arrivals_type, WIRE(hash), WIRE(first), WIRE(now),
                 WIRE_NESTED_ARRAY(items, count, arrival_type));
#undef WIRE_OWNER

#define WIRE_OWNER struct node_sight
WIRE_TYPE(node_sight_type, WIRE(question), WIRE_NESTED_ARRAY(ranks, rank_count, seen_rank_type),
          WIRE_NESTED(arrivals, arrivals_type), WIRE(looking), WIRE(addresses), WIRE(unanswered),
          WIRE(notes));
#undef WIRE_OWNER
