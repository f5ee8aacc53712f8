/* answer.h - the helper's reply to the plugin, in the form of common/launch/reply.h. Thread-safe.
 */
#pragma once

#include "common/base/alloc.h"
#include "common/base/worker.h"

/* The first record. From then on the helper dies with its task, or when the task gives it up. */
void answer_version(void);

/* Hands the task a control; see common/launch/delegate.h. */
bool answer_delegate(int control);

void answer(const char *format, ...) PRINTF_LIKE(1, 2);

/* Tells the plugin that the helper is alive. Call it often; it keeps the rate down itself. */
void answer_beat(void);

/* Waits, with heartbeats. */
void answer_pause(double seconds);

/* Sends the heartbeats while its thread waits for a worker. */
extern const struct event_loop answer_loop;
