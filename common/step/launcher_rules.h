/* launcher_rules.h - compare what a launcher is told with what the step is. Pure functions.
 *
 * The check applies them to the task's own arguments, and the supervisor to the launchers that the
 * agents have seen running. */
#pragma once

#include "common/findings/findings.h"
#include "common/launch/launcher.h"

/* What is at the place where a launcher is told to meet. */
enum endpoint_state {
    ENDPOINT_POSSIBLE, /* some node of the step, or not known */
    ENDPOINT_HERE,     /* the node that has looked, which in the check is rank 0's */
    ENDPOINT_BLOCKED,  /* rank 0's node, on a port that some nodes cannot reach */
    ENDPOINT_UNNAMED,  /* the name does not resolve */
    ENDPOINT_OUTSIDE,  /* a host outside the step, of whose port nothing is known */
    ENDPOINT_DEAF,     /* a host outside the step, where nothing listens */
    ENDPOINT_ANSWERS,  /* a host outside the step, where something does */
};

struct launch_facts {
    long job_nodes;
    bool automatic;   /* --ddp-env=auto, and not under submitit */
    bool inside_job;  /* so sbatch or salloc has decided what the step can have */
    bool by_ddp_run;  /* its -n sets the layout */
    bool only_layout; /* a heterogeneous step, or one that has had its advice */
    bool batch;
    bool warn_only;         /* the user has not asked: a refusal becomes a warning */
    bool several_launchers; /* in the task's script */
};

struct launcher_node {
    const char *name;
    long tasks, gpus;
    long cpus; /* 0 if that is not known */
};

struct launcher_step {
    struct launch_facts facts;
    const struct launcher_node *nodes; /* rank 0's first */
    size_t node_count;
    long tasks;
    bool observed;                /* the launcher runs, and is not the task's own command */
    enum endpoint_state endpoint; /* if launcher_rules_need_endpoint() */
};

/* Whether its place of meeting should be tried. */
bool launcher_rules_need_endpoint(const struct launcher *launcher, long tasks);

/* Appends a finding for each mistake, with the flag that cures it. True if the layout is at fault.
 */
bool launcher_rules_apply(const struct launcher_step *step, const struct launcher *launcher,
                          struct findings *out);

/* What is on that port of a host outside the step, by the clock_awake() deadline. Silence may be a
 * slow network, so only a clear refusal makes it deaf. */
enum endpoint_state endpoint_try_outside(const struct strlist *addresses, long port,
                                         double deadline);
