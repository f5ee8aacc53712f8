/* visit.h - run our own steps beside the user's, and gather what they find. */
#pragma once

#include "tools/doctor/job/seen.h"
#include "tools/doctor/job/target.h"

/* Starts zeroed. */
struct visit {
    struct seen_node *nodes; /* those that told what they saw */
    size_t node_count;
    struct strlist silent; /* those that Slurm takes for alive, and that told nothing */
    double waited;         /* for them */
    bool without_gpus;     /* Slurm gave our step none, so a cgroup may have hidden them */
    bool links_tested;
    struct findings links;
    char *links_error; /* why they were not, if there are any; or NULL */
};

/* Ends within `seconds` of `started`, by clock_awake(). Returns 0, or the status of a refusal that
 * it has printed. `ras` is as for agent_run(). */
int visit_step(const struct target *target, double started, double seconds, bool ras,
               struct visit *visit);

void visit_clear(struct visit *visit);
