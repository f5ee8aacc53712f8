/* roll_call.h - publish the contact address, and wait until every task is there. */
#pragma once

#include "agent/coordinator/master.h"

struct bridge;

/* `bridge` is NULL without PMIx. False, with a finding, if a task is
 * missing at the deadline, lost, or known to be cut off. */
bool roll_call_run(struct connections *connections, const struct master *master,
                   struct bridge *bridge, int control_port);
