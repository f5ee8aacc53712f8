/* rails.h - find the GPUs whose network adapters lag behind both their rail and their node. */
#pragma once

#include "checks/diagnosis/survey.h"

struct rail_lag {
    int node, gpu;
    int peers[2];     /* two of the nodes that it was timed with */
    double gbps;      /* its best reading, in either direction */
    double rail_gbps; /* the same for the rail's median GPU */
};

/* The owner frees `items`. */
struct rail_lags {
    struct rail_lag *items;
    size_t count;
};

/* In the order of nodes and GPUs. Each of `links` must be link_valid(). */
struct rail_lags rails_find_lags(const struct survey *survey, const struct link_results *links);
