/* wording.h - put what blame.c decided into words: what was seen, what the others did, the cure. */
#pragma once

#include "checks/diagnosis/links.h"
#include "checks/diagnosis/rails.h"

enum symptom {
    SYMPTOM_UNREACHABLE,
    SYMPTOM_STALLED,
    SYMPTOM_CORRUPT,
    SYMPTOM_BELOW_FLOOR,
    SYMPTOM_SLOW,
    SYMPTOM_COUNT,
};

/* The evidence for one finding. */
struct bad_links {
    const struct survey *survey;
    enum symptom symptom;
    const struct link_results *links; /* the bad ones; at least one */
    size_t good_links;                /* in the whole step */
    const struct link_medians *medians;
};

/* Blames a node, or with `some_gpus` those of its GPUs that the links touch. */
void wording_node(const struct bad_links *seen, int node, bool some_gpus, struct findings *out);

/* Blames many nodes at once. */
void wording_nodes(const struct bad_links *seen, const struct strlist *names, struct findings *out);

/* Reports the links of one pair. `avoid` is the end to leave out, where another node can tell. */
void wording_link(const struct bad_links *seen, int avoid, struct findings *out);

/* Reports links that have no node in common. */
void wording_network(const struct bad_links *seen, struct findings *out);

/* Warns of all the GPUs that lag behind their rails; at least one. */
void wording_rails(const struct survey *survey, const struct rail_lags *lags, struct findings *out);

/* Warns of links that failed once and then worked. */
void wording_recovered(const struct survey *survey, const struct link_results *links,
                       struct findings *out);
