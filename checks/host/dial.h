/* dial.h - connect to all the peers of an order at once. */
#pragma once

#include "checks/host/execution.h"

/* Sends each peer a small message and then a large one, and notes the troubles in the answer. */
void dial_reach(struct execution *execution);

/* Opens a stream to each peer and stores it in `fds`; or -1, with the trouble in the answer.
 * Returns true if all are open. The caller closes them with net_reset(). */
bool dial_streams(struct execution *execution, int *fds);
