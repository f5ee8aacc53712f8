/* memory_limit.h - the probe and the limit on the job's memory. */
#pragma once

#include <stdbool.h>

/* True once one of this process's cgroups is nearly full. False if none has a limit, or once
 * `socket` is shut down at either end. */
bool memory_limit_await(int socket);

/* How many processes the kernel has killed for lack of memory, in this process's cgroup and those
 * beside it. Under Slurm those are the step's tasks. */
long memory_limit_kills(void);
