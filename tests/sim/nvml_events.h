/* nvml_events.h - what happens to the simulated GPUs while a program runs.
 *
 * The file DDP_SIM_EVENTS is read anew at every call. Its lines are "HOST GPU KIND [NUMBER]", where
 * HOST and GPU may be "*". That is also the form of DDP_SIM_TRACE's "HOST GPU context pid=PID". */
#pragma once

#include <stddef.h>

enum { EVENTS_MAX = 128 };

/* Writes the numbers of that kind's lines, 1 for a line without one, and returns how many. */
size_t events_all(int gpu, const char *kind, long numbers[EVENTS_MAX]);

long events_last(int gpu, const char *kind, long otherwise);
