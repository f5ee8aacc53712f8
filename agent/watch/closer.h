/* closer.h - a closer look at ranks that stand still: their Python stacks, and their connections.
 */
#pragma once

#include "agent/watch/ranks.h"

/* Starts zeroed. */
struct closer {
    struct worker **stacks; /* by rank; NULL unless a look is under way */
    size_t count;
    double deadline;
    struct strlist notes;
};

/* Does nothing while an earlier look lasts. */
void closer_start(struct closer *closer, const struct ranks *ranks, double deadline);

/* Gives the ranks the stacks that have been read. False if some are still to come. */
bool closer_collect(struct closer *closer, struct ranks *ranks);

void closer_describe(const struct closer *closer, const struct ranks *ranks,
                     struct node_sight *sight);
