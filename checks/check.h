/* check.h - the five levels of the check. */
#ifndef DDP_CHECKS_CHECK_H
#define DDP_CHECKS_CHECK_H

#include "findings/report.h"

enum check_level { LEVEL_ROLL_CALL, LEVEL_HOST, LEVEL_GPU, LEVEL_PEER, LEVEL_NCCL, LEVEL_COUNT };

#endif
