/* gpus.h - look at this machine's GPUs without opening any. */
#pragma once

#include "gpu/listing.h"

/* Asks the probe in the folder `agents`, for a listing with facts; see listing_take(). */
struct probe_reply gpus_list(const char *helpers, const char *nccl_path, double seconds);

/* Whether the machine has an NVIDIA GPU, as far as that shows without the driver. */
bool gpus_are_fitted(void);

/* Whether opening a listed GPU could take memory or time from someone's work. */
bool gpu_is_in_use(const struct gpu_facts *gpu);

#define GPUS_CONTROL "/dev/nvidiactl"

/* Whether that device is there, and no group but root's may use it. */
bool gpus_are_closed_to_check(void);
