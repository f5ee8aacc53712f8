/* variables.h - the variables that one task's program gets. */
#ifndef DDP_PREFLIGHT_TASK_VARIABLES_H
#define DDP_PREFLIGHT_TASK_VARIABLES_H

#include "preflight/task/task.h"

#include <jansson.h>

/* A pure function: appends NAME=VALUE to `set` and names to `unset`. The plan has
 *
 *     from the head     groups (enum variable_group), master_addr, master_port, jax_port,
 *                       node_rank, tasks_per_node (0 if nodes differ), gpu_offset, gpu_total
 *     from the leader   gpus (the node's count), gloo_interface, nccl_interface,
 *                       binding (the task's entry from node/binding.h)
 *
 * and what is missing from it is left out. */
void variables_decide(const struct task *task, const json_t *plan, struct strlist *set,
                      struct strlist *unset);

/* The best plan that can be had without the head. `card` may be NULL. */
json_t *variables_guess_plan(const struct task *task, const json_t *card);

#endif
