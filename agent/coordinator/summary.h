/* summary.h - the one line of a step that may run. */
#ifndef DDP_PREFLIGHT_HEAD_SUMMARY_H
#define DDP_PREFLIGHT_HEAD_SUMMARY_H

#include "agent/coordinator/account.h"
#include "agent/coordinator/layout.h"
#include "agent/verdict/verdict.h"

void summary_print(const struct roster *roster, const struct layout *layout,
                   const struct verdict *verdict, const struct account *account);

#endif
