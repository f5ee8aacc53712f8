/* group.h - sets of ranks, and what to say of them. */
#pragma once

#include "common/step/sight.h"

struct placed_rank {
    const struct seen_rank *seen;
    const char *node; /* "" if that is not known */
};

/* Starts zeroed. The owner frees `items`. */
struct rank_group {
    struct placed_rank *items;
    size_t count;
};

void group_add(struct rank_group *group, struct placed_rank rank);

/* "" if its stack was not read. */
const char *rank_stack_text(const struct seen_rank *rank);

/* Where it has stood all the time: by its stack if `stacks`, or else by the kernel. "" if it moves.
 */
const char *rank_place(const struct seen_rank *rank, bool stacks);
bool rank_same_place(const struct seen_rank *one, const struct seen_rank *other, bool stacks);

const char *group_verb(const struct rank_group *group, const char *one, const char *several);

/* New strings, such as "0-2,5", "n[1-2]" and "ranks 0-2,5 on n[1-2]". */
NEVER_NULL char *group_ranks(const struct rank_group *group);
NEVER_NULL char *group_nodes(const struct rank_group *group);
NEVER_NULL char *group_name(const struct rank_group *group);

/* New strings, such as " in load (data.py:7)" or "", and "is idle in load (data.py:7)". */
NEVER_NULL char *group_place(const struct rank_group *group, bool stacks);
NEVER_NULL char *group_describe(const struct rank_group *group, bool stacks);
