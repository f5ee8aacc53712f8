/* nodes.h - what nodes are called on the network, and whether they are alive. */
#pragma once

#include "common/base/strlist.h"

enum { ALIAS_NAME, ALIAS_HOST_NAME, ALIAS_SLURM_ADDRESS, ALIAS_FIRST_NUMERIC };

/* Appends the node's names in the order above; there may be no numeric address. */
void nodes_aliases(const char *node, struct strlist *aliases);

struct roll {
    struct strlist dead; /* no connection came about */
    struct strlist mute; /* the kernel took it, but slurmd did not */
    size_t witnesses;    /* other hosts than this one that answered */
};

/* Connects to each node's slurmd, as srun must. Slurm's own verdict takes minutes. A node whose
 * address is unknown is in no list. */
struct roll nodes_call(const struct strlist *nodes, double seconds);
void roll_clear(struct roll *roll);
