/* child.h - the relauncher's children, and the signals that are meant for srun. */
#pragma once

#include "common/base/process.h"

/* Blocks the signals that srun takes. They stay pending. */
void child_hold_signals(void);

/* Before srun takes over again. That of Slurm 26.05 never hears a signal that it finds blocked. */
void child_release_signals(void);

/* One that would have ended or warned the step, or 0. */
int child_pending_signal(void);

/* Waits until `fd` is readable. False if the child, unless that is 0, ends first; after a signal;
 * and at the clock_awake() deadline. */
bool child_await_input(pid_t child, int fd, double deadline);

/* Waits until that deadline. False after a signal. */
bool child_pause(double deadline);

/* Gives an srun that long to end by itself, and returns its status as from wait(). Otherwise has it
 * cancel its step, and returns 0. */
int child_end(pid_t child, double seconds);
