/* exclusion.h - which nodes a user is told to leave out. A pure function. */
#pragma once

#include "common/findings/findings.h"

struct exclusion_step {
    size_t node_count;
    bool known_good; /* its settings are the administrator's own, and so stand in for a contrast */
};

/* A check puts its suspects in a finding's `exclude`. This strikes out those that the evidence does
 * not carry, and says so in the cure. It comes once, just before the verdict. */
void exclusions_decide(struct findings *findings, struct exclusion_step step);
