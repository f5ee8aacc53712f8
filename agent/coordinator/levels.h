/* levels.h - run levels 2 to 5 over the fleet, or reuse an earlier step's result. */
#pragma once

#include "agent/coordinator/coverage.h"
#include "agent/coordinator/layout.h"
#include "agent/verdict/verdict.h"
#include "pmix_glue/bridge.h"

/* Fills in the verdict, and `check cache` with what the nodes should remember for later steps, if
 * anything. `bridge` is NULL unless the nodes have met through PMIx. */
struct checked_scope levels_run(struct connections *connections, struct bridge *bridge,
                                const struct layout *layout, struct verdict *verdict,
                                struct passed_check *check_cache);

/* For --ddp-explain. */
void levels_explain(const struct task *task, const struct verdict *verdict);
