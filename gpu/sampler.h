/* sampler.h - ask NVML about GPUs that are in use, without a CUDA context and without waiting.
 *
 * NVML's calls hang when a driver is sick, so a child makes them: ddp-nvml, from the folder of this
 * program or else of the installation. It dies with the thread that started it. */
#pragma once

#include "gpu/sample.h"

struct gpu_sampler;

/* Samples list the GPUs of `pci` in that order; if it is empty, all that the cgroup allows. `env`
 * is where the loader looks for NVML. If the child cannot start, the first sample says so. */
NEVER_NULL struct gpu_sampler *gpu_sampler_start(const struct strlist *pci, char *const *env);

/* Asks for a sample, unless one is still owed. */
void gpu_sampler_ask(struct gpu_sampler *sampler);

/* For how long a sample has been owed, by clock_awake(); 0 if none is. */
double gpu_sampler_waited(const struct gpu_sampler *sampler);

/* Readable when gpu_sampler_take() has something; -1 after a sample with an error. */
int gpu_sampler_fd(const struct gpu_sampler *sampler);

/* Overwrites `sample`, to be cleared as a gpu_sample_type, or returns false if none has come. A
 * sample with an error is the last. */
bool gpu_sampler_take(struct gpu_sampler *sampler, struct gpu_sample *sample);

/* Kills the child, and waits a moment at most. Safe on NULL. */
void gpu_sampler_stop(struct gpu_sampler *sampler);
