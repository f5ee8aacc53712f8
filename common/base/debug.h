/* debug.h - the log of --ddp-debug=on: what each process does and waits for, on stderr.
 *
 *     ddp: debug: 09:07:26.123 n2 rank 3 ddp-starter[4711]: starting python3
 *
 * The time is UTC, and the role is the thread's name. Never log a key or an NCCL ID. */
#pragma once

#include "common/base/alloc.h"
#include "common/base/options.h"

/* Switches the log on for this process, if the options ask for it. Call it before any thread
 * starts, and never as root in slurmstepd. `node` is NULL for the host's name, and `rank` is -1
 * for a process that serves no single task. */
void debug_start(const struct options *options, const char *node, long rank);

/* For a process that must not block on stderr. `write` gets whole lines. */
void debug_write_with(void (*write)(const char *line));

/* Lets a caller save the work of describing something. */
bool debug_is_on(void);

/* Does nothing if the log is off. It keeps errno, and cuts a long line short. */
void debug_log(const char *format, ...) PRINTF_LIKE(1, 2);
