/* memory_guard.h - keep the probe from using up the job's memory. */
#ifndef DDP_PROBE_CUDA_MEMORY_GUARD_H
#define DDP_PROBE_CUDA_MEMORY_GUARD_H

/* Ends this process with PROBE_STATUS_NO_MEMORY once one of its cgroups is nearly full. It returns
 * only if no limit can be read. */
void memory_guard_run(void);

#endif
