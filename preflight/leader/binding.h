/* binding.h - turn a node's placement into what each task sees, and who checks which GPU. */
#ifndef DDP_PREFLIGHT_LEADER_BINDING_H
#define DDP_PREFLIGHT_LEADER_BINDING_H

#include "common/options.h"
#include "common/strlist.h"
#include "gpu_bind/place.h"

#include <jansson.h>

struct binding_input {
    struct place_input place; /* with `fixed_gpus`, each task has a list of its own */
    const long *ranks;        /* by local id */
    char *const *entries;     /* for each GPU, its entry in CUDA_VISIBLE_DEVICES */
    char *const *identities;  /* for each GPU; equal ones, but for "", are the same GPU */
    enum bind_mode mode;
    bool keep_all_visible; /* never cut the list into slices */
};

/* A pure function. `machine` may be NULL. Returns
 *
 *     ranks[]  by local id: rank, local_rank, and where there is one: visible (a new
 *              CUDA_VISIBLE_DEVICES), gpu_pci (its first GPU), gpus[], cpus, threads, numa_node,
 * nic slots[]  each GPU once, in the order of its ranks: rank, ordinal, pci */
json_t *binding_decide(const struct machine *machine, const struct binding_input *input);

#endif
