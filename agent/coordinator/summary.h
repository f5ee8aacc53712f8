/* summary.h - the one line of a step that may run. */
#pragma once

#include "agent/coordinator/account.h"
#include "agent/coordinator/layout.h"
#include "agent/verdict/verdict.h"

void summary_print(const struct roster *roster, const struct layout *layout,
                   const struct verdict *verdict, const struct account *account);
