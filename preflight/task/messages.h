/* messages.h - what the step's helpers say to each other. Each message has an "op".
 *
 * Every task's helper is a member. On each node the first is also the leader, and rank 0's is also
 * the head. Members talk to their leader over a Unix socket, and leaders to the head over TCP.
 *
 * member to leader   hello      local_id, cpus, gpus (its own CUDA_VISIBLE_DEVICES)
 *                    probed     number, rank, reply, crashed; passed on to the head
 * leader to head     hello      version, node, name, ranks, port, by_pmix, memo
 *                    present    missing (ranks)
 *                    inventory  see node/inventory.h
 *                    answer     body; to a "master" or "host" order
 *                    lost       rank, end
 * head to leader     welcome    name (of its node)
 *                    master     see node/contact.h
 *                    host       order, for hostnet_execute(); seconds
 *                    probe      number, calls[] of rank, request, restart
 *                    plan       see variables.h; each member gets it with its "binding"
 *                    doomed     passed on to the members
 *                    final      status, memo, forget; passed on to the members. Under ddp-run
 *                               also findings, for each node to print
 * leader to member   joined
 *                    probe      number, request, restart
 *
 * Nodes of different releases meet during an upgrade. They get as far as the roll call, the plan
 * and the verdict, so those messages may only ever gain members. */
#ifndef DDP_PREFLIGHT_TASK_MESSAGES_H
#define DDP_PREFLIGHT_TASK_MESSAGES_H

#include "wire/json.h"

#include <string.h>

/* The head numbers its probe calls from 1; this one a leader makes of its own accord. */
enum { CALL_LIST = -1 };

static inline bool message_is(const json_t *message, const char *op)
{
    return strcmp(json_text(message, "op"), op) == 0;
}

#endif
