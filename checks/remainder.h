/* remainder.h - the nodes that the check goes on with, once some have dropped out. */
#pragma once

#include "checks/gpu/levels.h"
#include "checks/host/level.h"

/* Starts zeroed. The lists only grow, and hold each name once. */
struct dropouts {
    struct strlist from[NEEDS_COUNT]; /* the nodes that the levels with that need go without */
    bool all;                         /* nothing more can be learnt */
};

/* Takes in the errors from index `first` on. Returns whether each lies with a node or a link, so
 * that the level which found them may get further now. */
bool dropouts_add_errors(struct dropouts *dropouts, const struct findings *findings, size_t first,
                         const char *head);

void dropouts_add_gaps(struct dropouts *dropouts, const struct coverage *coverage,
                       enum check_need need);

void dropouts_clear(struct dropouts *dropouts);

/* These replace `rest`, which starts zeroed, with `whole` less some nodes. False if too few are
 * left for a level to run. */
bool remainder_of_network(const struct host_level *whole, const struct strlist *without,
                          struct host_level *rest);
bool remainder_of_gpus(const struct gpu_levels *whole, const struct strlist *without,
                       struct gpu_levels *rest);

/* Frees the arrays of nodes, slots and names. */
void remainder_clear(struct host_level *network, struct gpu_levels *gpus);
