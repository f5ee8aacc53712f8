/* pool.h - which of a job's nodes work, stand by or are bad. Pure functions.
 *
 * It all follows from the list of the nodes that were dropped, so every srun that has the list has
 * the same view. An entry is the name of a bad node, perhaps with one of the marks below. */
#pragma once

#include "common/base/strlist.h"

#define POOL_DEAD ":dead"
#define POOL_SUSPECT ":suspect" /* it is not known to be bad */

struct pool {
    struct strlist all;     /* as the job began, with the spares last */
    struct strlist working; /* a spare takes the very place of the node that it replaces */
    struct strlist spares;
    struct strlist entries;           /* in the order of failure */
    struct strlist out, replacements; /* for each entry; a spare's replacement is "" */
    struct strlist bad, dead;
};

/* From JOB_NODES_VARIABLE. False if it is malformed; clear the pool in either case. */
bool pool_init(struct pool *pool, const char *job_nodes);
void pool_clear(struct pool *pool);

/* Takes a node out, and gives its place to the first spare. False if it needs one and none is left.
 * A node that is out already, or was never in, changes nothing. */
bool pool_drop(struct pool *pool, const char *entry);

void pool_drop_all(struct pool *pool, const struct strlist *entries);

/* The node that now does this one's work; itself if it was never replaced. */
const char *pool_replacement(const struct pool *pool, const char *node);

/* Appends the `count` of `nodes` that `busy` lists least often. Idle nodes go in order, as with
 * Slurm; among equally busy ones the choice starts at `seed`. */
void pool_choose(const struct strlist *nodes, const struct strlist *busy, size_t count, size_t seed,
                 struct strlist *chosen);

/* Appends those of `nodes` that are in `others`, or are not. */
void nodes_within(const struct strlist *nodes, const struct strlist *others, struct strlist *out);
void nodes_without(const struct strlist *nodes, const struct strlist *others, struct strlist *out);
