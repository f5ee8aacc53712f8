/* relay.h - a task's GPU probe: started at the first call, with the program's environment. */
#pragma once

#include "agent/protocol/messages.h"
#include "agent/task/task.h"
#include "common/base/worker.h"

struct relay;

/* The task starts each probe, when it is told to on its `link`, which may close at any time. While
 * a probe runs, `hub` watches it under `tag`. */
struct relay *relay_create(const struct task *task, const int *link, struct hub *hub, int tag);

/* Once the probe has died, every call fails until one says "restart". */
void relay_call(struct relay *relay, int number, const struct probe_order *call);

/* Overwrites `answer` with the next, whose reply the caller clears. False if there is none yet. */
bool relay_next_answer(struct relay *relay, struct probe_answer *answer);

/* Gives later calls a probe with that NCCL_SOCKET_IFNAME, unless it is "". */
void relay_set_interface(struct relay *relay, const char *interface);

/* Has the probe end in the background. */
void relay_stop(struct relay *relay);

/* Runs `loop` until all its probes are gone. False if one could not be killed. */
bool relay_destroy(struct relay *relay, const struct event_loop *loop);
