/* levels.h - run levels 2 to 5 over the fleet, or reuse an earlier step's result. */
#ifndef DDP_PREFLIGHT_HEAD_LEVELS_H
#define DDP_PREFLIGHT_HEAD_LEVELS_H

#include "preflight/head/layout.h"
#include "preflight/verdict/verdict.h"
#include "pmix_glue/bridge.h"

/* Fills in the verdict. `bridge` is NULL unless the nodes have met through PMIx. Returns what the
 * nodes should remember for later steps, if anything. */
struct passed_check levels_run(struct fleet *fleet, struct bridge *bridge,
                               const struct layout *layout, struct verdict *verdict);

/* For --ddp-explain. */
void levels_explain(const struct task *task, const struct verdict *verdict);

/* The one line of a step that may run. */
void levels_print_summary(const struct roster *roster, const struct layout *layout,
                          const struct verdict *verdict);

#endif
