/* node.h - what all parts of a watcher know of their node. Fixed before any thread starts. */
#pragma once

#include "agent/watch/messages.h"
#include "common/net/key.h"

struct node {
    struct request request; /* of the node's first task */
    struct watch_orders orders;
    struct key key;
    const char *name;
    const char *noun; /* "rank", or "task" where a task may start ranks itself */
    double started;   /* on clock_awake() */
};
