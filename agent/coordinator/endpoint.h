/* endpoint.h - see what is at the place where the user tells the program to meet. */
#pragma once

#include "agent/coordinator/advice_input.h"
#include "agent/coordinator/node_table.h"

/* Connects only to a host outside the step, and not if `port` is -1. It takes two seconds at most.
 * The result is never ENDPOINT_BLOCKED. */
enum endpoint_state endpoint_try(const struct node_table *node_table, const char *host, long port);
