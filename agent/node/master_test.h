/* master_test.h - try, from this node, the ways in which the program might reach rank 0. */
#pragma once

#include "agent/protocol/messages.h"
#include "agent/task/task.h"
#include "common/base/worker.h"

#include <net/if.h>

/* What the test tells about this node alone. */
struct own_route {
    char interface[IF_NAMESIZE]; /* towards rank 0 */
    bool gloo_needs_it;          /* left alone, gloo would listen elsewhere */
};

/* Runs `loop` while it waits. */
struct master_answer master_test(const struct task *task, const struct master_order *order,
                                 const struct event_loop *loop, struct own_route *route);
