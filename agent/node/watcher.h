/* watcher.h - leave a watcher behind on this node. */
#pragma once

#include "agent/node/events.h"

/* Takes a port if this node may have to be the watchers' head. */
void watcher_listen(struct leader *leader);

/* Call it before any task is let go. The step runs whether or not it succeeds. */
void watcher_start(const struct leader *leader);
