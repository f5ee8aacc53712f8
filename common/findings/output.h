/* output.h - the way to stderr, which may block for as long as it likes. Thread-safe. */
#pragma once

#include "common/base/worker.h"

/* For a process with heartbeats or deadlines to keep. From now on a thread does the writing, and
 * the process must call output_await() before it ends or execs. Forked children may do the same. */
void output_never_block(void);

/* Texts go out whole and in order. One that stderr refuses is lost. */
void output_write(const char *text);

/* Runs `loop`, which may be NULL, until all is out, or stderr has blocked for half a minute. */
void output_await(const struct event_loop *loop);

/* Likewise, for a process that must not keep the step waiting. */
void output_await_within(double seconds);

/* output_await(), then _exit(). */
_Noreturn void output_exit(int status);
