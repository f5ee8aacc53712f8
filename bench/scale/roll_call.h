/* roll_call.h - many simulated agents on one thread. */
#pragma once

#include "agent/task/task.h"

enum { RANKS_PER_AGENT = 8 };

/* Plays every node of the coordinator's step until each has the verdict, which it returns; -1 if
 * one is dropped. Node 0 uses `own_channel`, the others loopback. `bad_node` is cut off, unless -1.
 */
int agents_run(const struct task *coordinator, int own_channel, int bad_node);
