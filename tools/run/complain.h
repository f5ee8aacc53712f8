/* complain.h - end ddp-run with one message, before any rank has started. */
#pragma once

#include "common/base/alloc.h"

/* Prints the error and, unless it is NULL or "", the cure. */
_Noreturn void complain(int status, const char *cure, const char *format, ...) PRINTF_LIKE(3, 4);
