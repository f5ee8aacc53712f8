/* group.h - sets of ranks, how their use is classed, and what to call them. */
#pragma once

#include "tools/doctor/job/seen.h"

struct placed_rank {
    const struct seen_rank *seen;
    const struct seen_node *node;
};

/* Starts zeroed. The owner frees `items`. */
struct rank_group {
    struct placed_rank *items;
    size_t count;
};

void group_add(struct rank_group *group, struct placed_rank rank);

/* Only the extremes are held against each other. */
enum use { USE_UNKNOWN, USE_IDLE, USE_SOME, USE_BUSY };
enum use rank_cpu_use(const struct seen_rank *rank);
enum use rank_gpu_use(const struct seen_rank *rank);

/* Where it has stood all the time: by its stack if `stacks`, or else by the kernel. "" if it moves.
 */
const char *rank_place(const struct seen_rank *rank, bool stacks);
bool rank_same_place(const struct seen_rank *one, const struct seen_rank *other, bool stacks);

/* New strings, such as "0-2,5", "n[1-2]", "ranks 0-2,5 on n[1-2]" and "95-100%". */
NEVER_NULL char *numbers_compress(long *numbers, size_t count); /* which it sorts */
NEVER_NULL char *group_ranks(const struct rank_group *group);
NEVER_NULL char *group_nodes(const struct rank_group *group);
NEVER_NULL char *group_name(const struct rank_group *group);
NEVER_NULL char *group_use(const struct rank_group *group, bool gpu); /* "-" if unknown */
