/* node_setup.c - its form in a node's inventory. */
#include "agent/protocol/node_setup.h"

#define WIRE_OWNER struct node_setup
WIRE_TYPE(node_setup_type, WIRE(interfaces), WIRE(addresses), WIRE(bound_cpus), WIRE(one_cpu_set));
#undef WIRE_OWNER
