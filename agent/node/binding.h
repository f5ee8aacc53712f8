/* binding.h - turn a node's placement into what each task sees, and who checks which GPU. */
#pragma once

#include "agent/protocol/messages.h"
#include "common/base/options.h"
#include "gpu_bind/place.h"

struct binding_input {
    struct place_input place; /* with `fixed_gpus`, each task has a list of its own */
    const long *ranks;        /* by local id */
    char *const *entries;     /* for each GPU, its entry in CUDA_VISIBLE_DEVICES */
    char *const *identities;  /* for each GPU; equal ones, but for "", are the same GPU */
    enum bind_mode mode;
    bool keep_all_visible; /* never cut the list into slices */
};

/* A pure function. `machine` may be NULL. The result has only its ranks and slots; the caller
 * clears it. */
struct inventory binding_decide(const struct machine *machine, const struct binding_input *input);
