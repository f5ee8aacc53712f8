/* summary.h - the one line of a step that may run. */
#pragma once

#include "agent/coordinator/coverage.h"
#include "agent/coordinator/layout.h"
#include "agent/verdict/verdict.h"

void summary_print(const struct node_table *node_table, const struct layout *layout,
                   const struct verdict *verdict, const struct checked_scope *checked);
