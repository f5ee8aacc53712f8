/* gpus.h - look at this machine's GPUs without opening any. */
#ifndef DDP_TOOLS_DOCTOR_GPUS_H
#define DDP_TOOLS_DOCTOR_GPUS_H

#include <jansson.h>
#include <stdbool.h>

enum listing_outcome { LISTING_ANSWERED, LISTING_NO_PROBE, LISTING_CRASHED, LISTING_HUNG };

struct gpu_listing {
    enum listing_outcome outcome;
    char error[256]; /* unless it was answered */
    json_t *reply;   /* to "list" with "facts", as in probe_client.h; the caller frees it */
};

/* Asks the probe in the folder `helpers`, with our environment. */
struct gpu_listing gpus_list(const char *helpers, const char *nccl_path, double seconds);

/* Whether the machine has an NVIDIA GPU, as far as that shows without the driver. */
bool gpus_are_fitted(void);

/* Whether opening a listed GPU could take memory or time from someone's work. */
bool gpu_is_in_use(const json_t *gpu);

#endif
