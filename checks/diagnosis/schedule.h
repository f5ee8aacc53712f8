/* schedule.h - which pairs of nodes to test, in rounds where no node appears twice. */
#pragma once

#include "checks/diagnosis/survey.h"

enum {
    SCHEDULE_DENSE_NODES = 16,       /* up to here every pair is tested unasked */
    SCHEDULE_EVERY_PAIR_NODES = 256, /* up to here every pair is tested on request */
};

/* Starts zeroed. The owner frees `items`. */
struct node_pairs {
    struct node_pair *items;
    size_t count;
};

/* Appends the pair with the lower node first. */
void node_pairs_add(struct node_pairs *list, int one, int other);

/* Sorts the list and removes repeats. */
void node_pairs_tidy(struct node_pairs *list);

size_t schedule_rounds(size_t node_count, bool every_pair);

/* Appends the pairs of one round. No two rounds share a pair, and together they connect all the
 * nodes, so that any split of the network crosses a tested link. */
void schedule_round(size_t node_count, bool every_pair, size_t round, struct node_pairs *out);

/* Moves up to `width` pairs that share no node from `waiting` to `round`. */
void schedule_take_round(struct node_pairs *waiting, size_t node_count, size_t width,
                         struct node_pairs *round);
