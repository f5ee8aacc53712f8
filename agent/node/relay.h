/* relay.h - a member's GPU probe: started at the first call, its replies passed to the leader. */
#pragma once

#include "agent/protocol/messages.h"
#include "agent/task/task.h"

struct relay;

/* While a probe runs, `hub` watches it under `tag`. */
struct relay *relay_create(const struct task *task, struct hub *hub, int tag);

/* Once the probe has died, every call fails until one says "restart". */
void relay_call(struct relay *relay, int number, const struct probe_order *call,
                struct connection *leader);

void relay_forward_replies(struct relay *relay, struct connection *leader);

/* Gives later calls a probe with that NCCL_SOCKET_IFNAME, unless it is "". */
void relay_set_interface(struct relay *relay, const char *interface);

/* False if the probe could not be killed. */
bool relay_destroy(struct relay *relay);
