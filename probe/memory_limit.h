/* memory_limit.h - the probe and the limit on the job's memory. */
#ifndef DDP_PROBE_MEMORY_LIMIT_H
#define DDP_PROBE_MEMORY_LIMIT_H

/* For the probe: ends this process with PROBE_STATUS_NO_MEMORY once one of its cgroups is nearly
 * full. It returns only if no limit can be read. */
void memory_limit_guard(void);

/* How many processes the kernel has killed for lack of memory, in this process's cgroup and those
 * beside it. Under Slurm those are the step's tasks. */
long memory_limit_kills(void);

#endif
