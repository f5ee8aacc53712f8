/* peer_links.h - which GPUs of a node stand out by their links to the others. Pure functions.
 *
 * In every set of GPUs here, bit i is the node's i-th GPU in the step. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PEER_LINKS_MOST_GPUS = 32 };

struct peer_links {
    size_t count;     /* GPUs in the step */
    size_t installed; /* in the step or not; 0 if that is unknown */
    bool models_differ;
    const uint32_t *access; /* by GPU: the others whose memory it can map */
    const uint32_t *nvlink; /* by GPU: those of them that it reaches over NVLink */
    double *gbps;           /* [a * count + b]: the best reading of that pair, or 0 */
};

struct slow_peer {
    double gbps;       /* 0 unless the GPU is slow */
    double usual_gbps; /* of other pairs with the same kind of link */
    bool nvlink;
};

/* Does `sets`, which is `access` or `nvlink`, join every GPU with every other? */
bool peer_links_join_all(const struct peer_links *links, const uint32_t *sets);

/* The GPUs that have no peer, where the machine's design cannot be the reason. */
uint32_t peer_links_cut_off(const struct peer_links *links);

/* Fills an entry for each GPU, and returns whether any is slow. Where one slow NVLink pair is all
 * that tells against them, both its GPUs are. */
bool peer_links_find_slow(const struct peer_links *links, struct slow_peer *gpus);
