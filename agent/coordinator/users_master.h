/* users_master.h - what becomes of the user's own MASTER_ADDR and MASTER_PORT. */
#pragma once

#include "agent/coordinator/master.h"

/* Once the master has been tried. True if the step joins a world that is wider than itself, so that
 * it must keep the user's values and get no ranks. Otherwise it warns of each that is replaced. */
bool users_master_settle(const struct master *master);
