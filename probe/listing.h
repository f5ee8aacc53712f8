/* listing.h - the GPUs that the driver shows, learnt without opening any. */
#ifndef DDP_PROBE_LISTING_H
#define DDP_PROBE_LISTING_H

#include "wire/wire.h"

struct listed_gpu {
    const char *pci, *uuid, *name;
};

struct gpu_listing {
    struct listed_gpu *gpus; /* in CUDA's order */
    size_t count;
    const char *error; /* why the driver shows none */
    bool foreign;      /* the node's GPUs are another vendor's */
    bool broken;       /* a driver is there, and does not start */
};

extern const struct wire_type gpu_listing_type;

#endif
