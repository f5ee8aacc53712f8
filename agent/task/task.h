/* task.h - what the agent knows about its task. Fixed before any thread starts. */
#pragma once

#include "common/launch/request.h"
#include "common/net/key.h"

struct task {
    struct request request;   /* its `env` has an outer step's variables taken out */
    struct strlist inherited; /* the names of those */
    struct key key;
    struct timeouts timeouts;
    struct launch_mode_input launch; /* without the layout */
    bool checks;                     /* false: no check and no output */
    struct strlist node_names;
    long *local_ranks;
    long local_count;
    double started; /* on clock_awake() */
};

/* Fills in the rest from `task->request`. False if the request contradicts itself. */
bool task_init(struct task *task);
void task_clear(struct task *task);

/* One of the task's variables, or NULL. An empty one counts as unset. */
const char *task_env(const struct task *task, const char *name);

/* The name of any node of the step. In a heterogeneous step, only this node's is sure to go with
 * its number. */
const char *task_node_name(const struct task *task, long node);

/* Whether rank 0 is sure to be on the first of those nodes. */
bool task_coordinator_is_first(const struct task *task);

/* Whether rank 0 broadcasts its contact address on the site's interfaces while nodes are missing.
 */
bool task_has_beacon(const struct task *task);

/* Whether levels 3 to 5 are wanted, should there be GPUs. */
bool task_checks_gpus(const struct task *task);

/* Whether the agents stay while the program runs. */
bool task_is_watched(const struct task *task);

/* Whether the plugin tells CUDA to number GPUs as Slurm does. */
bool task_orders_gpus(const struct task *task);
