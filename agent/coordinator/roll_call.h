/* roll_call.h - publish the card, and wait until every task is there. */
#ifndef DDP_PREFLIGHT_HEAD_ROLL_CALL_H
#define DDP_PREFLIGHT_HEAD_ROLL_CALL_H

#include "agent/coordinator/master.h"

struct bridge;

/* `bridge` is NULL without PMIx. False, with a finding, if a task is
 * missing at the deadline, lost, or known to be cut off. */
bool roll_call_run(struct fleet *fleet, const struct master *master, struct bridge *bridge,
                   int control_port);

#endif
