/* complain.h - end ddp-run with one message, before any rank has started. */
#ifndef DDP_TOOLS_RUN_COMPLAIN_H
#define DDP_TOOLS_RUN_COMPLAIN_H

#include "common/base/alloc.h"

/* Prints the error and, unless it is NULL or "", the cure. */
_Noreturn void complain(int status, const char *cure, const char *format, ...) PRINTF_LIKE(3, 4);

#endif
