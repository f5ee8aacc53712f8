/* pairing.h - which GPU of one node exchanges data with which GPU of another. Pure functions.
 *
 * The GPUs in the same place on all nodes, with their adapters and switches, form a rail. Traffic
 * from one rail to another may be slower by design, or have no route at all. */
#pragma once

#include "checks/diagnosis/survey.h"

/* Sets the `rails` of all nodes, which point into the new array that it returns. `whole` tells for
 * each node whether the step has all its GPUs. */
int *pairing_find_rails(struct survey_node *nodes, const bool *whole, size_t count);

/* Whether an all-reduce over these nodes has no choice but to cross rails. */
bool pairing_must_cross(const struct survey_node *nodes, size_t count);

/* A new array that has for each GPU of `one` its partner in `other`, or -1. GPUs that find none on
 * their rail are paired with each other if `cross` is set, or if NVLink joins the nodes. */
int *pairing_match(const struct survey_node *one, const struct survey_node *other, bool cross);
