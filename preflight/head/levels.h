/* levels.h - run levels 2 to 5 over the fleet, or reuse an earlier step's result. */
#ifndef DDP_PREFLIGHT_HEAD_LEVELS_H
#define DDP_PREFLIGHT_HEAD_LEVELS_H

#include "preflight/head/layout.h"
#include "preflight/verdict/verdict.h"

/* Fills the verdict's checks and findings, and adds "nodes" and "software" to its details.
 * Returns what the nodes should remember for later steps, or NULL. */
json_t *levels_run(struct fleet *fleet, const struct layout *layout, struct verdict *verdict);

/* The one line of a step that may run. */
void levels_print_summary(const struct fleet *fleet, const struct layout *layout,
                          const struct verdict *verdict);

#endif
