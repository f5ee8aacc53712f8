/* portable.h - run the probe in a container that holds nothing of ours. */
#pragma once

#include "common/launch/delegate.h"

/* Makes the order's program and its libraries travel as descriptors, which are added to its own.
 * False, with errno set, if the program cannot be opened. */
bool portable_pack(struct delegate_order *order);
